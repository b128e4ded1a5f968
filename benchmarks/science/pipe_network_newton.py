"""Pressures in a small water network over a week of demand, by Newton's method."""

import numpy as np


def flows(head, start, end, conductance):
    drop = head[start] - head[end]
    soft = drop**2 + 0.05
    q = conductance * drop * soft**-0.25
    slope = conductance * soft**-0.25 * (1 - 0.5 * drop**2 / soft)
    return q, slope


def main():
    rng = np.random.default_rng(12)
    nodes = np.arange(36).reshape(6, 6)
    start = np.concatenate([nodes[:, :-1].ravel(), nodes[:-1].ravel()])
    end = np.concatenate([nodes[:, 1:].ravel(), nodes[1:].ravel()])
    conductance = rng.uniform(2.0, 6.0, start.size)
    A = np.zeros((start.size, nodes.size))
    A[np.arange(start.size), start] = 1
    A[np.arange(start.size), end] = -1
    base = rng.uniform(0.1, 0.6, nodes.size)

    head = np.full(nodes.size, 60.0)  # node 0 is the reservoir
    lowest, supply = [], []
    for hour in np.arange(0, 168, 1 / 12):
        demand = base * (1 + 0.5 * np.sin(2 * np.pi * hour / 24)) * rng.uniform(0.9, 1.1, nodes.size)
        for _ in range(50):
            q, slope = flows(head, start, end, conductance)
            residual = (A.T @ q + demand)[1:]
            if np.abs(residual).max() < 1e-9:
                break
            J = A.T @ np.diag(slope) @ A
            head[1:] -= np.linalg.solve(J[1:, 1:], residual)
        lowest.append(head.min())
        supply.append(q[start == 0].sum())
    return np.array(lowest), np.array(supply), head


if __name__ == "__main__":
    print(main())

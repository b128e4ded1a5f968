"""Lid-driven cavity flow in the vorticity and stream function formulation."""

import numpy as np


def main():
    n, steps = 65, 900
    h = 1 / (n - 1)
    nu, lid, dt = 0.01, 1.0, 0.003
    psi = np.zeros((n, n))
    w = 0.01 * np.random.default_rng(0).standard_normal((n, n))
    kinetic = []

    for step in range(steps):
        for _ in range(20):
            psi[1:-1, 1:-1] = (
                psi[2:, 1:-1] + psi[:-2, 1:-1] + psi[1:-1, 2:] + psi[1:-1, :-2] + h * h * w[1:-1, 1:-1]
            ) / 4

        # Thom's wall vorticity
        w[0, :] = -2 * psi[1, :] / h**2
        w[-1, :] = -2 * psi[-2, :] / h**2 - 2 * lid / h
        w[:, 0] = -2 * psi[:, 1] / h**2
        w[:, -1] = -2 * psi[:, -2] / h**2

        u = (psi[2:, 1:-1] - psi[:-2, 1:-1]) / (2 * h)
        v = -(psi[1:-1, 2:] - psi[1:-1, :-2]) / (2 * h)
        dwdx = (w[1:-1, 2:] - w[1:-1, :-2]) / (2 * h)
        dwdy = (w[2:, 1:-1] - w[:-2, 1:-1]) / (2 * h)
        lap = (w[2:, 1:-1] + w[:-2, 1:-1] + w[1:-1, 2:] + w[1:-1, :-2] - 4 * w[1:-1, 1:-1]) / h**2
        w[1:-1, 1:-1] += dt * (nu * lap - u * dwdx - v * dwdy)
        if step % 10 == 0:
            kinetic.append(0.5 * np.mean(u**2 + v**2))

    row, col = np.unravel_index(np.argmin(psi), psi.shape)
    return psi, u[:, n // 2], np.array(kinetic), row * h, col * h


if __name__ == "__main__":
    print(main())

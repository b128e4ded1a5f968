"""Potential around a parallel-plate capacitor by Jacobi relaxation."""

import numpy as np


def main():
    n = 110
    h = 1.0 / (n - 1)
    rng = np.random.default_rng(1)
    V = np.zeros((n, n))
    plates = np.zeros((n, n), dtype=bool)
    plates[n // 4 : 3 * n // 4, [2 * n // 5, 3 * n // 5]] = True
    V[n // 4 : 3 * n // 4, 2 * n // 5] = 100.0
    V[n // 4 : 3 * n // 4, 3 * n // 5] = -100.0
    rho = rng.normal(0, 50, (n, n))  # stray charge

    history = []
    for _ in range(20000):
        V_new = V.copy()
        V_new[1:-1, 1:-1] = 0.25 * (V[2:, 1:-1] + V[:-2, 1:-1] + V[1:-1, 2:] + V[1:-1, :-2] + h**2 * rho[1:-1, 1:-1])
        V_new[plates] = V[plates]
        change = np.max(np.abs(V_new - V))
        history.append(change)
        V = V_new
        if change < 1e-4:
            break

    Ey, Ex = np.gradient(-V, h)
    energy = 0.5 * np.sum(Ex**2 + Ey**2) * h**2
    return V, energy, np.hypot(Ex, Ey).max(), len(history)


if __name__ == "__main__":
    print(main())

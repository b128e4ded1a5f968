"""Shallow-water dam break in a closed channel with Rusanov fluxes."""

import numpy as np

G = 9.81


def flux(U):
    h, hu = U
    return np.array([hu, hu**2 / h + 0.5 * G * h**2])


def apply_walls(U):
    U[0, 0], U[0, -1] = U[0, 1], U[0, -2]
    U[1, 0], U[1, -1] = -U[1, 1], -U[1, -2]


def main():
    rng = np.random.default_rng(3)
    x, dx = np.linspace(0, 100, 3000, retstep=True)
    U = np.zeros((2, x.size))
    U[0] = np.where(x < 35, 4.0, 1.0) + 0.01 * rng.random(x.size)
    gauges = np.searchsorted(x, [20, 50, 80])

    t, t_end = 0.0, 20.0
    times, levels = [], []
    while t < t_end:
        apply_walls(U)
        speed = np.abs(U[1] / U[0]) + np.sqrt(G * U[0])
        dt = min(0.8 * dx / speed.max(), t_end - t)
        F = flux(U)
        a = np.maximum(speed[:-1], speed[1:])
        face = 0.5 * (F[:, :-1] + F[:, 1:]) - 0.5 * a * (U[:, 1:] - U[:, :-1])
        U[:, 1:-1] -= dt / dx * (face[:, 1:] - face[:, :-1])
        t += dt
        times.append(t)
        levels.append(U[0, gauges])

    levels = np.array(levels)
    hydrograph = np.interp(np.linspace(0, t_end, 200), times, levels[:, 1])
    return U, hydrograph, levels.max(axis=0), np.trapezoid(U[0], x)


if __name__ == "__main__":
    print(main())

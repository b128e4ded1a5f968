"""An acoustic shot gather over a layered earth with a sponge boundary."""

import numpy as np


def ricker(t, f0):
    a = (np.pi * f0 * (t - 1.2 / f0)) ** 2
    return (1 - 2 * a) * np.exp(-a)


def main():
    rng = np.random.default_rng(21)
    nz, nx, nt = 200, 320, 650
    dx, dt = 5.0, 0.0009
    X, Z = np.meshgrid(np.arange(nx) * dx, np.arange(nz) * dx)
    c = np.full((nz, nx), 1600.0)
    c[Z > 250 + 0.05 * X] = 2300.0
    c[700 + 60 * np.sin(X / 200) < Z] = 3100.0
    c *= 1 + 0.01 * rng.standard_normal(c.shape)
    courant2 = (c * dt / dx) ** 2
    taper = np.exp(-((0.012 * np.arange(30, 0, -1)) ** 2))
    wavelet = ricker(np.arange(nt) * dt, 22.0)

    p, p_old = np.zeros((nz, nx)), np.zeros((nz, nx))
    gather = np.empty((nt, nx // 4))
    for it in range(nt):
        lap = np.zeros_like(p)
        lap[1:-1, 1:-1] = p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - 4 * p[1:-1, 1:-1]
        p_new = 2 * p - p_old + courant2 * lap
        p_new[4, nx // 2] += wavelet[it]
        p_new[0, :] = 0.0  # free surface
        for field in (p, p_new):
            field[:, :30] *= taper
            field[:, -30:] *= taper[::-1]
            field[-30:, :] *= taper[::-1, None]
        p_old, p = p, p_new
        gather[it] = p[3, ::4]
    return gather, np.sqrt((gather**2).mean(axis=0)), np.abs(p).max()


if __name__ == "__main__":
    print(main())

"""Langmuir oscillations in a one-dimensional particle-in-cell plasma."""

import numpy as np


def main():
    rng = np.random.default_rng(5)
    n_part, n_grid, length, dt = 100_000, 128, 4 * np.pi, 0.1
    dx = length / n_grid
    x = np.linspace(0, length, n_part, endpoint=False)
    x = np.mod(x + 0.1 * np.sin(0.5 * x), length)
    v = rng.normal(0, 0.6, n_part)
    k = 2 * np.pi * np.fft.rfftfreq(n_grid, dx)
    k[0] = 1.0

    field_energy = []
    for _ in range(160):
        cell = np.floor(x / dx).astype(int)
        frac = x / dx - cell
        left, right = cell % n_grid, (cell + 1) % n_grid
        density = np.zeros(n_grid)
        np.add.at(density, left, 1 - frac)
        np.add.at(density, right, frac)
        density *= n_grid / n_part

        phi_hat = np.fft.rfft(1 - density) / k**2
        phi_hat[0] = 0
        phi = np.fft.irfft(phi_hat)
        E = (np.roll(phi, 1) - np.roll(phi, -1)) / (2 * dx)

        v -= dt * ((1 - frac) * E[left] + frac * E[right])
        x += dt * v
        x %= length
        field_energy.append(0.5 * dx * E @ E)

    phase_space, _, _ = np.histogram2d(x, v, bins=(32, 24), range=[[0, length], [-3, 3]])
    return np.array(field_energy), phase_space, v.std()


if __name__ == "__main__":
    print(main())

"""Checkerboard Metropolis simulation of the Ising model across its transition."""

import numpy as np


def neighbour_sum(s):
    return np.roll(s, 1, 0) + np.roll(s, -1, 0) + np.roll(s, 1, 1) + np.roll(s, -1, 1)


def sweep(spins, beta, colours):
    for colour in colours:
        dE = 2 * spins * neighbour_sum(spins)
        accept = np.random.rand(*spins.shape) < np.exp(-beta * dE)
        spins[accept & colour] *= -1


def main():
    np.random.seed(2024)
    L = 64
    black = np.add.outer(np.arange(L), np.arange(L)) % 2 == 0
    temperatures = np.linspace(1.6, 3.2, 9)
    magnetisation, heat, susceptibility = [], [], []
    spins = np.ones((L, L), dtype=int)
    for T in temperatures:
        E, M = [], []
        for i in range(240):
            sweep(spins, 1 / T, (black, ~black))
            if i >= 100:
                E.append(-0.5 * np.sum(spins * neighbour_sum(spins)))
                M.append(abs(spins.mean()))
        magnetisation.append(np.mean(M))
        heat.append(np.var(E) / (T * L) ** 2)
        susceptibility.append(np.var(M) * L**2 / T)
    return np.array(magnetisation), np.array(heat), np.array(susceptibility), temperatures[np.argmax(heat)]


if __name__ == "__main__":
    print(main())

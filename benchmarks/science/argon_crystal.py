"""A short Lennard-Jones molecular dynamics run of a cold argon crystal."""

import numpy as np


class Crystal:
    def __init__(self, cells, density, temperature):
        basis = np.array([[0, 0, 0], [0.5, 0.5, 0], [0.5, 0, 0.5], [0, 0.5, 0.5]])
        corners = np.indices((cells,) * 3).reshape(3, -1).T
        a = (4 / density) ** (1 / 3)
        self.box = a * cells
        self.pos = a * (corners[:, None, :] + basis).reshape(-1, 3)
        self.vel = np.sqrt(temperature) * np.random.randn(*self.pos.shape)
        self.vel -= self.vel.mean(axis=0)
        self.compute_forces()

    def compute_forces(self):
        d = self.pos[:, None, :] - self.pos[None, :, :]
        d -= self.box * np.round(d / self.box)
        self.r2 = np.sum(d**2, axis=-1)
        np.fill_diagonal(self.r2, np.inf)
        inv6 = np.where(self.r2 < 2.5**2, 1 / self.r2**3, 0.0)
        self.force = np.einsum("ij,ijk->ik", 24 * inv6 * (2 * inv6 - 1) / self.r2, d)
        self.potential = 2 * np.sum(inv6 * (inv6 - 1))

    def step(self, dt):
        self.vel += 0.5 * dt * self.force
        self.pos = (self.pos + dt * self.vel) % self.box
        self.compute_forces()
        self.vel += 0.5 * dt * self.force


def main():
    np.random.seed(42)
    argon = Crystal(4, 1.0, 0.4)
    energies = []
    for _ in range(150):
        argon.step(0.004)
        energies.append((0.5 * np.sum(argon.vel**2), argon.potential))
    n = len(argon.pos)
    counts, edges = np.histogram(np.sqrt(argon.r2[np.triu_indices(n, 1)]), bins=60, range=(0, argon.box / 2))
    shells = 4 / 3 * np.pi * np.diff(edges**3)
    return np.array(energies), 2 * counts / (n * shells), argon.vel


if __name__ == "__main__":
    print(main())

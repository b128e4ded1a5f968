"""Steady groundwater flow in a patchy aquifer by preconditioned conjugate gradients."""

import numpy as np


def conjugate_gradient(matvec, b, diagonal, tol=1e-11, maxiter=5000):
    x = np.zeros_like(b)
    r = b.copy()
    z = r / diagonal
    p = z.copy()
    rz = np.vdot(r, z)
    for _ in range(maxiter):
        Ap = matvec(p)
        alpha = rz / np.vdot(p, Ap)
        x += alpha * p
        r -= alpha * Ap
        if np.linalg.norm(r) < tol * np.linalg.norm(b):
            return x
        z = r / diagonal
        rz, rz_old = np.vdot(r, z), rz
        p = z + (rz / rz_old) * p
    raise RuntimeError("CG did not converge")


def main():
    np.random.seed(7)
    n = 160
    K = np.pad(np.kron(np.random.lognormal(0, 0.6, (n // 10, n // 10)), np.ones((10, 10))), 1, mode="edge")
    kx = 2 / (1 / K[1:-1, 1:] + 1 / K[1:-1, :-1])
    ky = 2 / (1 / K[1:, 1:-1] + 1 / K[:-1, 1:-1])

    def outflow(head):
        padded = np.pad(head, 1)
        qx = -kx * np.diff(padded[1:-1, :], axis=1)
        qy = -ky * np.diff(padded[:, 1:-1], axis=0)
        return np.diff(qx, axis=1) + np.diff(qy, axis=0)

    source = np.full((n, n), 2e-3)
    wells = np.random.randint(20, n - 20, size=(6, 2))
    source[wells[:, 0], wells[:, 1]] -= 4.0
    head = conjugate_gradient(outflow, source, kx[:, 1:] + kx[:, :-1] + ky[1:] + ky[:-1])
    return head, head[wells[:, 0], wells[:, 1]], head.mean()


if __name__ == "__main__":
    print(main())

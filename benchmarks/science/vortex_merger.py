"""Two like-signed vortices in a periodic box, by a pseudo-spectral method."""

import numpy as np


def main():
    n, nu, dt = 128, 2e-3, 0.02
    x = np.linspace(0, 2 * np.pi, n, endpoint=False)
    X, Y = np.meshgrid(x, x, indexing="ij")
    KX, KY = np.meshgrid(np.fft.fftfreq(n, 1 / n), np.fft.rfftfreq(n, 1 / n), indexing="ij")
    K2 = KX**2 + KY**2
    inv_K2 = np.divide(1, K2, out=np.zeros_like(K2), where=K2 > 0)
    dealias = (np.abs(KX) < n / 3) & (np.abs(KY) < n / 3)

    def rhs(w_hat):
        psi_hat = w_hat * inv_K2
        u = np.fft.irfft2(1j * KY * psi_hat)
        v = np.fft.irfft2(-1j * KX * psi_hat)
        advection = u * np.fft.irfft2(1j * KX * w_hat) + v * np.fft.irfft2(1j * KY * w_hat)
        return -np.fft.rfft2(advection) * dealias - nu * K2 * w_hat

    w = sum(3 * np.exp(-((X - x0) ** 2 + (Y - np.pi) ** 2) / 0.25) for x0 in (2.5, 3.8))
    w += 0.01 * np.random.default_rng(6).standard_normal((n, n))
    w_hat = np.fft.rfft2(w - w.mean()) * dealias
    enstrophy = []
    for _ in range(180):
        k1 = rhs(w_hat)
        k2 = rhs(w_hat + dt / 2 * k1)
        k3 = rhs(w_hat + dt / 2 * k2)
        k4 = rhs(w_hat + dt * k3)
        w_hat += dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        enstrophy.append(np.sum(np.abs(w_hat) ** 2) / n**4)

    shell = np.rint(np.sqrt(K2)).astype(int)
    spectrum = np.bincount(shell.ravel(), (np.abs(w_hat) ** 2 * inv_K2).ravel()) / n**4
    return np.fft.irfft2(w_hat), np.array(enstrophy), spectrum[1:30]


if __name__ == "__main__":
    print(main())

"""Split-step Fourier propagation of wave packets through a rough double barrier."""

import numpy as np


def wave_packet(x, centre, width, k0):
    psi = np.exp(-((x - centre) ** 2) / (4 * width**2) + 1j * k0 * x)
    return psi / np.sqrt(np.trapezoid(np.abs(psi) ** 2, x))


def main():
    np.random.seed(10)
    n, dt = 2048, 0.04
    x = np.linspace(-150, 150, n, endpoint=False)
    dx = x[1] - x[0]
    k = 2 * np.pi * np.fft.fftfreq(n, d=dx)
    V = np.zeros(n)
    barrier = (np.abs(x) > 1.5) & (np.abs(x) < 2.5)
    V[barrier] = 1.5 + 0.05 * np.random.randn(barrier.sum())
    absorber = 0.002 * np.clip(np.abs(x) - 120, 0, None) ** 2
    half_kick = np.exp(-0.5j * dt * (V - 1j * absorber))
    drift = np.exp(-0.5j * dt * k**2)

    transmission, paths = [], []
    for k0 in np.linspace(1.0, 2.2, 7):
        psi = wave_packet(x, -35, 5, k0)
        path = []
        for step in range(1200):
            psi *= half_kick
            psi = np.fft.ifft(drift * np.fft.fft(psi))
            psi *= half_kick
            if step % 20 == 0:
                path.append(np.real(np.sum(psi.conj() * x * psi)) * dx)
        transmission.append(np.sum(np.abs(psi[x > 2.5]) ** 2) * dx)
        paths.append(path)
    return np.array(transmission), np.array(paths), np.fft.fftshift(np.abs(np.fft.fft(psi)) ** 2)


if __name__ == "__main__":
    print(main())

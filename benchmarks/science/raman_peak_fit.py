"""Baseline removal and Levenberg-Marquardt fits of Lorentzian peaks in Raman spectra."""

import numpy as np


def model(x, params):
    height, centre, width = params[:-1].reshape(-1, 3).T
    return params[-1] + np.sum(height / (1 + ((x[:, None] - centre) / width) ** 2), axis=1)


def fit(x, y, params):
    for damping in np.geomspace(0.3, 1e-4, 10):
        residual = y - model(x, params)
        J = np.column_stack([(model(x, params + e) - model(x, params - e)) / 2e-3 for e in 1e-3 * np.eye(params.size)])
        JTJ = J.T @ J
        params = params + np.linalg.solve(JTJ + damping * np.diag(np.diag(JTJ)), J.T @ residual)
    return params, np.sqrt(np.diag(np.linalg.inv(JTJ)) * residual.var())


def main():
    rng = np.random.default_rng(532)
    shift = np.linspace(200, 1800, 1200)
    true = np.array([80.0, 520, 12, 45, 1000, 18, 60, 1350, 25, 0])
    regions = [(450, 600), (900, 1100), (1250, 1450)]
    quiet = ~np.any([(shift > lo) & (shift < hi) for lo, hi in regions], axis=0)

    fitted, errors = [], []
    for _ in range(45):
        y = model(shift, true + rng.normal(0, 1.5, true.size)) + 30 * np.exp(-shift / 900)
        y += rng.normal(0, 1.5, shift.size)
        y -= np.polyval(np.polyfit(shift[quiet], y[quiet], 2), shift)
        window = np.hanning(11)
        smooth = np.convolve(y, window / window.sum(), mode="same")
        guess = []
        for lo, hi in regions:
            idx = np.flatnonzero((shift > lo) & (shift < hi))
            top = idx[np.argmax(smooth[idx])]
            guess += [smooth[top], shift[top], 15.0]
        params, sigma = fit(shift, y, np.append(guess, 0.0))
        fitted.append(params)
        errors.append(sigma)
    return np.array(fitted), np.mean(errors, axis=0), np.std(fitted, axis=0)


if __name__ == "__main__":
    print(main())

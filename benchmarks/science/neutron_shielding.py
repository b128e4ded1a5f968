"""Monte Carlo transport of neutrons through a three-layer shield."""

import numpy as np


def main():
    rng = np.random.default_rng(99)
    n = 800_000
    interfaces = np.array([0.0, 2.0, 5.0, 6.0])
    sigma_total = np.array([0.7, 1.1, 1.5])
    absorption = np.array([0.03, 0.10, 0.45])
    sigma_max = sigma_total.max()

    x, mu, energy = np.zeros(n), np.ones(n), np.full(n, 2.0)
    dose = np.zeros(60)
    reflected = 0
    escaped = []
    while x.size > 0:
        x = x + mu * rng.exponential(1 / sigma_max, x.size)
        reflected += np.count_nonzero(x < 0)
        escaped.append(energy[x >= interfaces[-1]])
        inside = (x >= 0) & (x < interfaces[-1])
        x, mu, energy = x[inside], mu[inside], energy[inside]

        # Woodcock tracking: only some of the collisions are real
        layer = np.digitize(x, interfaces) - 1
        real = rng.random(x.size) < sigma_total[layer] / sigma_max
        absorbed = real & (rng.random(x.size) < absorption[layer])
        scattered = real & ~absorbed
        dose += np.histogram(x[absorbed], bins=60, range=(0, 6), weights=energy[absorbed])[0]
        mu[scattered] = rng.uniform(-1, 1, scattered.sum())
        energy[scattered] *= rng.uniform(0.72, 1.0, scattered.sum())
        x, mu, energy = x[~absorbed], mu[~absorbed], energy[~absorbed]

    escaped = np.concatenate(escaped)
    return dose / n, reflected / n, escaped.size / n, np.percentile(escaped, [10, 50, 90])


if __name__ == "__main__":
    print(main())

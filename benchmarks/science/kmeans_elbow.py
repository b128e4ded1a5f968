"""K-means with k-means++ seeding, and the inertia for a range of k."""

import numpy as np


def seed_centres(X, k, rng):
    centres = [X[rng.integers(len(X))]]
    for _ in range(k - 1):
        d2 = np.min([((X - c) ** 2).sum(axis=1) for c in centres], axis=0)
        centres.append(X[rng.choice(len(X), p=d2 / d2.sum())])
    return np.array(centres)


def kmeans(X, k, rng):
    centres = seed_centres(X, k, rng)
    for _ in range(40):
        dist = np.linalg.norm(X[:, np.newaxis] - centres, axis=2)
        labels = dist.argmin(axis=1)
        new_centres = np.array([X[labels == j].mean(axis=0) for j in range(k)])
        if np.allclose(new_centres, centres):
            break
        centres = new_centres
    return centres, labels, np.sum(dist.min(axis=1) ** 2)


def main():
    rng = np.random.default_rng(8)
    X = np.vstack([rng.normal(rng.uniform(-4, 4, 6), 1.4, (1200, 6)) for _ in range(7)])
    rng.shuffle(X)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    inertias = []
    for k in range(2, 10):
        centres, labels, inertia = kmeans(X, k, rng)
        inertias.append(inertia)
    return np.array(inertias), centres[np.argsort(centres[:, 0])], np.sort(np.bincount(labels))


if __name__ == "__main__":
    print(main())

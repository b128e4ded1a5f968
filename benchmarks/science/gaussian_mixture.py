"""Expectation-maximisation for a Gaussian mixture with full covariances."""

import numpy as np


class GaussianMixture:
    def __init__(self, X, k):
        self.means = X[np.random.choice(len(X), k, replace=False)]
        self.covs = np.tile(np.cov(X.T), (k, 1, 1))
        self.weights = np.ones(k) / k

    def expectation(self, X):
        logp = np.empty((len(X), len(self.weights)))
        for j, (mean, cov) in enumerate(zip(self.means, self.covs)):
            d = X - mean
            mahalanobis = np.sum(d @ np.linalg.inv(cov) * d, axis=1)
            logp[:, j] = np.log(self.weights[j]) - 0.5 * (mahalanobis + np.linalg.slogdet(2 * np.pi * cov)[1])
        top = logp.max(axis=1, keepdims=True)
        total = top + np.log(np.exp(logp - top).sum(axis=1, keepdims=True))
        return np.exp(logp - total), total.mean()

    def maximisation(self, X, resp):
        nk = resp.sum(axis=0)
        self.weights = nk / len(X)
        self.means = resp.T @ X / nk[:, None]
        for j in range(len(nk)):
            d = X - self.means[j]
            self.covs[j] = (resp[:, j] * d.T) @ d / nk[j] + 1e-6 * np.eye(X.shape[1])


def main():
    np.random.seed(3)
    blobs = []
    for size in (6000, 5000, 4000, 3000, 2000):
        A = 0.5 * np.random.randn(3, 3)
        blobs.append(np.random.multivariate_normal(np.random.uniform(-4, 4, 3), np.eye(3) * 0.3 + A @ A.T, size))
    X = np.concatenate(blobs)
    model = GaussianMixture(X, 5)
    trace = []
    for _ in range(80):
        resp, loglik = model.expectation(X)
        model.maximisation(X, resp)
        trace.append(loglik)
    return model.means, model.covs, model.weights, np.array(trace), np.bincount(resp.argmax(axis=1))


if __name__ == "__main__":
    print(main())

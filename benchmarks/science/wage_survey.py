"""Group means, medians, inequality and a cluster bootstrap for a wage survey."""

import numpy as np


def gini(values):
    share = np.cumsum(np.sort(values)) / values.sum()
    return 1 - (2 * share.sum() - 1) / values.size


def main():
    rng = np.random.default_rng(77)
    n = 900_000
    district = rng.choice(np.arange(1000, 9000, 20), n)
    education = rng.choice(4, n, p=[0.15, 0.45, 0.28, 0.12])
    age = rng.integers(18, 66, n)
    weight = rng.uniform(0.5, 2.0, n)
    wage = np.exp(2.2 + 0.22 * education + 0.01 * age + district / 40000 + rng.normal(0, 0.45, n))
    wage = np.clip(wage, *np.quantile(wage, [0.005, 0.995]))

    codes, group, counts = np.unique(district, return_inverse=True, return_counts=True)
    totals = np.bincount(group, weights=weight * wage)
    population = np.bincount(group, weights=weight)
    means = totals / population
    by_district = np.split(wage[np.argsort(group, kind="stable")], np.cumsum(counts)[:-1])
    medians = np.array([np.median(w) for w in by_district])
    ginis = np.array([gini(w) for w in by_district])

    table, cell_size = np.zeros((4, 6)), np.zeros((4, 6))
    np.add.at(table, (education, age // 10 - 1), wage)
    np.add.at(cell_size, (education, age // 10 - 1), 1)
    design = np.column_stack([np.ones(n), education, age, age**2 / 100])
    beta = np.linalg.lstsq(design, np.log(wage), rcond=None)[0]

    boot = []
    for _ in range(3000):
        pick = rng.integers(0, codes.size, codes.size)
        boot.append(totals[pick].sum() / population[pick].sum())
    richest = codes[np.argsort(-means)[:10]]
    return means, medians, ginis, table / cell_size, beta, richest, np.percentile(boot, [2.5, 97.5])


if __name__ == "__main__":
    print(main())

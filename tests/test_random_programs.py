import pytest
from random_programs import check, every_way, generate

SEEDS = {"tiny": 6, "small": 6, "large": 3, "products": 6}


@pytest.mark.parametrize(("scale", "seed"), [(scale, seed) for scale in SEEDS for seed in range(SEEDS[scale])])
def test_agrees_with_numpy(scale, seed):
    check(generate(seed, scale), every_way(seed))


@pytest.mark.parametrize("scale", ["tiny", "small"])
@pytest.mark.parametrize("seed", range(100, 115))
def test_crosses_the_tiers(scale, seed):
    check(generate(seed, scale), [{"tiers": seed}, {"tiers": -seed}])

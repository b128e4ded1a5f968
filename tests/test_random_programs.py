import pytest
from random_programs import SCALES, check, generate, settings_for

SEEDS = {"tiny": 14, "small": 12, "large": 9}


@pytest.mark.parametrize(("scale", "seed"), [(scale, seed) for scale in SCALES for seed in range(SEEDS[scale])])
def test_agrees_with_numpy(scale, seed):
    check(generate(seed, scale), settings_for(seed))

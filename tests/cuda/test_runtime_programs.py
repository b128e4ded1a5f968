"""The edge cases and the random programs on the device cuda.

By default this is a slice, on fused kernels. `--cuda` adds the generic kernels, and a real card gets larger programs.
"""

import numpy as np
import pytest
import test_edge_cases as edge_cases
from cuda_tools import IS_SIMULATED
from random_programs import SCALES, check, generate

import opweave as ow

SLICE = [("tiny", 4), ("tiny", 12), ("small", 1), ("small", 9), ("small", 11)]
PROGRAMS = SLICE if IS_SIMULATED else [(scale, seed) for scale in SCALES for seed in range(4)]
EDGE_CASES = {name: test for name, test in vars(edge_cases).items() if name.startswith("test_")}
# These touch billions of elements.
TOO_LARGE_TO_SIMULATE = ("indexes_past_32_bits", "a_float32_sum_does_not_stall")


@pytest.fixture
def rows(each_path):
    count = 301 if IS_SIMULATED else 70_001
    return lambda values, dtype="float32": ow.asarray(np.tile(np.array(values, dtype), (count, 1)))


@pytest.fixture(autouse=True)
def on_the_card():
    with ow.context(device="cuda"):
        yield


globals().update(
    (name, test)
    for name, test in EDGE_CASES.items()
    if not (IS_SIMULATED and any(words in name for words in TOO_LARGE_TO_SIMULATE))
)


def test_a_shift_sees_all_of_its_amount(rows):
    x, amounts = rows([5, 5, 5], "uint64"), rows([1, 2**32 + 1, 2**63], "uint64")
    edge_cases.check(x << amounts, [10, 0, 0], "uint64")
    edge_cases.check(x >> amounts, [2, 0, 0], "uint64")


@pytest.mark.parametrize(("scale", "seed"), PROGRAMS)
def test_a_random_program_agrees_with_numpy(each_path, scale, seed):
    check(generate(seed, scale), [{"deterministic": seed % 2 == 1}])

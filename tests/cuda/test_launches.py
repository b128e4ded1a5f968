"""Occupancy, spills and launches of each workload of benchmarks/gpu.py at full size, with exact sizes and symbolic.

Each commit checks a workload on one architecture. OPWEAVE_TEST_ALL=1 checks it on all four.
"""

import os
import random

import pytest
from cuda_tools import missing
from dry_runs import LIMITS, WORKLOADS, launches

from opweave.backends.cuda.codegen import ptxas

MOST_LAUNCHES = {"attention_gradient": 32, "sort": 64, "top_k": 48}


@pytest.fixture(autouse=True)
def _every_test_is_checked():
    """These assemble their kernels themselves."""


def cases():
    names = [name for name, workload in WORKLOADS.items() if workload.group != "overhead"]
    if os.environ.get("OPWEAVE_TEST_ALL") == "1":
        return [(name, capability) for name in names for capability in LIMITS]
    rng = random.Random(os.environ["OPWEAVE_TEST_SEED"])
    return [(name, rng.choice(list(LIMITS))) for name in names]


@pytest.mark.parametrize(("name", "capability"), cases())
def test_a_workload_fills_the_card(name, capability):
    if not ptxas.find_ptxas():
        missing("ptxas")
    exact, symbolic = launches(name, capability)
    for each in (exact, symbolic):
        assert 0 < len(each) <= MOST_LAUNCHES.get(name, 12)
        assert max(it.blocks for it in each) >= 64
        assert min(it.resident_warps for it in each) >= 8
        # Tiles of float32 are held to 128 registers, so that two blocks fit, and ptxas then spills a few words.
        assert all(it.usage.spilled_bytes <= (64 if it.dynamic_bytes else 16) for it in each)
    assert 8 * max(it.blocks for it in symbolic) >= max(it.blocks for it in exact)
    if capability == 90 and WORKLOADS[name].group in ("memory", "products"):
        assert not any(it.usage.spilled_bytes for it in exact)

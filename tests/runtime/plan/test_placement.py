import itertools
import random

import numpy as np
import pytest

import opweave as ow
from opweave.runtime.plan.placement import Storage, _pack


@pytest.mark.parametrize("seed", range(20))
def test_temporaries_that_live_together_never_overlap(seed):
    rng = random.Random(seed)
    storages = [Storage(rng.choice([0, 8, 64, 100, 5000]), n // 2, n // 2 + rng.randrange(9)) for n in range(120)]
    size = _pack(storages)
    for a, b in itertools.combinations([storage for storage in storages if storage.nbytes], 2):
        if b.first <= a.last:
            assert a.arena_offset + a.nbytes <= b.arena_offset or b.arena_offset + b.nbytes <= a.arena_offset
    assert max(storage.arena_offset + storage.nbytes for storage in storages) <= size
    assert size < sum(storage.nbytes for storage in storages) / 2


def test_a_stack_of_thousands_of_small_tensors_compiles_only_the_join_of_its_groups():
    before = ow.stats()["graphs_compiled"]
    stacked = ow.stack([ow.full(100, float(number)) for number in range(3000)])
    np.testing.assert_array_equal(stacked[:, 7], np.arange(3000))
    assert ow.stats()["graphs_compiled"] <= before + 1

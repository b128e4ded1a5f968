import numpy as np
import pytest
from frontend.checks import counted

import opweave as ow
from opweave.runtime.cache.bounded import BoundedCache
from opweave.runtime.memory import buffers as memory


def test_a_steady_loop_takes_no_fresh_memory():
    x = ow.asarray(np.ones(1 << 18))
    ow.evaluate(x * 2)
    with counted() as grown:
        for _ in range(20):
            ow.evaluate(x * 2)
    assert (grown["bytes_allocated"], grown["kernels_launched"]) == (0, 20)


def test_a_dead_input_is_overwritten():
    x = ow.asarray(np.ones(1 << 18))
    memory.release_cache(0)
    with counted() as grown:
        x = x * 2 + 1
        assert float(x[-1]) == 3
    assert grown["bytes_allocated"] < 1 << 16


def test_the_cache_is_bounded():
    for megabytes in range(10, 200, 10):
        assert memory.Buffer(memory.capacity_for(megabytes << 20)).address % memory.ALIGNMENT == 0
        assert ow.stats()["bytes_cached"] <= max(memory.CACHE_BYTES, ow.stats()["bytes_in_use"])


def test_capacities_waste_at_most_an_eighth():
    assert all(size <= memory.capacity_for(size) <= size * 9 / 8 + 64 for size in (0, *(3**n for n in range(30))))


def test_a_failed_allocation_spoils_nothing():
    x = ow.asarray(np.ones(1 << 18)) + 1
    with pytest.raises(MemoryError, match="cannot allocate"):
        ow.evaluate(ow.broadcast_to(x, (1 << 38, 1 << 18)) * 2)
    assert float(x[0]) == 2


def test_a_bounded_cache_forgets_its_oldest():
    cache = BoundedCache(4)
    for key, weight in zip("abcd", (1, 1, 2, 2)):
        cache.remember(key, key, weight)
    assert list(cache) == ["c", "d"]

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import opweave as ow


@pytest.fixture
def pool():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(4) as executor:
        yield executor
    sys.setswitchinterval(interval)


def test_threads_read_the_same_pending_value(pool):
    scale = ow.jit(lambda x, k: x * k)
    for _ in range(20):
        x = ow.asarray(np.ones(200_000)) + 1
        results = pool.map(lambda k, x=x: float(ow.sum(scale(x, float(k)) + x)), range(4))
        assert list(results) == [400_000 * (k + 1) for k in range(4)]


@pytest.mark.parametrize("size", [4, 20_000])
def test_threads_write_their_own_parts_of_one_tensor(pool, size):
    x = ow.zeros((4, size))

    def count(row):
        for step in range(1, 300):
            x[row, 0] = step
            x[row, 1] += 1
            assert x[row, :2].tolist() == [step, step]

    list(pool.map(count, range(4)))
    assert x[:, :3].tolist() == [[299, 299, 0]] * 4

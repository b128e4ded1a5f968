import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import opweave as ow


@pytest.fixture
def pool():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(8) as executor:
        yield executor
    sys.setswitchinterval(interval)


def test_threads_read_the_same_pending_value(pool):
    scale = ow.jit(lambda x, k: x * k)
    for _ in range(10):
        x = ow.asarray(np.ones(200_000)) + 1
        results = pool.map(lambda k, x=x: float(ow.sum(scale(x, float(k)) + x)), range(8))
        assert list(results) == [400_000 * (k + 1) for k in range(8)]


def test_threads_overwrite_their_own_tensors(pool):
    def count(start):
        x = ow.asarray(np.full(20_000, start))
        for step in range(1, 40):
            before = x[:2] + 0
            x += 1
            assert (int(ow.sum(x)), int(before[0])) == (20_000 * (start + step), start + step - 1)

    list(pool.map(count, range(8)))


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

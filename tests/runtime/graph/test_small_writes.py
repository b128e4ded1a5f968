"""Writing one element of a large tensor does not copy it."""

import numpy as np
import pytest
from frontend.checks import counted

import opweave as ow
from opweave.runtime.memory import buffers as memory

SIZE = 20_000_000


def assign(x, i):
    x[i] = i


def increment(x, i):
    x[i] += i


def recur(x, i):
    x[i] = x[i - 1] + 1


def swap_in(x, i):
    old = x[i].clone()
    x[i] = i
    x[0] = old


def through_a_view(x, i):
    x.reshape(-1, 1000).T[i, 0] = i


@pytest.fixture
def x():
    tensor = ow.zeros(SIZE, dtype=ow.int8)
    ow.evaluate(tensor)
    # A copy would then have to take fresh memory, which is counted.
    memory.release_cache(0)
    with counted() as grown:
        yield tensor
    assert grown["bytes_allocated"] < SIZE // 100


@pytest.mark.parametrize("wrap", [lambda f: f, ow.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("write", [assign, increment, recur, swap_in, through_a_view])
@pytest.mark.parametrize("reads_each_step", [True, False])
def test_writes_beside_slices(x, write, wrap, reads_each_step):
    write, view, earlier = wrap(write), x[:8], []
    for i in range(1, 8):
        earlier.append((x[i - 1 : i + 1] + 1, np.asarray(x[i]) if reads_each_step else 0))
        write(x, i)
        if reads_each_step:
            assert float(x[i]) == i
    assert view.tolist() == list(range(8))
    assert [(pending.tolist(), int(read)) for pending, read in earlier] == [([i, 1], 0) for i in range(1, 8)]


def test_a_slice_read_before_the_writes_are(x):
    for i in range(1, 8):
        x[i] = i
        assert float(x[i] * 2) == 2 * i


def test_a_captured_tensor(x):
    step = ow.jit(lambda amount: x[5:6].add_(amount) * 1)
    assert [int(step(ow.asarray(2, dtype=ow.int8))) for _ in range(3)] == [2, 4, 6]


@pytest.mark.parametrize("wrap", [lambda f: f, ow.jit], ids=["eager", "jit"])
def test_shared_memory(x, wrap):
    a = np.from_dlpack(x)
    for i in range(1, 4):
        wrap(recur)(x, i)
    assert a[:5].tolist() == [0, 1, 2, 3, 0]

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import opweave as ow
from opweave.runtime.plan import plans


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


@pytest.mark.parametrize(
    ("owner", "name"), [(plans, "loaded_program"), (plans.KernelPlan, "run")], ids=["compiles", "runs"]
)
def test_calls_go_on_while_another_thread(pool, monkeypatch, owner, name):
    is_inside, may_leave, original = threading.Event(), threading.Event(), getattr(owner, name)

    def held_up(*arguments):
        if threading.current_thread() is not threading.main_thread():
            is_inside.set()
            assert may_leave.wait(60)
        return original(*arguments)

    monkeypatch.setattr(owner, name, held_up)
    shared = ow.asarray(np.ones((300, 301)))
    with ow.context(fuse="always", threads=3 + (name == "run")):
        slow = (shared.cumsum(0) - 1).max(1).square() // 7 if name == "run" else (shared.cumsum(1) % 5).sum(0) // 7
    waiting = pool.submit(np.array, slow)
    try:
        assert is_inside.wait(60)
        small = ow.asarray([1.0, 2.0])
        small[0] += shared[0, 0].astype(ow.float32)
        assert small.tolist() == [2, 2] and float((shared * 2).sum()) == 600 * 301 and not waiting.done()
    finally:
        may_leave.set()
    assert np.array_equal(waiting.result(), np.asarray(slow))

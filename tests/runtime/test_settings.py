"""Settings bind when an op is recorded, in the thread that records it."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from frontend.checks import assert_same, counted

import opweave as ow

RANDOM = np.random.default_rng(0).standard_normal((3, 300_000), "float32")


def test_an_op_keeps_its_settings_whenever_it_runs():
    x = ow.ones(8).clone()
    ow.evaluate(x)
    for recorded, running, kernels in (("always", "never", 1), ("never", "always", 3)):
        with ow.context(fuse=recorded):
            y = abs(-x) * x
        with ow.context(fuse=running), counted() as grown:
            ow.evaluate(y)
        assert grown["kernels_launched"] == kernels


def test_fast_math_applies_only_to_the_ops_recorded_under_it():
    a, b, c = RANDOM
    x, y, z = map(ow.asarray, RANDOM)
    before = (x * y + z) / 3
    with ow.context(fast_math=True):
        fast, copied = (x * y + z) / 3, before.clone()
        ow.evaluate(fast)
    assert_same(copied * y + z, (a * b + c) / 3 * b + c)
    assert_same((x * y + z) / 3, (a * b + c) / 3)
    np.testing.assert_allclose(fast, (a * b + c) / 3, atol=1e-6)


def test_writes_and_views_across_settings():
    a, x = RANDOM.copy(), ow.asarray(RANDOM)
    for row, fuse in enumerate(("always", "never", "auto")):
        with ow.context(fuse=fuse):
            x[row] += x[row - 1] * 2
        a[row] += a[row - 1] * 2
    assert_same(x, a)


def test_a_context_is_its_threads_own():
    both_inside = threading.Barrier(2, timeout=60)

    def default_inside(dtype):
        with ow.context(default_dtype=dtype):
            both_inside.wait()
            made = ow.ones(1)
            both_inside.wait()
        return made.dtype, ow.ones(1).dtype

    with ThreadPoolExecutor(2) as pool:
        seen = list(pool.map(default_inside, (ow.float64, ow.float32)))
    assert seen == [(ow.float64, ow.float32), (ow.float32, ow.float32)]


def test_a_default_reaches_every_thread():
    ow.context(default_dtype=ow.float64).set_default()
    try:
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(ow.ones, 1).result().dtype is ow.float64
    finally:
        ow.context(default_dtype=ow.float32).set_default()


@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize("fuse", ["always", "never"])
def test_the_bits_do_not_depend_on_the_thread_count(fuse, deterministic):
    x, seen = ow.asarray(RANDOM), set()
    for threads in (1, 2, 3, 7, 2):
        with ow.context(threads=threads, fuse=fuse, deterministic=deterministic):
            sums = ow.sum(x * x), ow.sum(x, axis=1), ow.sum(x.reshape(-1, 30), axis=0)
        seen.add(b"".join(np.asarray(y).tobytes() for y in sums))
    assert len(seen) == 1


def test_deterministic_bits_do_not_depend_on_earlier_calls():
    def total(size):
        return float(ow.sum(abs(ow.asarray(RANDOM[0, :size]) * 3)))

    with ow.context(deterministic=True):
        first = total(1000), total(200_000)
        for size in range(100_000, 100_010):
            total(size)
        assert (total(1000), total(200_000)) == first


def test_bad_settings_are_named():
    with pytest.raises(TypeError, match="fastmath"):
        ow.context(fastmath=True)
    with pytest.raises(ValueError, match=r"threads.*not 0"):
        ow.context(threads=0)

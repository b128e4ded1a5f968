"""PTX that nvcc made, so that the simulator is not checked only against the code that we emit."""

from functools import cache
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from ptx_harness import run

from opweave.testing.ptx import SimulationError, parse_module

SAMPLES = Path(__file__).parent / "nvcc"


@cache
def kernels():
    return {name: k for path in SAMPLES.glob("*.ptx") for name, k in parse_module(path.read_text()).kernels.items()}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_vector_accesses_in_a_grid_stride_loop(rng):
    x, y = rng.integers(-99, 99, (2, 50_001, 4)).astype(np.float32)
    expected = 2.5 * x + y
    run(kernels()["saxpy"], np.float32(2.5), x, y, np.int32(len(x)), grid=200, block=100)
    assert_array_equal(y, expected)


def test_transpose_through_shared_memory(rng):
    x, y = rng.integers(-999, 999, (37, 50), np.int16), np.zeros((50, 37), np.int16)
    run(kernels()["transpose"], x, y, np.int32(37), np.int32(50), grid=(4, 3), block=(16, 16))
    assert_array_equal(y, x.T)


def test_softmax_with_shuffles_and_dynamic_shared_memory(rng):
    x, y = rng.standard_normal((2, 200, 301), np.float32)
    run(kernels()["softmax"], x, y, np.int32(301), grid=200, block=96, shared=12)
    powers = np.exp(x.astype(np.float64))
    assert_allclose(y, powers / powers.sum(1, keepdims=True), rtol=1e-6)


def test_histogram_with_atomics(rng):
    x, counts = rng.integers(0, 256, 5000, np.uint8), np.zeros(256, np.int32)
    run(kernels()["histogram"], x, counts, np.int32(len(x)), grid=20, block=256)
    assert_array_equal(counts, np.bincount(x))


def test_warp_functions(rng):
    x, (scans, maxima, ballots), count = rng.integers(-99, 99, 64, np.int32), np.zeros((3, 64), np.int32), np.int32([0])
    run(kernels()["warp_functions"], x, scans, maxima, ballots, count, block=64)
    odd, warps = x % 2, np.arange(64) // 32
    assert_array_equal(scans, x.reshape(-1, 8).cumsum(1).ravel())
    assert_array_equal(maxima, [x[(odd == odd[i]) & (warps == warps[i])].max() for i in range(64)])
    assert_array_equal(ballots.view(np.uint32), (odd.reshape(2, 32) << np.arange(32)).sum(1).repeat(32))
    assert count == odd.sum()


def test_a_call_with_local_and_constant_memory(rng):
    x, y = rng.integers(0, 2**64, 64, np.uint64) >> np.arange(64, dtype=np.uint64), np.zeros(64, np.int64)
    run(kernels()["weigh_digits"], x, y, block=64)
    assert_array_equal(y, [sum(int(d) * (3, -5, 7, 11)[i % 4] for i, d in enumerate(str(n)[::-1])) for n in x])


def test_the_cuda_math_library(rng):
    x = rng.standard_normal(256) * 10 ** rng.uniform(-5, 30, 256)
    sines, logarithms, tangents = np.zeros(256), np.zeros(256), np.zeros(256, np.float32)
    run(kernels()["library_math"], x, sines, logarithms, tangents, block=256)
    assert_allclose(sines, np.sin(x), rtol=5e-16)
    assert_allclose(logarithms, np.log(abs(x)), rtol=5e-16)
    assert_allclose(tangents, np.tan(x.astype(np.float32).astype(np.float64)), rtol=5e-7)


def test_packed_halves(rng):
    x, y = rng.standard_normal((64, 2)).astype(np.float16), np.zeros((64, 2), ml_dtypes.bfloat16)
    run(kernels()["halves"], x, y, block=64)
    wide = x.astype(np.float64)
    assert_array_equal(y, np.maximum((wide * wide + wide).astype(np.float16), x[:, ::-1]).astype(y.dtype))


def test_a_thread_that_spins_lets_the_others_run():
    count = np.int32([0])
    run(kernels()["count_under_lock"], np.int32([0]), count, block=2)
    assert count == 2


def pipelined_product(kernel, rng):
    a, b = (rng.integers(-9, 9, shape).astype(np.float16) for shape in ((16, 80), (80, 8)))
    c = np.zeros((16, 8), np.float32)
    run(kernel, a, b, c, np.int32(80), block=32)
    return c, a.astype(np.float32) @ b.astype(np.float32)


def test_mma_fed_by_ldmatrix_and_cp_async(rng):
    assert_array_equal(*pipelined_product(kernels()["product_f16"], rng))


@pytest.mark.parametrize(
    ("right", "wrong", "report"),
    [("wait_group 1", "wait_group 2", "has not been waited for"), ("bar.warp.sync", "//", "another thread's write")],
)
def test_a_broken_pipeline_is_reported(rng, right, wrong, report):
    module = parse_module((SAMPLES / "tensor_cores.ptx").read_text().replace(right, wrong))
    with pytest.raises(SimulationError, match=report):
        pipelined_product(module.kernels["product_f16"], rng)


@pytest.mark.parametrize(
    ("name", "dtype", "k", "sum_dtype"),
    [("bf16", ml_dtypes.bfloat16, 16, np.float32), ("tf32", np.float32, 8, np.float32), ("s8", np.int8, 32, np.int32)],
)
def test_fragment_layouts(rng, name, dtype, k, sum_dtype):
    a, b, c = (rng.integers(-99, 99, shape) for shape in ((16, k), (8, k), (16, 8)))
    d = c.astype(sum_dtype)
    run(kernels()[f"product_{name}"], a.astype(dtype), b.astype(dtype), d, block=32)
    assert_array_equal(d, a @ b.T + c)

"""`blas=True` on a card. On the simulator, NumPy reads cuBLAS's arguments as its manual defines them."""

import ctypes
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
from cuda_tools import IS_SIMULATED, simulated_only
from frontend.checks import counted

import opweave as ow
from opweave.backends import memory_of
from opweave.backends.cuda.device import cublas

DTYPES = {0: np.float32, 1: np.float64, 2: np.float16, 14: ml_dtypes.bfloat16}


def gemm(handle, turns_a, turns_b, m, n, k, alpha, *rest):
    a, b, c, count = rest[:4], rest[4:8], rest[9:13], rest[13]
    memory, dtype = memory_of("cuda"), np.dtype(DTYPES[c[1]])

    def read(address, _, pitch, step, number, rows, columns):
        lines = np.empty((columns, pitch.value), dtype)
        memory.download(lines.ctypes.data, address.value + number * step.value * dtype.itemsize, lines.nbytes)
        return lines.T[:rows].astype(np.float64)

    for number in range(count):
        left = read(*a, number, k, m).T if turns_a else read(*a, number, m, k)
        right = read(*b, number, n, k).T if turns_b else read(*b, number, k, n)
        lines = np.ascontiguousarray((left @ right).T, dtype)
        assert c[2].value == m
        memory.upload(c[0].value + number * c[3].value * dtype.itemsize, lines.ctypes.data, lines.nbytes)


@pytest.fixture
def _with_cublas(monkeypatch):
    if IS_SIMULATED:
        monkeypatch.setattr(cublas, "_handle", lambda context: ctypes.c_void_p())
        monkeypatch.setattr(cublas, "_library", lambda: SimpleNamespace(cublasGemmStridedBatchedEx=gemm))
    with ow.context(device="cuda", blas=True):
        yield


def numbers(shape, dtype):
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(dtype)


@pytest.mark.usefixtures("_with_cublas")
@pytest.mark.parametrize("dtype", DTYPES.values())
@pytest.mark.parametrize("batches", [((), ()), ((3,), ()), ((), (2, 3)), ((2, 3), (2, 3))])
@pytest.mark.parametrize("turned", [(False, False), (True, False), (False, True)])
def test_products_stay_on_the_card(dtype, batches, turned):
    arrays = numbers((*batches[0], 5, 7), dtype), numbers((*batches[1], 7, 9), dtype)
    a, b = (ow.asarray(x.mT.copy()).mT if turns else ow.asarray(x) for x, turns in zip(arrays, turned))
    with counted() as grown:
        ow.evaluate(result := a @ b)
    assert (grown["external_calls"], grown["kernels_launched"], grown["bytes_from_device"]) == (1, 0, 0)
    np.testing.assert_array_equal(np.asarray(result).astype(float), arrays[0].astype(float) @ arrays[1].astype(float))


@pytest.mark.usefixtures("_with_cublas")
@pytest.mark.parametrize("shapes", [((5, 7), (7,)), ((2, 1, 5, 7), (3, 7, 9)), ((5, 0), (0, 9))])
def test_other_products_keep_our_kernels(shapes):
    a, b = (numbers(shape, "float32") for shape in shapes)
    with counted() as grown:
        np.testing.assert_array_equal(ow.asarray(a) @ ow.asarray(b), a @ b)
    assert grown["external_calls"] == 0


@pytest.mark.usefixtures("_with_cublas")
def test_attention_of_halves_keeps_its_tensor_cores():
    x = ow.ones((9, 8), dtype=ow.float16)
    with counted() as grown:
        np.testing.assert_allclose(ow.nn.scaled_dot_product_attention(x, x, x), np.ones((9, 8)), atol=1e-3)
    assert grown["external_calls"] == 0


@simulated_only
def test_a_missing_library_is_named():
    x = ow.ones((2, 2), device="cuda")
    with ow.context(blas=True), pytest.raises(RuntimeError, match="needs cuBLAS"):
        ow.evaluate(x @ x)

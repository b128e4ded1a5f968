"""Matrix products by cuBLAS, for `ow.context(blas=True)`."""

from __future__ import annotations

import ctypes
import math
import threading
from ctypes import c_double, c_float, c_int, c_longlong, c_void_p
from functools import cache
from typing import Any

from opweave.backends.cuda.device import driver
from opweave.backends.cuda.device.context import Context
from opweave.backends.interface import Matrices

# From library_types.h and cublas_api.h.
_DATA_TYPES = {"float32": 0, "float64": 1, "float16": 2, "bfloat16": 14}
_IN_FLOAT32, _IN_FLOAT64, _IN_TF32 = 68, 70, 77
_NO_SUMS_IN_HALVES = 16
_DEFAULT_ALGORITHM = -1

_lock = threading.Lock()


@cache
def _library() -> Any:
    if driver.is_simulated():
        raise driver.Unavailable("blas=True needs cuBLAS, which the simulator does not have")
    try:
        from cuda.pathfinder import load_nvidia_dynamic_lib

        return ctypes.CDLL(load_nvidia_dynamic_lib("cublas").abs_path)
    except (ImportError, RuntimeError, OSError) as error:
        raise driver.Unavailable(f"blas=True needs cuBLAS: pip install nvidia-cublas ({error})") from None


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(_library(), name)(*arguments):
        raise driver.CudaError(f"{name} failed with cuBLAS's status {status}")


@cache
def _handle(context: Context) -> c_void_p:
    handle = c_void_p()
    _call("cublasCreate_v2", ctypes.byref(handle))
    _call("cublasSetStream_v2", handle, c_void_p(int(context.stream)))
    _call("cublasSetMathMode", handle, _NO_SUMS_IN_HALVES)
    return handle


def multiply(context: Context, left: Matrices, right: Matrices, result: Matrices, tf32: bool) -> None:
    """cuBLAS counts down columns, so it is asked for the transposed result, from the factors in the other order."""
    name, (*batch, rows, columns) = result.type.dtype.name, result.type.shape
    depth = left.type.shape[-2 if left.is_transposed else -1]
    number = c_double if name == "float64" else c_float
    precision = _IN_FLOAT64 if name == "float64" else _IN_TF32 if tf32 and name == "float32" else _IN_FLOAT32

    def described(it: Matrices) -> tuple[Any, ...]:
        *own_batch, lines, pitch = it.type.shape
        step = lines * pitch if math.prod(own_batch) > 1 else 0
        return c_void_p(it.address), _DATA_TYPES[name], c_int(pitch), c_longlong(step)

    with _lock, context:
        _call(
            "cublasGemmStridedBatchedEx",
            *(_handle(context), int(right.is_transposed), int(left.is_transposed), columns, rows, depth),
            *(ctypes.byref(number(1)), *described(right), *described(left)),
            *(ctypes.byref(number(0)), *described(result)),
            *(math.prod(batch), precision, _DEFAULT_ALGORITHM),
        )

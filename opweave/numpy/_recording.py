"""Decides whether a call is recorded or left to NumPy, and converts operands and results for recording."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from opweave.frontend.core.call_cache import is_passing_size
from opweave.frontend.core.dispatcher import asarray
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.core.traced_number import TracedNumber
from opweave.numpy._array import dtype_of, evaluated, is_symbolic, layout, ndarray, showing, stored
from opweave.numpy._loans import is_lent
from opweave.numpy._native.writer import SMALL_FACTOR
from opweave.opset.types.dtypes import BY_NUMPY
from opweave.runtime.settings import SMALL, active

# What our operators raise for a call that they lack. If it is simply wrong, NumPy goes on to say so in its own words.
REFUSALS = (TypeError, ValueError, IndexError, OverflowError)
NUMBERS = (int, float, bool, complex, TracedNumber)
SMALL_ARRAY = SMALL * SMALL_FACTOR
_COMPILED = frozenset(dtype for dtype in BY_NUMPY if dtype.kind != "c")


def small() -> int:
    """NumPy has the work on fewer elements than this."""
    return active.get().small * SMALL_FACTOR


def is_worth_recording(operands: Iterable[Any], size: int) -> bool:
    """For a call that has as much work as a loop over `size` elements.

    Small work is recorded only on pending results, which it may fuse with. An array that is being written gets stored
    anyway. NumPy has complex numbers and lent memory too, unless their values cannot be had.
    """
    is_wanted = size >= small() and not is_passing_size(size)
    for x in operands:
        if type(x) is ndarray:
            if dtype_of(x) not in _COMPILED or is_lent(x):
                return is_symbolic(x)
            is_wanted = is_wanted or (x._elements is None and stored(x) is None)
    return is_wanted


def size_of(x: Any) -> int:
    return layout(x).size if type(x) is ndarray else x.size if type(x) is np.ndarray else 1


def tensor_of(x: Any, dtype: Any = None) -> Tensor:
    """Of anything that NumPy takes as an array, and in NumPy's dtype."""
    if type(x) is ndarray:
        x = x.as_tensor()
    elif type(x) is not Tensor:
        if isinstance(x, np.ndarray) and type(x) is not np.ndarray:
            raise TypeError(f"{type(x).__name__} has rules of its own")
        x = (
            asarray(x, dtype=np.float64, device="cpu")
            if type(x) is TracedNumber
            else asarray(np.asarray(x), device="cpu")
        )
    return x if dtype is None or x.dtype.numpy == dtype else x.astype(dtype)


def is_in_order(x: Tensor) -> bool:
    """Whether its axes lie in memory as those of a row-major array do."""
    steps = [abs(step) for step, extent in zip(x.stride(), x.shape) if step and extent > 1]
    return steps == sorted(steps, reverse=True)


def elementwise_result(result: Tensor, *operands: Any) -> Tensor:
    """Where operands lie in different orders, a tensor follows the first, and NumPy's array is row-major."""
    if result._type.is_contiguous:
        return result
    planes = [
        x for x in operands if type(x) is Tensor and sum(n > 1 and it != 0 for n, it in zip(x.shape, x.stride())) > 1
    ]
    return result.contiguous() if any(map(is_in_order, planes)) else result


def array_or_scalar(tensor: Tensor) -> Any:
    """A result of rank 0 is one of NumPy's scalars, and so is computed now."""
    result = showing(tensor)
    return result if tensor._type.ndim or is_symbolic(result) else evaluated(result)[()]

"""Between complex tensors and NumPy's complex arrays."""

from __future__ import annotations

import numpy as np

from opweave.frontend import conversion
from opweave.frontend.complex.pairs import is_conjugate, is_interleaved, stored_pairs, viewing
from opweave.frontend.tensor import Tensor
from opweave.opset.dtypes import DType, as_dtype


def array_as_pairs(array: np.ndarray) -> np.ndarray:
    return array[..., None].view(array.real.dtype)


def pairs_as_array(pairs: np.ndarray) -> np.ndarray:
    return pairs.view(as_dtype(pairs.dtype).complex.numpy)[..., 0]


def from_array(array: np.ndarray, dtype: DType, device: str, copy: bool | None) -> Tensor:
    """`asarray`, where the array or the dtype is complex."""
    if dtype.is_bool:
        return conversion.asarray(array != 0, device=device)
    if not dtype.is_complex:
        raise TypeError(f"asarray: {dtype} would lose the imaginary part; take the real part first")
    if copy is not False:
        with np.errstate(over="ignore"):
            array = array.astype(dtype.numpy, copy=False)
    pairs = conversion.asarray(array_as_pairs(array), device=device, copy=copy)
    if not is_interleaved(pairs):
        raise ValueError("asarray: an array whose strides split its elements needs a copy, and copy=False forbids it")
    return viewing(pairs)


def snapshot(z: Tensor) -> np.ndarray:
    array = pairs_as_array(conversion.snapshot(stored_pairs(z)))
    if is_conjugate(z):
        array = np.asarray(np.conjugate(array))
        array.flags.writeable = False
    return array


def shared_array(z: Tensor) -> np.ndarray:
    if is_conjugate(z):
        raise BufferError("the memory of a conjugate view holds other values, so it cannot be shared; copy it first")
    return pairs_as_array(conversion.shared_array(stored_pairs(z)))

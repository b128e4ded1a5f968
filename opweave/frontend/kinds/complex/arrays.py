"""Between complex tensors and NumPy's complex arrays."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from opweave.frontend.core import conversion
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.interop.capsules import Carrier
from opweave.frontend.kinds.complex.pairs import is_conjugate, is_interleaved, stored_pairs, viewing
from opweave.opset.types.dtypes import DType, as_dtype


def array_as_pairs(array: np.ndarray) -> np.ndarray:
    return array[..., None].view(array.real.dtype)


def pairs_as_array(pairs: np.ndarray) -> np.ndarray:
    return pairs.view(as_dtype(pairs.dtype).complex.numpy)[..., 0]


def copied_from(array: np.ndarray, dtype: DType, device: str) -> Tensor:
    """`asarray`, where the array or the dtype is complex."""
    if dtype.is_bool:
        return conversion.asarray(array != 0, device=device)
    if not dtype.is_complex:
        raise TypeError(f"asarray: {dtype} would lose the imaginary part; take the real part first")
    with np.errstate(over="ignore"):
        array = array.astype(dtype.numpy, copy=False)
    return viewing(conversion.asarray(array_as_pairs(array), device=device))


def sharing(carrier: Carrier, device: str) -> Tensor:
    pairs = conversion.sharing(Carrier(array_as_pairs(carrier.array), carrier.dtype.real), device)
    if not is_interleaved(pairs):
        raise ValueError("asarray: an array whose strides split its elements needs a copy, and copy=False forbids it")
    return viewing(pairs)


def snapshot(z: Tensor) -> np.ndarray:
    array = pairs_as_array(conversion.snapshot(stored_pairs(z)))
    if is_conjugate(z):
        array = np.asarray(np.conjugate(array))
        array.flags.writeable = False
    return array


def lent(z: Tensor, lend: Callable[[Tensor], Carrier]) -> Carrier:
    return Carrier(pairs_as_array(lend(stored_pairs(z)).array), z.dtype)

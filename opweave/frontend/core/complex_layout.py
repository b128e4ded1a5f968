"""How a complex tensor is held: as real pairs along a last axis, and a flag that says whether it is their conjugate."""

from __future__ import annotations

import numpy as np

from opweave.frontend.core.keys import COMPLEX
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.core.wrappers import wrap
from opweave.opset.types.dtypes import as_dtype
from opweave.opset.types.tensors import tensor_type


def is_interleaved(pairs: Tensor) -> bool:
    """Whether each pair lies in memory as a complex number would."""
    *outer, inner = pairs.stride()
    return not pairs.size or (inner == 1 and not any(step % 2 for step, n in zip(outer, pairs.shape) if n > 1))


def viewing(pairs: Tensor, conjugate: bool = False) -> Tensor:
    """The complex tensor on these interleaved pairs."""
    steps = tuple(step // 2 for step in pairs.stride()[:-1])
    layout = tensor_type(pairs.dtype.complex, pairs.shape[:-1], pairs.device, steps if pairs.size else None)
    return wrap(COMPLEX, layout, (pairs,), conjugate)


def array_as_pairs(array: np.ndarray) -> np.ndarray:
    return array[..., None].view(array.real.dtype)


def pairs_as_array(pairs: np.ndarray) -> np.ndarray:
    return pairs.view(as_dtype(pairs.dtype).complex.numpy)[..., 0]

"""Matrix products by NumPy's BLAS. A transposed operand comes as it lies in memory, with a flag."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from opweave.opset.rules import contractions
from opweave.opset.types.tensors import Defaults, Inferred, TensorType, tensor_type

if TYPE_CHECKING:
    from opweave.opset.operator import Operator


def _turned(x: TensorType) -> TensorType:
    return tensor_type(x.dtype, x.shape[:-2] + x.shape[-2:][::-1], x.device)


def matmul_shape(
    op: Operator, defaults: Defaults, a: TensorType, b: TensorType, turn_a: bool, turn_b: bool
) -> Inferred:
    if a.dtype is not b.dtype or not a.dtype.is_float or (a.dtype.is_half and a.device == "cpu"):
        raise TypeError(f"needs float32 or float64 on both sides, or on a GPU halves, not {a.dtype} and {b.dtype}")
    return contractions.matmul_shape(op, defaults, _turned(a) if turn_a else a, _turned(b) if turn_b else b)


def matmul(a: np.ndarray, b: np.ndarray, turn_a: bool, turn_b: bool) -> np.ndarray:
    with np.errstate(all="ignore"):
        return (a.mT if turn_a and a.ndim > 1 else a) @ (b.mT if turn_b and b.ndim > 1 else b)

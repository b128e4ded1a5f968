"""The rules of `opweave.pair`, which interleaves the real and the imaginary parts of complex numbers."""

from __future__ import annotations

from typing import TYPE_CHECKING

from opweave.opset import prims
from opweave.opset.builder import Out, Value
from opweave.opset.rules.shape_rules import common_device
from opweave.opset.types import indexing
from opweave.opset.types.tensors import Defaults, Inferred, TensorType, tensor_type

if TYPE_CHECKING:
    from opweave.opset.operator import Operator


def pair_shape(op: Operator, defaults: Defaults, first: TensorType, second: TensorType) -> Inferred:
    if (first.dtype, first.shape) != (second.dtype, second.shape):
        raise ValueError(f"cannot pair {first} with {second}")
    return Inferred(tensor_type(first.dtype, (*first.shape, 2), common_device((first, second), defaults)))


def pair(out: Out, first: Value, second: Value) -> Value:
    # Neither operand depends on the last axis, so a kernel computes both outside the loop over it.
    is_first = prims.iota(out.builder, out.shape, indexing.dim(len(first.shape)) - 1) < 0
    return prims.where(is_first, *(prims.view(x, out.shape, indexing.identity(x.shape)) for x in (first, second)))

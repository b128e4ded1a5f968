"""The rules of `aten.repeat`, which lays copies of a whole tensor end to end."""

from __future__ import annotations

from typing import TYPE_CHECKING

from opweave.opset import prims
from opweave.opset.builder import Out, Value
from opweave.opset.types import indexing
from opweave.opset.types.expr import Shape
from opweave.opset.types.strides import Ints
from opweave.opset.types.tensors import Defaults, Inferred, TensorType, tensor_type

if TYPE_CHECKING:
    from opweave.opset.operator import Operator


def repeat_shape(op: Operator, defaults: Defaults, x: TensorType, repeats: Ints) -> Inferred:
    if len(repeats) < x.ndim:
        raise ValueError(f"needs a count for each axis of the shape {x.shape}, not {repeats}")
    if min(repeats, default=0) < 0:
        raise ValueError(f"cannot repeat {min(repeats)} times")
    extents = (1,) * (len(repeats) - x.ndim) + x.shape
    return Inferred(tensor_type(x.dtype, tuple(count * extent for count, extent in zip(repeats, extents)), x.device))


def repeat(out: Out, x: Value, repeats: Shape) -> Value:
    """Loops over each copy and then each element, since a loop over the result would divide to find its element."""
    if not repeats:
        return x
    added = len(repeats) - len(x.shape)
    extents = (1,) * added + x.shape
    shape = tuple(size for pair in zip(repeats, extents) for size in pair)
    index = indexing.identity(shape)
    copies, elements = index[::2], index[1::2]
    places = [copy * extent + element for copy, extent, element in zip(copies, extents, elements)]
    return prims.update(prims.empty(*out), prims.view(x, shape, elements[added:]), indexing.flatten(places, out.shape))

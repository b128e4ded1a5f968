"""The rules of `aten.constant_pad_nd`. It is a choice between a load and a number, so it fuses with its users."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from opweave.opset import prims
from opweave.opset.builder import Operand, Out, Value
from opweave.opset.rules import decompositions
from opweave.opset.types import indexing
from opweave.opset.types.expr import Shape, Size
from opweave.opset.types.strides import Ints
from opweave.opset.types.tensors import Defaults, Inferred, TensorType, tensor_type

if TYPE_CHECKING:
    from opweave.opset.operator import Operator


def _pairs(widths: Shape, rank: int) -> list[tuple[Any, Any]]:
    """What goes before and after each axis. ATen's widths run from the last axis backwards, and a negative one cuts."""
    pairs: list[tuple[Size, Size]] = list(zip(widths[::2], widths[1::2]))
    return [(0, 0)] * (rank - len(pairs)) + pairs[::-1]


def constant_shape(op: Operator, defaults: Defaults, x: TensorType, pad: Ints, value: Any) -> Inferred:
    if len(pad) % 2 or len(pad) > 2 * x.ndim:
        raise ValueError(f"needs two widths for each of at most {x.ndim} axes, not {pad}")
    pairs = _pairs(pad, x.ndim)
    if any(extent + min(before, 0) + min(after, 0) < 0 for extent, (before, after) in zip(x.shape, pairs)):
        raise ValueError(f"the widths {pad} cut more than there is of the shape {x.shape}")
    return Inferred(tensor_type(x.dtype, tuple(n + sum(pair) for n, pair in zip(x.shape, pairs)), x.device))


def constant(out: Out, x: Value, pad: Shape, value: Operand) -> Value:
    border = decompositions.full(out, out.shape, value)
    if 0 in x.shape:
        return border
    pairs = _pairs(pad, len(x.shape))
    index = tuple(component - before for component, (before, _) in zip(indexing.identity(out.shape), pairs))
    outside = [
        prims.iota(out.builder, out.shape, position) < 0
        for component, extent, pair in zip(index, x.shape, pairs)
        for position, width in zip((component, extent - 1 - component), pair)
        if not isinstance(width, int) or width > 0
    ]
    if not outside:
        return prims.view(x, out.shape, index)
    result = out.builder.make("view", (x,), x.dtype, out.shape, index=index, padded=True)
    for is_outside in outside:
        result = prims.where(is_outside, border, result)
    return result

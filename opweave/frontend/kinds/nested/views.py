"""Views. The batch stays the first axis, and the ragged axis stays whole."""

from __future__ import annotations

import math
from typing import Any

from opweave.frontend.core.recorder import result_types
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.core.wrappers import inner
from opweave.frontend.kinds.calls import below
from opweave.frontend.kinds.nested.tensors import NESTED, Layout, Lengths, layout_of, nested
from opweave.frontend.transforms.vmap.tensors import moved
from opweave.opset.operator import Operator
from opweave.opset.rules.shape_rules import normal_axes, normal_axis
from opweave.opset.types.strides import Ints


def _result_shape(op: Operator, *arguments: Any) -> Ints:
    """This also checks the call, as it would be on the padded tensor."""
    return result_types(op, arguments)[0].shape


def _values_shape(x: Tensor, shape: Ints, axis: int) -> Ints:
    return (inner(x).shape[0], *shape[1:axis], *shape[axis + 1 :])


def _reshaped(x: Tensor, shape: Ints, axis: int) -> Tensor:
    return nested(inner(x).reshape(_values_shape(x, shape, axis)), layout_of(x)._replace(axis=axis))


def view(op: Operator, x: Tensor, size: Ints) -> Tensor:
    shape, old = _result_shape(op, x, size), layout_of(x).axis

    def outline(shape: Ints, axis: int) -> Ints:
        return shape[0], math.prod(shape[1:axis]), shape[axis]

    fitting = [axis for axis in range(1, len(shape)) if outline(shape, axis) == outline(x.shape, old)]
    if not fitting:
        raise NESTED.lacking(f"from the shape {x.shape} to {shape}, which changes the batch or the ragged axis")
    return _reshaped(x, shape, old if old in fitting else fitting[0])


def unsqueeze(op: Operator, x: Tensor, dim: int) -> Tensor:
    shape, old = _result_shape(op, x, dim), layout_of(x).axis
    if not (axis := normal_axis(dim, x.ndim + 1)):
        raise NESTED.lacking("before the batch")
    return _reshaped(x, shape, old + (axis <= old))


def squeeze(op: Operator, x: Tensor, dim: Ints) -> Tensor:
    shape, old = _result_shape(op, x, dim), layout_of(x).axis
    gone = [axis for axis in normal_axes(dim, x.ndim) if x.shape[axis] == 1]
    if 0 in gone or old in gone:
        raise NESTED.lacking("on the batch or the ragged axis")
    return _reshaped(x, shape, old - sum(axis < old for axis in gone))


def permute(op: Operator, x: Tensor, dims: Ints) -> Tensor:
    _result_shape(op, x, dims)
    order, layout = normal_axes(dims, x.ndim), layout_of(x)
    if order[0]:
        raise NESTED.lacking("with the batch on another axis")
    values = inner(x).permute([layout.in_values(axis) for axis in order if axis != layout.axis])
    return nested(values, layout._replace(axis=order.index(layout.axis)))


def expand(op: Operator, x: Tensor, size: Ints, implicit: bool) -> Tensor:
    shape, layout = _result_shape(op, x, size, implicit), layout_of(x)
    if len(shape) > x.ndim or any(shape[axis] != x.shape[axis] for axis in (0, layout.axis)):
        raise NESTED.lacking("on the batch or the ragged axis")
    return nested(inner(x).expand(_values_shape(x, shape, layout.axis)), layout)


def _tokens(x: Tensor, first: int, count: int) -> Tensor:
    offsets = layout_of(x).lengths.offsets
    return inner(x)[int(offsets[first]) : int(offsets[first + count])]


def select(op: Operator, x: Tensor, dim: int, index: int) -> Tensor:
    _result_shape(op, x, dim, index)
    axis, layout = normal_axis(dim, x.ndim), layout_of(x)
    if axis == 0:
        return moved(_tokens(x, index % x.shape[0], 1), 0, layout.axis - 1)
    if axis == layout.axis:
        raise NESTED.lacking("on the ragged axis")
    values = below(NESTED, op, [inner(x), layout.in_values(axis), index])
    return nested(values, layout._replace(axis=layout.axis - (axis < layout.axis)))


def sliced(op: Operator, x: Tensor, dim: int, start: int | None, end: int | None, step: int) -> Tensor:
    shape = _result_shape(op, x, dim, start, end, step)
    axis, layout = normal_axis(dim, x.ndim), layout_of(x)
    if shape == x.shape:
        return nested(inner(x)[...], layout)
    if axis == 0 and step == 1:
        first = range(x.shape[0])[start:end].start
        return nested(_tokens(x, first, shape[0]), Layout(Lengths(layout.lengths[start:end]), layout.axis))
    if not layout.in_values(axis):
        raise NESTED.lacking("on the ragged axis, or with a step on the batch")
    return nested(below(NESTED, op, [inner(x), layout.in_values(axis), start, end, step]), layout)

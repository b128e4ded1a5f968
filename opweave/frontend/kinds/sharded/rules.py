"""The labels of operators that compute, and the rule for writes."""

from __future__ import annotations

from typing import Any

from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.recorder import result_types
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.core.writes import conformed, refuse_overlap
from opweave.frontend.kinds.calls import below, tensors_among
from opweave.frontend.kinds.sharded.labels import Labels, Plan, broadcast, by_labels, whole_along
from opweave.frontend.kinds.sharded.mesh import Split
from opweave.frontend.kinds.sharded.tensors import (
    SHARDED,
    common_mesh,
    layout_of,
    layout_on,
    part_of,
    part_under,
    sharded,
)
from opweave.opset.operator import Operator
from opweave.opset.rules.shape_rules import broadcast_shapes, normal_axes, normal_axis
from opweave.opset.types.strides import Ints


def pointwise(op: Operator, *arguments: Any, is_linear: bool = False) -> Tensor:
    shapes = [x.shape for x in tensors_among(arguments)]
    shape = broadcast_shapes(*shapes)
    return by_labels(op, arguments, [broadcast(it, shape) for it in shapes], range(len(shape)), is_linear=is_linear)


def linear(op: Operator, *arguments: Any) -> Tensor:
    """A sum, a negation or a copy. That of partial sums is a partial sum, unless it adds a number or converts."""
    operands = [x for declared, x in zip(op.schema.arguments, arguments) if declared.type.base == "Tensor"]
    is_linear = all(type(x) is Tensor and x.dtype is operands[0].dtype for x in operands)
    return pointwise(op, *arguments, is_linear=is_linear)


def like(op: Operator, x: Tensor, *rest: Any) -> Tensor:
    """A new tensor that takes only its layout from `x`."""
    return sharded(below(SHARDED, op, [part_of(x), *rest]), layout_of(x).summed())


def along(op: Operator, *arguments: Any) -> Any:
    """An operator that needs `dim` whole, and on the other axes pairs up its tensors and its result."""
    tensors = list(tensors_among(arguments))
    first = tensors[0]
    axis = normal_axis(op.named(arguments)["dim"], max(first.ndim, 1))
    if any(x.ndim != first.ndim for x in tensors):
        raise SHARDED.lacking("with operands of different ranks")
    uneven = (at for at, extent in enumerate(first.shape) if any(x.shape[at] != extent for x in tensors))
    labels = whole_along(first.ndim, [axis, *uneven])
    return by_labels(op, arguments, [labels] * len(tensors), *[labels] * len(op.schema.returns))


def select_scatter(op: Operator, x: Tensor, source: Tensor, dim: int, index: int) -> Tensor:
    labels = whole_along(x.ndim, [normal_axis(dim, x.ndim)])
    if source.shape != tuple(extent for extent, label in zip(x.shape, labels) if label is not None):
        raise ValueError(f"the shape {source.shape} is not that of {x.shape} without axis {dim}")
    return by_labels(op, (x, source, dim, index), [labels, [it for it in labels if it is not None]], labels)


def pad(op: Operator, x: Tensor, pad: Ints, value: Any) -> Tensor:
    labels = whole_along(x.ndim, (x.ndim - 1 - at // 2 for at, count in enumerate(pad) if count))
    return by_labels(op, (x, pad, value), [labels], labels)


def matmul(op: Operator, a: Tensor, b: Tensor) -> Tensor:
    result_types(op, (a, b))
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    rows, columns = ["row"] * (a.ndim > 1), ["column"] * (b.ndim > 1)
    labels = [*broadcast(a.shape[:-2], batch), *rows, "sum"], [*broadcast(b.shape[:-2], batch), "sum", *columns]
    return by_labels(op, (a, b), labels, [*range(len(batch)), *rows, *columns])


def contract(op: Operator, a: Tensor, b: Tensor, dim: Ints) -> Tensor:
    shape = broadcast_shapes(a.shape, b.shape)
    kept = [axis for axis in range(len(shape)) if axis not in normal_axes(dim, len(shape))]
    return by_labels(op, (a, b, dim), [broadcast(x.shape, shape) for x in (a, b)], kept)


def _batch(x: Tensor, rank: int = 1) -> Labels:
    return whole_along(x.ndim, range(rank, x.ndim))


def images(op: Operator, *arguments: Any) -> Any:
    """An operator on each channel of each image alone, such as a pooling or its gradient."""
    labels = [_batch(x, x.ndim - 2) for x in tensors_among(arguments)]
    return by_labels(op, arguments, labels, *[labels[0]] * len(op.schema.returns))


def convolution(op: Operator, x: Tensor, *rest: Any) -> Tensor:
    return by_labels(op, (x, *rest), [_batch(x), *(_batch(it, 0) for it in tensors_among(rest))], _batch(x))


def convolution_backward(op: Operator, grad: Tensor, x: Tensor, weight: Tensor, *rest: Any) -> Any:
    labels = [_batch(grad), _batch(x), _batch(weight, 0)]
    return by_labels(op, (grad, x, weight, *rest), labels, *labels[1:], [None])


def embedding(op: Operator, weight: Tensor, indices: Tensor, *rest: Any) -> Tensor:
    if weight.ndim != 2:
        raise ValueError(f"the weight must be a matrix, and its shape is {weight.shape}")
    places = range(indices.ndim)
    return by_labels(op, (weight, indices, *rest), [[None, "feature"], places], [*places, "feature"])


def embedding_backward(op: Operator, grad: Tensor, indices: Tensor, count: int, padding: int, scales: bool) -> Tensor:
    places = _batch(indices, 0 if scales else indices.ndim)
    if grad.shape[:-1] != indices.shape or not grad.ndim:
        raise ValueError(f"indices of shape {indices.shape} need a row of the gradient each, not {grad.shape}")
    return by_labels(op, (grad, indices, count, padding, scales), [[*places, "feature"], places], [None, "feature"])


def fault(op: Operator, x: Tensor, *rest: Any) -> Tensor:
    """Each rank checks its own part. The one that finds a fault ends the job."""
    part, *_ = Plan([x], [range(x.ndim)]).local_arguments()
    return below(SHARDED, op, [part, *rest]) if part.size else call("aten.full", (), 0, dtype="int64", device=x.device)


def copy_(op: Operator, target: Tensor, source: Tensor, non_blocking: bool) -> Tensor:
    refuse_overlap(target)
    source = conformed(source, target.dtype, target.shape, target.device)
    mesh = common_mesh((target, source))
    layout = layout_on(mesh, target)
    if any(type(layout.placements[axis]) is not Split for axis in layout_on(mesh, source).splits):
        raise SHARDED.lacking("that is split, and written to one that is not")
    part_of(target).copy_(part_under(source, layout))
    return target

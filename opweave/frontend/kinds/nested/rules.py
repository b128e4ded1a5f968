"""The operators that treat each token alone, and so run on the values as they are, and attention."""

from __future__ import annotations

from typing import Any

from opweave.frontend.core.dispatcher import decompose
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.core.wrappers import inner
from opweave.frontend.kinds.calls import below
from opweave.frontend.kinds.nested.buckets import Bucket, for_each_token
from opweave.frontend.kinds.nested.tensors import NESTED, common_layout, layout_of, nested, packed
from opweave.frontend.transforms.vmap.tensors import moved
from opweave.opset.operator import Operator
from opweave.opset.rules.shape_rules import normal_axis


def by_parts(op: Operator, *arguments: Any) -> Any:
    """For a composite that never takes the size of an axis for a count of elements."""
    return decompose(op, arguments)


def pointwise(op: Operator, *arguments: Any) -> Tensor:
    layout, rank = common_layout(arguments), next(filter(NESTED.owns, arguments)).ndim
    return nested(below(NESTED, op, [packed(x, layout, rank) for x in arguments]), layout)


def on_values(op: Operator, x: Tensor, *rest: Any) -> Any:
    """An operator whose results have the shape of its only tensor."""
    result = below(NESTED, op, [inner(x), *rest])
    return tuple(nested(it, layout_of(x)) for it in result) if type(result) is tuple else nested(result, layout_of(x))


def copy_(op: Operator, target: Tensor, source: Tensor, non_blocking: bool) -> Tensor:
    if not NESTED.owns(target):
        raise NESTED.lacking("that is written to a plain one")
    inner(target).copy_(packed(source, common_layout((target, source)), target.ndim))
    return target


def matmul(op: Operator, a: Tensor, b: Tensor) -> Tensor:
    if NESTED.owns(b) or b.ndim > 2 or layout_of(a).axis == a.ndim - 1:
        raise NESTED.lacking("but on the left of one matrix or vector, with a last axis that is not ragged")
    return nested(below(NESTED, op, [inner(a), b]), layout_of(a))


def embedding(op: Operator, weight: Tensor, indices: Tensor, *rest: Any) -> Tensor:
    if NESTED.owns(weight):
        raise NESTED.lacking("as the weight")
    return nested(below(NESTED, op, [weight, inner(indices), *rest]), layout_of(indices))


def layer_norm(op: Operator, *arguments: Any) -> Any:
    x, shape = arguments[0], op.named(arguments)["normalized_shape"]
    if not NESTED.owns(x) or any(map(NESTED.owns, arguments[1:])):
        raise NESTED.lacking("as a parameter")
    return (on_values if x.ndim - len(shape) > layout_of(x).axis else by_parts)(op, *arguments)


def cat(op: Operator, tensors: tuple[Tensor, ...], dim: int) -> Tensor:
    layout = common_layout(tensors)
    if not all(map(NESTED.owns, tensors)) or not (axis := layout.in_values(normal_axis(dim, tensors[0].ndim))):
        raise NESTED.lacking("with plain ones, or along the batch or the ragged axis")
    return nested(below(NESTED, op, [tuple(map(inner, tensors)), axis]), layout)


def attention(op: Operator, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, *options: Any) -> Tensor:
    """Within each sequence: one tiled kernel for each bucket."""
    operands, axis = (query, key, value), query.ndim - 2
    if mask is not None:
        raise NESTED.lacking("with a mask")
    if not all(NESTED.owns(x) and x.ndim == query.ndim and layout_of(x).axis == axis for x in operands):
        raise NESTED.lacking("unless the query, key and value all are (batch, ..., ragged, features)")
    if query.shape[0] != key.shape[0] or layout_of(key).lengths != layout_of(value).lengths:
        raise ValueError("the key and the value need the same lengths, and as many sequences as the query")

    def of_bucket(bucket: Bucket) -> Tensor:
        visible = bucket.exists(key)[(slice(None), *[None] * axis)]
        padded = [moved(bucket.padded(x, 0), 1, axis) for x in operands]
        return moved(below(NESTED, op, [*padded, visible, *options]), axis, 1)

    return nested(for_each_token(of_bucket, *operands), layout_of(query))

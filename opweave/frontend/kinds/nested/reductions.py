"""Reductions, softmax and scans. Across tokens they run on buckets, padded with a value that changes nothing."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from opweave.frontend.core.recorder import result_types
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.kinds import base as kinds
from opweave.frontend.kinds.nested.buckets import Bucket, for_each_sequence, for_each_token
from opweave.frontend.kinds.nested.tensors import NESTED, layout_of, nested, table, values_of
from opweave.opset.instruction_set import identity_of
from opweave.opset.operator import Operator
from opweave.opset.rules.shape_rules import normal_axis
from opweave.opset.types.strides import Ints

# The fold whose identity can pad an operator's operand.
_FOLDS = {
    **dict.fromkeys(("aten.sum.dim_IntList", "aten.any.dims", "aten.cumsum"), "add"),
    **dict.fromkeys(("opweave.prod", "aten.all.dims", "aten.cumprod"), "mul"),
    **dict.fromkeys(("aten.amax", "aten.argmax", "aten.logsumexp", "aten._softmax", "aten._log_softmax"), "max"),
    **dict.fromkeys(("aten.amin", "aten.argmin"), "min"),
}
_NEED_AN_ELEMENT = ("aten.amax", "aten.amin", "aten.argmax", "aten.argmin")


def _padding(op: Operator, x: Tensor) -> Any:
    if op.name not in _FOLDS:
        raise NESTED.lacking("along the ragged axis")
    return identity_of(_FOLDS[op.name], x.dtype)


def _is_per_sequence(op: Operator, arguments: Sequence[Any]) -> bool:
    axes = kinds.reduced_axes(op, arguments)
    return layout_of(arguments[0]).axis in axes and 0 not in axes


def reduction(op: Operator, *arguments: Any) -> Tensor:
    x, keepdim, [result] = arguments[0], kinds.named(op, arguments)["keepdim"], result_types(op, arguments)
    axes, layout = kinds.reduced_axes(op, arguments), layout_of(x)
    inner = tuple(sorted(set(map(layout.in_values, axes))))

    def reduced(operand: Tensor, axes: Ints, keepdim: bool) -> Tensor:
        return NESTED.below(
            op, [operand, *arguments[1:]], dim=axes if kinds.takes_axes(op) else axes[0], keepdim=keepdim
        )

    if 0 not in inner:
        axis = layout.axis if keepdim else layout.axis - sum(it < layout.axis for it in axes)
        return nested(reduced(values_of(x), inner, keepdim), layout._replace(axis=axis))
    if layout.axis not in axes or (len(axes) > 1 and not kinds.takes_axes(op)):
        raise NESTED.lacking("across sequences, position by position")
    if 0 in axes:
        return reduced(values_of(x), inner, False).reshape(result.shape)
    if op.name in _NEED_AN_ELEMENT and 0 in layout.lengths:
        raise ValueError(f"sequence {layout.lengths.index(0)} is empty")
    if op.name == "aten.logsumexp":
        x = nested(values_of(x).astype(result.dtype, copy=False), layout)

    def of_bucket(bucket: Bucket) -> Tensor:
        return reduced(bucket.padded(x, _padding(op, x)), tuple(axis + 1 for axis in inner), True)

    return for_each_sequence(of_bucket, x).reshape(result.shape)


def _counts(x: Tensor, axes: Ints, rank: int) -> Tensor:
    lengths, ragged = layout_of(x)
    counts = lengths.array * math.prod(x.shape[axis] for axis in axes if axis != ragged)
    return table(counts.reshape((len(lengths),) + (1,) * (rank - 1)), x)


def mean(op: Operator, x: Tensor, dim: Ints | None, keepdim: bool, dtype: Any) -> Tensor:
    if not _is_per_sequence(op, arguments := (x, dim, keepdim, dtype)):
        return reduction(op, *arguments)
    axes, [result] = kinds.reduced_axes(op, arguments), result_types(op, arguments)
    sums = x.astype(result.dtype, copy=False).astype(result.dtype.working, copy=False).sum(axes, keepdims=keepdim)
    return (sums / _counts(x, axes, sums.ndim)).astype(result.dtype, copy=False)


def variance(op: Operator, x: Tensor, dim: Ints | None, correction: float | None, keepdim: bool) -> Tensor:
    if not _is_per_sequence(op, arguments := (x, dim, correction, keepdim)):
        return reduction(op, *arguments)
    axes, [result] = kinds.reduced_axes(op, arguments), result_types(op, arguments)
    found = kinds.variance(x, axes, _counts(x, axes, result.ndim), correction, keepdim)
    return (found.sqrt() if op.schema.name == "std" else found).astype(result.dtype, copy=False)


def along(op: Operator, x: Tensor, *rest: Any) -> Tensor:
    """An operator that works along `dim`, and keeps the shape."""
    axis, layout = normal_axis(kinds.named(op, (x, *rest))["dim"], x.ndim), layout_of(x)
    if axis == 0:
        raise NESTED.lacking("across sequences, position by position")
    if axis != layout.axis:
        return nested(NESTED.below(op, [values_of(x), *rest], dim=layout.in_values(axis)), layout)
    fill = _padding(op, x)
    return nested(for_each_token(lambda bucket: NESTED.below(op, [bucket.padded(x, fill), *rest], dim=1), x), layout)

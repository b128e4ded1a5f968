"""Reductions, softmax and scans. Across tokens they run on buckets, padded with a value that changes nothing."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from opweave.frontend.core.recorder import result_types
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.core.wrappers import inner
from opweave.frontend.kinds import calls
from opweave.frontend.kinds.calls import below
from opweave.frontend.kinds.nested.buckets import Bucket, for_each_sequence, for_each_token
from opweave.frontend.kinds.nested.tensors import NESTED, layout_of, nested, table
from opweave.opset.instruction_set import identity_of
from opweave.opset.operator import Operator
from opweave.opset.rules.shape_rules import normal_axis
from opweave.opset.types.strides import Ints


def _padding(fold: str | None, x: Tensor) -> Any:
    if fold is None:
        raise NESTED.lacking("along the ragged axis")
    return identity_of(fold, x.dtype)


def _is_per_sequence(op: Operator, arguments: Sequence[Any]) -> bool:
    axes = calls.reduced_axes(op, arguments)
    return layout_of(arguments[0]).axis in axes and 0 not in axes


def reduction(op: Operator, *arguments: Any, fold: str | None = None, needs_an_element: bool = False) -> Tensor:
    """Along the ragged axis it needs `fold`, whose identity pads the sequences."""
    x, keepdim, [result] = arguments[0], op.named(arguments)["keepdim"], result_types(op, arguments)
    axes, layout = calls.reduced_axes(op, arguments), layout_of(x)
    in_values = tuple(sorted(set(map(layout.in_values, axes))))

    def reduced(operand: Tensor, axes: Ints, keepdim: bool) -> Tensor:
        return below(NESTED, op, [operand, *arguments[1:]], dim=axes if op.takes_axes else axes[0], keepdim=keepdim)

    if 0 not in in_values:
        axis = layout.axis if keepdim else layout.axis - sum(it < layout.axis for it in axes)
        return nested(reduced(inner(x), in_values, keepdim), layout._replace(axis=axis))
    if layout.axis not in axes or (len(axes) > 1 and not op.takes_axes):
        raise NESTED.lacking("across sequences, position by position")
    if 0 in axes:
        return reduced(inner(x), in_values, False).reshape(result.shape)
    if needs_an_element and 0 in layout.lengths:
        raise ValueError(f"sequence {layout.lengths.index(0)} is empty")

    def of_bucket(bucket: Bucket) -> Tensor:
        return reduced(bucket.padded(x, _padding(fold, x)), tuple(axis + 1 for axis in in_values), True)

    return for_each_sequence(of_bucket, x).reshape(result.shape)


total, product = partial(reduction, fold="add"), partial(reduction, fold="mul")
maximum, minimum = (partial(reduction, fold=fold, needs_an_element=True) for fold in ("max", "min"))


def logsumexp(op: Operator, x: Tensor, *rest: Any) -> Tensor:
    """Integers are converted first, since only floats can be padded with minus infinity."""
    [result] = result_types(op, (x, *rest))
    return reduction(op, x.astype(result.dtype, copy=False), *rest, fold="max")


def _counts(x: Tensor, axes: Ints, rank: int) -> Tensor:
    lengths, ragged = layout_of(x)
    counts = lengths.array * math.prod(x.shape[axis] for axis in axes if axis != ragged)
    return table(counts.reshape((len(lengths),) + (1,) * (rank - 1)), x)


def mean(op: Operator, x: Tensor, dim: Ints | None, keepdim: bool, dtype: Any) -> Tensor:
    if not _is_per_sequence(op, arguments := (x, dim, keepdim, dtype)):
        return reduction(op, *arguments)
    axes, [result] = calls.reduced_axes(op, arguments), result_types(op, arguments)
    sums = x.astype(result.dtype, copy=False).astype(result.dtype.working, copy=False).sum(axes, keepdims=keepdim)
    return (sums / _counts(x, axes, sums.ndim)).astype(result.dtype, copy=False)


def variance(op: Operator, x: Tensor, dim: Ints | None, correction: float | None, keepdim: bool) -> Tensor:
    if not _is_per_sequence(op, arguments := (x, dim, correction, keepdim)):
        return reduction(op, *arguments)
    axes, [result] = calls.reduced_axes(op, arguments), result_types(op, arguments)
    found = calls.variance(op, x, axes, _counts(x, axes, result.ndim), correction, keepdim)
    return found.astype(result.dtype, copy=False)


def _along(fold: str, op: Operator, x: Tensor, *rest: Any) -> Tensor:
    """An operator that works along `dim`, and keeps the shape."""
    axis, layout = normal_axis(op.named((x, *rest))["dim"], x.ndim), layout_of(x)
    if axis == 0:
        raise NESTED.lacking("across sequences, position by position")
    if axis != layout.axis:
        return nested(below(NESTED, op, [inner(x), *rest], dim=layout.in_values(axis)), layout)
    fill = _padding(fold, x)
    return nested(for_each_token(lambda bucket: below(NESTED, op, [bucket.padded(x, fill), *rest], dim=1), x), layout)


running_total, running_product, softmax = (partial(_along, fold) for fold in ("add", "mul", "max"))

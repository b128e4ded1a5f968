"""Reductions. Each rank reduces its own part, so only results are sent."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.recorder import result_types
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.kinds import calls
from opweave.frontend.kinds.calls import below
from opweave.frontend.kinds.sharded.labels import Labels, Plan, by_labels, whole_along
from opweave.frontend.kinds.sharded.mesh import REPLICATE, Split
from opweave.frontend.kinds.sharded.moves import gathered
from opweave.frontend.kinds.sharded.tensors import SHARDED, layout_of, sharded
from opweave.opset.operator import Operator
from opweave.opset.types.strides import Ints


def _result_labels(op: Operator, arguments: Sequence[Any]) -> Labels:
    labels = whole_along(arguments[0].ndim, calls.reduced_axes(op, arguments))
    return labels if op.named(arguments)["keepdim"] else [it for it in labels if it is not None]


def _crosses_ranks(op: Operator, arguments: Sequence[Any]) -> bool:
    return any(split.dim in calls.reduced_axes(op, arguments) for split in layout_of(arguments[0]).splits.values())


def reduction(op: Operator, x: Tensor, *rest: Any) -> Tensor:
    """Any reduction, over axes that are not split."""
    labels = whole_along(x.ndim, calls.reduced_axes(op, (x, *rest)))
    return by_labels(op, (x, *rest), [labels], _result_labels(op, (x, *rest)))


def total(op: Operator, x: Tensor, dim: Ints | None, keepdim: bool, dtype: Any) -> Tensor:
    """A sum or a mean, which over a split axis is partial."""
    if not _crosses_ranks(op, arguments := (x, dim, keepdim, dtype)):
        return reduction(op, *arguments)
    [whole], axes = result_types(op, arguments), calls.reduced_axes(op, arguments)
    plan = Plan([x], [range(x.ndim)])
    terms = plan.local_arguments()[0].astype(whole.dtype, copy=False)
    part = call("aten.sum.dim_IntList", terms, axes, keepdim, dtype=whole.dtype.working)
    part = part / math.prod(x.shape[axis] for axis in axes) if op.schema.name == "mean" else part
    return plan.result(part, _result_labels(op, arguments), whole, whole.dtype)


def variance(op: Operator, x: Tensor, dim: Ints | None, correction: float | None, keepdim: bool) -> Tensor:
    if not _crosses_ranks(op, arguments := (x, dim, correction, keepdim)):
        return reduction(op, *arguments)
    [whole], axes = result_types(op, arguments), calls.reduced_axes(op, arguments)
    count = call("aten.full", (), math.prod(x.shape[axis] for axis in axes), device=x.device)
    found = calls.variance(op, x, axes, count, correction, keepdim)
    return found.astype(whole.dtype, copy=False)


def twice(op: Operator, x: Tensor, *rest: Any) -> Tensor:
    """A reduction that can be applied again, to the results of all ranks. MPI's own maximum may lose a NaN."""
    if not _crosses_ranks(op, arguments := (x, *rest)):
        return reduction(op, *arguments)
    [whole], axes = result_types(op, arguments), calls.reduced_axes(op, arguments)
    plan = Plan([x], [range(x.ndim)])
    part, dtype = plan.local_arguments()[0], whole.dtype.working
    if "dtype" in op.argument_names or whole.dtype.is_half:
        part = part.astype(whole.dtype, copy=False).astype(dtype, copy=False)
    if all(part.shape[axis] for axis in axes):
        part = below(SHARDED, op, [part, *rest], keepdim=True, dtype=dtype)
    else:
        shape = [min(extent, 1) if axis in axes else extent for axis, extent in enumerate(part.shape)]
        part = call("aten.full", shape, 0, dtype=dtype, device=x.device)
    for axis, (dim, sizes) in layout_of(x).splits.items():
        if dim in axes:
            part = gathered(part, Split(dim, tuple(min(size, 1) for size in sizes)), plan.mesh.groups[axis])
    part = below(SHARDED, op, [part, *rest], dtype=dtype).astype(whole.dtype, copy=False)
    return sharded(part, plan.layout(_result_labels(op, arguments), REPLICATE), whole)

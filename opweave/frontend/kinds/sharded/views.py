"""Views, which are views of each rank's part, and never communicate."""

from __future__ import annotations

import math
from typing import Any

from opweave.frontend.core.recorder import result_types
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.kinds.sharded.labels import Plan, broadcast, by_labels, whole_along
from opweave.frontend.kinds.sharded.mesh import Layout, Placement, Split
from opweave.frontend.kinds.sharded.tensors import SHARDED, layout_of, part_of, sharded
from opweave.opset.operator import Operator
from opweave.opset.rules.shape_rules import normal_axes, normal_axis
from opweave.opset.types.strides import Ints


def permute(op: Operator, x: Tensor, dims: Ints) -> Tensor:
    return by_labels(op, (x, dims), [range(x.ndim)], normal_axes(dims, x.ndim), is_linear=True)


def along(op: Operator, x: Tensor, *rest: Any) -> Tensor:
    """A slice, a selection or a reversal."""
    [whole], axis = result_types(op, (x, *rest)), normal_axis(op.named((x, *rest))["dim"], x.ndim)
    if op.schema.name == "slice" and whole.shape == x.shape:
        return sharded(part_of(x)[...], layout_of(x), whole)
    labels = whole_along(x.ndim, [axis])
    kept = labels if whole.ndim == x.ndim else [it for it in labels if it is not None]
    return by_labels(op, (x, *rest), [labels], kept, is_linear=True)


def expand(op: Operator, x: Tensor, size: Ints, implicit: bool) -> Tensor:
    [whole] = result_types(op, (x, size, implicit))
    layout = Plan([x], [broadcast(x.shape, whole.shape)], is_linear=True).layout(range(whole.ndim))
    return sharded(part_of(x).expand(layout.local_shape(whole.shape)), layout, whole)


def reshape(op: Operator, x: Tensor, *rest: Any) -> Tensor:
    [whole], (mesh, placements) = result_types(op, (x, *rest)), layout_of(x)
    after: list[Placement] = []
    for it in placements:
        taken = [split.dim for split in after if type(split) is Split]
        after.append(_reshaped(it, x.shape, whole.shape, taken) if type(it) is Split else it)
    layout = Layout(mesh, tuple(after))
    return sharded(part_of(x).reshape(layout.local_shape(whole.shape)), layout, whole)


def _reshaped(split: Split, old: Ints, new: Ints, taken: list[int]) -> Split:
    """The new axis that starts where the split one does, if each run is a whole number of its rows."""
    before, row = math.prod(old[: split.dim]), math.prod(old[split.dim + 1 :])
    starting = [axis for axis in range(len(new)) if math.prod(new[:axis]) == before and axis not in taken]
    if same := [axis for axis in starting if new[axis] == old[split.dim]]:
        return Split(split.dim if split.dim in same else same[0], split.sizes)
    if starting and all(new):
        new_row = math.prod(new[starting[-1] + 1 :])
        if not any(size * row % new_row for size in split.sizes):
            return Split(starting[-1], tuple(size * row // new_row for size in split.sizes))
    raise SHARDED.lacking(f"that is split into {split.sizes} on axis {split.dim}, from the shape {old} to {new}")

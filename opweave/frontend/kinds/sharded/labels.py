"""Works out a call's placements from labels on its axes, as `einsum` has them.

Along each axis of the mesh, a call is split on one label. Operands that have the label are sliced or exchanged to
match, the others must be replicated, and a result that lacks it is a partial sum. An axis without a label is needed
whole. A call that could only be made by gathering an operand is refused.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from opweave.frontend.core.recorder import result_types
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.kinds.calls import below, tensors_among
from opweave.frontend.kinds.sharded.mesh import PARTIAL, REPLICATE, Layout, Placement, Split
from opweave.frontend.kinds.sharded.tensors import SHARDED, common_mesh, layout_on, part_under, redistributed, sharded
from opweave.opset.operator import Operator
from opweave.opset.types.strides import Ints
from opweave.opset.types.tensors import TensorType

Labels = Sequence[Hashable]


def whole_along(rank: int, axes: Iterable[int]) -> list[Hashable]:
    """Each axis labelled by its number, but for these."""
    needed = set(axes)
    return [None if axis in needed else axis for axis in range(rank)]


def broadcast(shape: Ints, target: Ints) -> list[Hashable]:
    """The axes of `target` that those of `shape` are. One that is repeated has no label."""
    return [
        axis if axis >= 0 and extent == target[axis] else None
        for axis, extent in enumerate(shape, len(target) - len(shape))
    ]


class Plan:
    """`labels` has an entry for each tensor among the arguments. A sum of operands that are all partial stays so."""

    def __init__(self, arguments: Sequence[Any], labels: Sequence[Labels], is_linear: bool = False) -> None:
        self._arguments, self._operands = arguments, list(zip(tensors_among(arguments), labels, strict=True))
        self.mesh = common_mesh(x for x, _ in self._operands)
        # For each axis of the mesh, the label to split on and its runs, or else the placement of all.
        self._choices: list[tuple[Hashable, Ints] | Placement] = []
        for axis in range(len(self.mesh.shape)):
            self._choices.append(self._chosen(axis, is_linear))

    def _chosen(self, axis: int, is_linear: bool) -> tuple[Hashable, Ints] | Placement:
        placed = [(layout_on(self.mesh, x).placements[axis], labels, x) for x, labels in self._operands]
        splits = [(it, labels, x) for it, labels, x in placed if type(it) is Split]
        if not splits:
            return PARTIAL if is_linear and all(it == PARTIAL for it, _, _ in placed) else REPLICATE
        taken = [None, *(choice[0] for choice in self._choices if type(choice) is tuple)]
        for split, labels, _ in splits:
            label = labels[split.dim]
            if label not in taken and all(label in theirs and theirs[it.dim] is not None for it, theirs, _ in splits):
                return label, split.sizes
        cases = (f"on axis {split.dim} of the shape {x.shape}" for split, _, x in splits)
        raise SHARDED.lacking(f"that is split {', with one split '.join(cases)}")

    def layout(self, labels: Labels, lacking: Placement = PARTIAL) -> Layout:
        def placement(choice: Any) -> Placement:
            if type(choice) is not tuple:
                return choice
            return Split(labels.index(choice[0]), choice[1]) if choice[0] in labels else lacking

        return Layout(self.mesh, tuple(map(placement, self._choices)))

    def sums(self, labels: Labels) -> bool:
        """Whether a result with these labels is summed over one that is split."""
        return any(type(choice) is tuple and choice[0] not in labels for choice in self._choices)

    def local_arguments(self, widens: bool = False) -> list[Any]:
        """This is where the collectives are called."""
        operands, known = iter(self._operands), dict[tuple[int, Layout], Tensor]()

        def local(value: Any) -> Any:
            if type(value) is not Tensor:
                return tuple(map(local, value)) if type(value) is tuple else value
            layout = self.layout(next(operands)[1], REPLICATE)
            if (key := (id(value), layout)) not in known:
                known[key] = part_under(value, layout)
            return known[key].astype(value.dtype.working, copy=False) if widens else known[key]

        return list(map(local, self._arguments))

    def result(self, part: Tensor, labels: Labels, whole: TensorType | None, dtype: Any) -> Tensor:
        """A scalar is summed at once, so that it can be read, and a half before it is rounded."""
        layout = self.layout(labels)
        if self.sums(labels) and (not part.ndim or dtype.is_half):
            return redistributed(sharded(part, layout), layout.summed()).astype(dtype, copy=False)
        return sharded(part, layout, whole)


def by_labels(
    op: Operator, arguments: Sequence[Any], labels: Sequence[Labels], *results: Labels, is_linear: bool = False
) -> Any:
    wholes: Sequence[Any] = result_types(op, arguments) if op.shape else [None] * len(results)
    plan, first = Plan(arguments, labels, is_linear), next(tensors_among(arguments))
    dtype = wholes[0].dtype if op.shape else first.dtype
    widens = dtype.is_half and any(map(plan.sums, results))
    parts = below(SHARDED, op, plan.local_arguments(widens))

    def result(part: Tensor | None, labels: Labels, whole: TensorType | None) -> Tensor | None:
        if part is None:
            return None
        rounded = dtype if widens else part.dtype
        return plan.result(part if plan.sums(labels) else part.astype(rounded, copy=False), labels, whole, rounded)

    return tuple(map(result, parts, results, wholes)) if len(results) > 1 else result(parts, results[0], wholes[0])

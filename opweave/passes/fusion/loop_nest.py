"""The loop nest of one kernel, and the indexes at which each value is needed in it.

A kernel loops over the shape of its results. Each value is computed at the indexes that its users ask for, in the
outermost loop where those are known, and a reduction opens loops of its own there. Fusion follows these indexes to
count what a merge would recompute. Lowering follows the same ones to write the loops.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.ir import SSAValue

from opweave.ir.core import Op, type_of
from opweave.ir.prims import GatherOp, ReduceOp, ViewOp
from opweave.opset.types import indexing
from opweave.opset.types.expr import Shape, Size, estimate, minimum, product, substitute, symbol, symbols_of
from opweave.opset.types.indexing import Index

# Up to this many elements are written out side by side rather than looped over.
UNROLL_LIMIT = 4
# A row of an expensive value that several loops need is kept on the stack if it is this small.
_KEPT_ROW_BYTES = 32768
_KEPT_ROW_LEAST_LENGTH = 16
_KEPT_ROW_LEAST_COST = 8


@dataclass(eq=False)
class Scope:
    """The body of one loop, or of the kernel."""

    parent: Scope | None = None
    variable: str = ""
    extent: Size = 1
    # Loops in one scope run in order of level: reductions by their depth in the graph, then the parallel loop.
    level: float = math.inf
    typical_extent: float = 1

    def __post_init__(self) -> None:
        self.depth: int = self.parent.depth + 1 if self.parent else 0
        self.trips: float = self.typical_extent * (self.parent.trips if self.parent else 1)
        self.is_parallel = self.level == math.inf
        self.parallel_trips: float = self.parent.parallel_trips if self.parent and not self.is_parallel else self.trips


def squeezed(shape: Shape) -> Shape:
    return tuple(extent for extent in shape if extent != 1)


def folded_count(reduction: ReduceOp) -> Size:
    shape = type_of(reduction.operands[0]).shape
    return product((reduction.block if axis == reduction.axes[0] else 0) or shape[axis] for axis in reduction.axes)


def is_unrolled(count: Size) -> bool:
    return isinstance(count, int) and count <= UNROLL_LIMIT


def is_looped(op: Op) -> bool:
    """Whether `op` is a reduction that is too long to unroll."""
    return isinstance(op, ReduceOp) and (op.block > 0 or not is_unrolled(folded_count(op)))


def is_tiled(op: object) -> bool:
    """Whether `op` is a product, whose kernel will be rebuilt around it."""
    return isinstance(op, ReduceOp) and op.role in ("product", "attention")


def indexed_operands(op: Op) -> Sequence[SSAValue]:
    """Those that `Nest.operand_indexes` speaks of. A gather's source is read wherever the data says."""
    return op.operands[1:] if isinstance(op, GatherOp) else op.operands


def reduction_levels(ops: Iterable[Op]) -> dict[SSAValue, int]:
    """How many looped reductions lie in a row before each value. Those of one level cannot depend on each other."""
    levels: dict[SSAValue, int] = {}
    for op in ops:
        for result in op.results:
            levels[result] = max((levels.get(operand, 0) for operand in op.operands), default=0) + is_looped(op)
    return levels


class Nest:
    def __init__(self, shape: Shape, levels: Mapping[SSAValue, int], unroll: bool = True) -> None:
        self.domain = squeezed(shape)
        self.levels = levels
        self.root = Scope()
        self.scopes: dict[str, Scope] = {}
        self._folds: dict[tuple[Any, ...], list[Scope]] = {}

        looped = len(self.domain)
        while unroll and looped and is_unrolled(product(self.domain[looped - 1 :])):
            looped -= 1
        self.spine = self._open(self.root, self.domain[:looped], "i", math.inf, map(estimate, self.domain))
        self.is_unrolled = looped < len(self.domain)
        self._axes: list[list[Size]] = [[symbol(scope.variable)] for scope in self.spine]
        self._axes += [list(range(estimate(extent))) for extent in self.domain[looped:]]

    def _open(self, parent: Scope, extents: Shape, prefix: str, level: float, typical: Iterable[float]) -> list[Scope]:
        loops = []
        for extent, typical_extent in zip(extents, typical):
            variable = f"{prefix}{len(self.scopes)}"
            self.scopes[variable] = parent = Scope(parent, variable, extent, level, typical_extent)
            loops.append(parent)
        return loops

    def store_indexes(self, shape: Shape) -> list[Index] | None:
        """The indexes that cover a result of this shape exactly once, if the nest has such."""
        rank = len(squeezed(shape))
        if squeezed(shape) != self.domain[:rank]:
            return None
        points = map(iter, itertools.product(*self._axes[:rank]))
        return [tuple(0 if extent == 1 else next(point) for extent in shape) for point in points]

    def scope_of(self, index: Iterable[Size]) -> Scope:
        scopes = (self.scopes[name] for name in symbols_of(*index) if name in self.scopes)
        return max(scopes, key=lambda scope: scope.depth, default=self.root)

    def evaluations(self, indexes: Iterable[Index]) -> int:
        return round(sum(self.scope_of(index).trips for index in indexes))

    def fold_loops(self, reduction: ReduceOp, index: Index) -> list[Scope]:
        """The loops of one element of a reduction. Independent reductions of the same extents share theirs."""
        shape = type_of(reduction.operands[0]).shape
        extents = [shape[axis] for axis in reduction.axes]
        typical: list[float] = list(map(estimate, extents))
        if block := reduction.block:
            # The blocks cover the axis once, whatever their number is taken to be.
            typical[0] /= estimate(reduction.type.shape[reduction.axes[0]])
            whole = isinstance(extents[0], int) and extents[0] % block == 0
            extents[0] = block if whole else minimum(block, extents[0] - block * index[reduction.axes[0]])
        key = (self.scope_of(index), tuple(extents), self.levels[reduction.result])
        if key not in self._folds:
            self._folds[key] = self._open(key[0], key[1], "r", key[2], typical)
        return self._folds[key]

    def operand_indexes(self, op: Op, index: Index) -> list[Index]:
        """Where `op` reads its operands to give its element at `index`."""
        if isinstance(op, ViewOp):
            return [indexing.apply(op.index, index)]
        if not isinstance(op, ReduceOp):
            return [index]
        choices: list[Iterable[Size]] = [[component] for component in index]
        if is_looped(op):
            for axis, loop in zip(op.axes, self.fold_loops(op, index)):
                choices[axis] = [index[axis] * op.block + symbol(loop.variable)]
        else:
            for axis in op.axes:
                choices[axis] = range(estimate(type_of(op.operands[0]).shape[axis]))
        return list(itertools.product(*choices))

    def kept_row(self, op: Op, indexes: Collection[Index], cost: float) -> Index | None:
        """If sibling loops all need the same row of `op`, the index in the first, which keeps it for the others."""
        if len(indexes) < 2 or cost < _KEPT_ROW_LEAST_COST:
            return None
        first, *later = sorted(indexes, key=lambda index: self.scope_of(index).level)
        keeper = self.scope_of(first)
        length = keeper.extent
        if (
            not isinstance(length, int)
            or not _KEPT_ROW_LEAST_LENGTH <= length <= _KEPT_ROW_BYTES // op.type.dtype.itemsize
        ):
            return None
        for index in later:
            scope = self.scope_of(index)
            renamed = tuple(substitute(component, {scope.variable: symbol(keeper.variable)}) for component in index)
            if (scope.parent, scope.extent, renamed) != (keeper.parent, length, first) or scope.level == keeper.level:
                return None
        return first

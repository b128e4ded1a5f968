"""Nested loops that can be counted through as one, so that threads share them whatever their extents are."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.ir import Block

from opweave.ir.core import Op, YieldOp, ops_of, walk
from opweave.ir.gpu import GridOp
from opweave.ir.loops import Access, FoldOp, ForOp, KernelOp, LetOp, Loop, ParallelOp, ScratchOp
from opweave.opset.types.expr import Size, ceil_div, exact_div, floor_div, product, symbol, symbols_of


@dataclass(frozen=True)
class Chain:
    """Each of `loops` lies in the one before it. `top`, if given, is the block around the first, and is part of it."""

    loops: Sequence[Loop]
    top: Block | None = None

    @classmethod
    def starting_at(cls, loop: Loop) -> Chain:
        loops = [loop]
        while len(inner := loops_in(loops[-1].body)) == 1 and _continues(loops, inner[0]):
            loops += inner
        return cls(loops)

    @property
    def count(self) -> Size:
        return product(loop.stop for loop in self.loops)

    @property
    def blocks(self) -> list[Block]:
        return ([self.top] if self.top else []) + [loop.body for loop in self.loops]

    def contents(self) -> Iterator[tuple[Op, Sequence[Loop]]]:
        """What one iteration runs, each op with those of the loops that it lies outside."""
        for number, block in enumerate(self.blocks, self.top is None):
            for op in ops_of(block):
                if op not in self.loops and not isinstance(op, YieldOp):
                    yield op, self.loops[number:]

    def ops(self) -> list[Op]:
        return [inner for op, _ in self.contents() for inner in walk(op)]

    def accesses(self) -> list[Access]:
        return [op for op in self.ops() if isinstance(op, Access)]

    def indexes(self, run: Size, length: int = 1, place: Size = 0) -> dict[str, Size]:
        """The loops' variables in iteration number `length*run + place`."""
        names, extents = [loop.variable for loop in self.loops], [loop.stop for loop in self.loops]
        if not names or (runs_per_row := exact_div(extents[-1], length)) is None:
            return dict(zip(names, unflattened(length * run + place, extents)))
        # No run straddles two rows, so its lanes share their divisions.
        *outer, inner = unflattened(run, [*extents[:-1], runs_per_row])
        return dict(zip(names, [*outer, length * inner + place]))


def unflattened(flat: Size, extents: Sequence[Size]) -> list[Size]:
    indexes = []
    for extent in extents[:0:-1]:
        quotient = floor_div(flat, extent)
        indexes.append(flat - extent * quotient)
        flat = quotient
    return [flat, *reversed(indexes)]


def loops_in(block: Block) -> list[Loop]:
    return [op for op in ops_of(block) if isinstance(op, Loop)]


def _continues(outer: Sequence[Loop], inner: Loop) -> bool:
    last = outer[-1]
    if type(inner) is not type(last) or isinstance(inner, ForOp) or not _is_rectangular(outer, inner):
        return False
    is_passed_on = list(last.yielded) == list(inner.results) and all(it.has_one_use() for it in inner.results)
    return is_passed_on and last.values.get("kinds") == inner.values.get("kinds")


def _is_rectangular(outer: Sequence[Loop], inner: Loop) -> bool:
    return symbols_of(inner.stop).isdisjoint(loop.variable for loop in outer)


def spine(kernel: KernelOp) -> Chain:
    """The kernel's parallel loops, for as long as what stands beside each may be repeated in its iterations."""
    loops: list[Loop] = []
    block = kernel.body
    while len(inner := [loop for loop in loops_in(block) if not isinstance(loop, FoldOp)]) == 1:
        beside = [op for each in ops_of(block) if each is not inner[0] for op in walk(each)]
        if not isinstance(inner[0], ParallelOp) or not _is_rectangular(loops, inner[0]) or uses_scratch(beside):
            break
        loops += inner
        block = inner[0].body
    return Chain(loops, kernel.body)


def uses_scratch(ops: Sequence[Op]) -> bool:
    return any(isinstance(op, Access) and isinstance(op.buffer.owner, ScratchOp) for op in ops)


def is_mapped(kernel: KernelOp) -> bool:
    return any(isinstance(op, GridOp) for op in kernel.body.ops)


def count_from_zero(kernel: KernelOp) -> None:
    """Make every loop `range(stop)`, and write out what `loop.let` names. Only plugins write anything else."""
    for op in walk(kernel):
        if isinstance(op, LetOp) and op.parent:
            beside = ops_of(op.parent)
            for later in beside[beside.index(op) :]:
                later.substitute({op.variable: op.value})
            op.detach()
        elif isinstance(op, Loop) and (op.start, op.step) != (0, 1):
            for inner in ops_of(op.body):
                inner.substitute({op.variable: op.start + op.step * symbol(op.variable)})
            op.start, op.stop, op.step = 0, ceil_div(op.extent, op.step), 1

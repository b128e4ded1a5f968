"""Deals out the iterations of one loop to the members of a team."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from opweave.ir import gpu
from opweave.ir.loops import LANE
from opweave.opset.types.expr import Size, ceil_div, exact_div, floor_div, minimum, symbol
from opweave.passes.cuda.chains import Chain
from opweave.passes.cuda.copier import Copier
from opweave.passes.cuda.layouts import SMALLEST_SYMBOLIC_TEAM, Layout


@dataclass
class Spread:
    """The team takes `steps` steps over the whole runs. Fewer iterations than make a run may be left over."""

    copier: Copier
    chain: Chain
    layout: Layout
    member: Size
    size: Size
    # Whether a thread's runs follow each other, as a scan needs. Otherwise they lie a whole team apart.
    is_blocked: bool = False

    def __post_init__(self) -> None:
        self.count = self.copier.size(self.chain.count)
        self.runs = floor_div(self.count, self.layout.length)
        self.steps = ceil_div(self.runs, self.size * self.layout.runs)
        self.left_over = self.count - self.layout.length * self.runs

    @contextmanager
    def step(self, number: Size, is_only: bool = False) -> Iterator[tuple[Size, ...]]:
        """Sets the copier to one step. Gives the guards of the lanes that have an iteration of their own."""
        copier, (length, runs) = self.copier, self.layout
        nth = copier.named("nth", floor_div(symbol(LANE), length)) if runs > 1 else 0
        place = copier.named("place", symbol(LANE) - length * nth) if length > 1 else 0
        own, stride = self._own(nth), self.size * runs
        is_ragged = self.runs != stride if is_only else exact_div(self.runs, stride) is None
        if isinstance(self.runs, int) or not is_ragged or runs == 1:
            run, guards = copier.clamped("run", number * stride + own, self.runs, is_ragged)
        else:
            # Any lane may be past the end. Clamped, each would need an address of its own, in 64 bits.
            left = copier.named("left", minimum(stride, self.runs - number * stride), gpu.CountOp)
            own = copier.named("own", own)
            run = number * stride + own
            guards = (left - own,)
            copier.overshooting = {str(own): guards}
        with self._at(self.chain.indexes(run, length, place), guards, self.layout.lanes):
            yield guards
        copier.overshooting = {}

    def _own(self, nth: Size) -> Size:
        """Which of a step's runs is this thread's `nth`."""
        if self.is_blocked:
            return self.member * self.layout.runs + nth
        if isinstance(self.size, int):
            return self.member + self.size * nth
        # In groups of the smallest team, so that a thread's addresses differ by constants.
        group = self.copier.named("group", floor_div(self.member, SMALLEST_SYMBOLIC_TEAM))
        return self.member + SMALLEST_SYMBOLIC_TEAM * (group * (self.layout.runs - 1) + nth)

    @contextmanager
    def rest(self) -> Iterator[tuple[Size, ...]]:
        """The same for the iterations that are left over."""
        most = self.layout.length - 1
        lanes = -(-most // self.size) if isinstance(self.size, int) else most
        own = self.member + (self.size * symbol(LANE) if lanes > 1 else 0)
        iteration, guards = self.copier.clamped("rest", self.count - self.left_over + own, self.count, True)
        with self._at(self.chain.indexes(iteration), guards, lanes):
            yield guards

    @contextmanager
    def _at(self, indexes: dict[str, Size], guards: tuple[Size, ...], lanes: int) -> Iterator[None]:
        with self.copier.given({name: self.copier.size(index) for name, index in indexes.items()}, guards, lanes):
            yield

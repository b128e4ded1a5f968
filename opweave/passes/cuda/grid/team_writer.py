"""Writes the part of a kernel that one team runs: scalars alike in every member, and loops shared among them."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Block, SSAValue

from opweave.ir import gpu
from opweave.ir.core import Op, YieldOp, ops_of
from opweave.ir.loops import FoldOp, ForOp, Loop, ParallelOp
from opweave.ir.prims import PRIMS, ElementwiseOp
from opweave.opset.types.expr import (
    Size,
    ceil_div,
    estimate,
    exact_div,
    floor_div,
    minimum,
    symbol,
    symbols_of,
    upper_bound,
)
from opweave.passes.cuda import layouts
from opweave.passes.cuda.chains import Chain, loops_in, uses_scratch
from opweave.passes.cuda.copier import Copier
from opweave.passes.cuda.grid.spread import Spread
from opweave.passes.cuda.grid.teams import Team, is_shared, must_keep_order, reduction_work, scan_step, shared_loops
from opweave.passes.cuda.layouts import Layout

_LEAST_PIECE = 8192


class TeamWriter:
    def __init__(self, copier: Copier, items: Chain, team: Team, reassociate: bool) -> None:
        self.copier = copier
        self.builder = copier.builder
        self.items = items
        self.team = team
        self.reassociate = reassociate
        self.size = copier.named("team", team.size)
        self.member: Size = 0
        # A parallel loop that is far longer than the reductions before it is cut into pieces, each for a team.
        self.cut: Op | None = None
        self.piece: Size = 0
        self.steps_per_piece = 0

    def write(self, is_chosen: Size) -> None:
        copier, team, thread = self.copier, self.team, symbol(gpu.THREAD)
        pieces = self._cut_into_pieces()
        count, per_block = self.items.count * pieces, copier.named("teams", floor_div(team.threads, self.size))
        with copier.grid(copier.named("chosen", is_chosen) * ceil_div(count, per_block), team.threads) as block:
            slot: Size
            if per_block == 1:
                slot, self.member = 0, thread
            elif self.size == 1:
                slot, self.member = thread, 0
            elif team.stride == 1:
                slot = copier.named("slot", floor_div(thread, self.size))
                self.member = copier.named("member", thread - self.size * slot)
            else:
                self.member = copier.named("member", floor_div(thread, team.stride))
                slot = thread - team.stride * self.member
            item, guards = copier.clamped("item", block * per_block + slot, count, exact_div(count, per_block) is None)
            self.piece = copier.named("piece", item - pieces * floor_div(item, pieces))
            with copier.given(self.items.indexes(floor_div(item, pieces)), guards):
                copier.iteration(self.items, copier.copy if uses_scratch(self.items.ops()) else self._copy)

    def _cut_into_pieces(self) -> Size:
        loops = [op for op, _ in self.items.contents() if isinstance(op, Loop)]
        others = [loop for loop in loops if not isinstance(loop, FoldOp)]
        if len(others) != 1 or not isinstance(others[0], ParallelOp) or uses_scratch(self.items.ops()):
            return 1
        if not is_shared(others[0]):
            return 1
        chain, least = Chain.starting_at(others[0]), max(_LEAST_PIECE, 4 * reduction_work(self.items))
        each = sum(estimate(loop.stop) for loop in loops_in(chain.loops[-1].body)) or 1
        is_a_row = any(it.count == chain.count for it in shared_loops([op for op in loops if op is not others[0]]))
        is_short = isinstance(chain.count, int) and chain.count * each <= 2 * least
        spread, is_unrolled = self._spread(chain)
        varies = not symbols_of(chain.count).isdisjoint(loop.variable for loop in self.items.loops)
        if is_a_row or is_short or is_unrolled or varies:
            return 1
        size = self.size if isinstance(self.size, int) else self.team.threads
        self.cut, self.steps_per_piece = others[0], -(-least // (each * size * spread.layout.lanes))
        return ceil_div(ceil_div(chain.count, self.size * spread.layout.lanes), self.steps_per_piece)

    def _spread(self, chain: Chain) -> tuple[Spread, bool]:
        """Also whether it takes a single step, and so needs no loop."""
        team, count = self.team, self.copier.size(chain.count)
        layout, longest = layouts.streaming(chain, team.length), upper_bound(count)
        is_unrolled = count == team.fitting
        if is_unrolled:
            layout = Layout(team.length, team.held_runs)
        elif longest and isinstance(self.size, int) and (count == longest or exact_div(count, team.length) is not None):
            runs = -(-(longest // team.length) // self.size)
            is_unrolled = runs <= max(layout.runs, min(team.held_runs, layouts.most_lanes(chain) // team.length))
            layout = Layout(team.length, runs) if is_unrolled else layout
        return Spread(self.copier, chain, layout, self.member, self.size), is_unrolled

    def _copy(self, op: Op) -> None:
        self.builder.location = op.location
        if isinstance(op, Loop) and not is_shared(op):
            self._together(op)
        elif isinstance(op, ParallelOp):
            with self.copier.repeating(op, 0 if op is self.cut else self.piece):
                self._parallel(op)
        elif isinstance(op, FoldOp):
            with self.copier.repeating(op, self.piece):
                self._fold(op)
        elif isinstance(op, ForOp) and (step := scan_step(op)):
            self._scan(op, step)
        else:
            with self.copier.repeating(op, self.member + self.piece):
                self.copier.copy(op)

    def _steps(
        self, kind: type[Loop], stop: Size, like: Loop, carried: Sequence[SSAValue] = (), **more: object
    ) -> Loop:
        body, variable = Block(arg_types=[value.type for value in carried]), self.copier.fresh("step")
        return self.builder.add(kind, carried, like.result_types, body, variable=variable, stop=stop, **more)

    def _parallel(self, op: ParallelOp) -> None:
        copier, chain = self.copier, Chain.starting_at(op)
        spread, is_unrolled = self._spread(chain)
        if is_unrolled:
            with spread.step(0, is_only=True):
                copier.iteration(chain)
        else:
            first = self.piece * self.steps_per_piece
            steps = minimum(self.steps_per_piece, spread.steps - first) if op is self.cut else spread.steps
            loop = self._steps(ParallelOp, steps, op)
            with copier.inside(loop), spread.step(first + symbol(loop.variable)):
                copier.iteration(chain)
        if spread.left_over != 0:
            with copier.given({}, [1 - self.piece]), spread.rest():
                copier.iteration(chain)

    def _fold(self, op: FoldOp) -> None:
        copier, chain = self.copier, Chain.starting_at(op)
        spread, is_unrolled = self._spread(chain)

        def folded_lanes(guards: tuple[Size, ...]) -> Sequence[SSAValue]:
            copier.iteration(chain)
            terms, when = map(copier.vector, chain.loops[-1].yielded), {"when": guards} if guards else {}
            return [
                self.builder.add(gpu.FoldLanesOp, [term], [result_type], kind=kind, **when).result
                for term, result_type, kind in zip(terms, op.result_types, op.kinds)
            ]

        if is_unrolled:
            with spread.step(0, is_only=True) as guards:
                totals = folded_lanes(guards)
        else:
            loop = self._steps(FoldOp, spread.steps, op, kinds=op.kinds)
            if (longest := upper_bound(spread.count)) and isinstance(self.size, int) and longest != spread.count:
                loop.most_steps = -(-longest // (self.size * spread.layout.lanes))  # type: ignore[attr-defined]
            with copier.inside(loop), spread.step(symbol(loop.variable)) as guards:
                self.builder.add(YieldOp, folded_lanes(guards))
            totals = loop.results
        if spread.left_over != 0:
            with spread.rest() as guards:
                pairs = zip(op.kinds, totals, folded_lanes(guards))
                totals = [self.builder.add(PRIMS[kind], pair, [pair[0].type]).result for kind, *pair in pairs]
        if self.size != 1:
            team = {"size": self.size} | ({"stride": self.team.stride} if self.team.stride > 1 else {})
            totals = self.builder.add(gpu.ReduceOp, totals, op.result_types, kinds=op.kinds, **team).results
        copier.values.update(zip(op.results, totals))

    def _scan(self, op: ForOp, step: ElementwiseOp) -> None:
        copier, chain = self.copier, Chain([op])
        length = self.team.length if exact_div(op.stop, self.team.length) is not None else 1
        spread = Spread(copier, chain, layouts.streaming(chain, length), self.member, self.size, is_blocked=True)
        loop = self._steps(ForOp, spread.steps, op, [copier.value(op.operands[0])])
        in_order = must_keep_order(step.primitive, step.type.dtype, self.reassociate)
        how = {"kind": step.primitive, "size": self.size, "in_order": in_order}
        # Lanes past the end spoil only the total after the last step, which nothing uses.
        with copier.inside(loop), spread.step(symbol(loop.variable)):
            for inner in ops_of(op.body)[:-1]:
                if inner is step:
                    operands = [copier.vector(step.operands[1]), *loop.body.args]
                    scan = self.builder.add(gpu.ScanOp, operands, [value.type for value in operands], **how)
                    copier.values[step.result] = scan.result
                else:
                    copier.copy(inner)
            self.builder.add(YieldOp, scan.results[1:])

    def _together(self, op: Loop) -> None:
        copier, carried = self.copier, list(map(self.copier.value, op.operands))
        body = Block(arg_types=op.body.arg_types)
        loop = self.builder.add(type(op), carried, op.result_types, body, **op.values | {"stop": copier.size(op.stop)})
        if self.size != 1 and isinstance(op, ForOp):
            body.add_op(gpu.BarrierOp.make((), (), None, op.location))
        copier.copy_body(op, loop, self._copy, copier.value)
        copier.values.update(zip(op.results, loop.results))

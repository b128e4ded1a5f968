"""Rewrites one loop so that each step does several iterations, one in each lane of a vector."""

from __future__ import annotations

from typing import Any, TypeAlias

from xdsl.ir import Block, SSAValue

from opweave.ir.builder import LoopBuilder, after_definition
from opweave.ir.core import Op, YieldOp, element, ops_of, replace, type_of
from opweave.ir.loops import LANE, Access, FoldOp, IndexOp, Loop, RarelyOp, ShuffleOp, SplatOp, StoreOp
from opweave.opset import prims
from opweave.opset.builder import Value, elementwise
from opweave.opset.instruction_set import identity_of
from opweave.opset.types import dtypes
from opweave.opset.types.expr import Size, floor_div, substitute, symbol, symbols_of, upper_bound

Splats: TypeAlias = dict[tuple[SSAValue, int], SSAValue]


def widen(loop: Loop, main_lanes: int | None, tail_lanes: int, splats: Splats) -> None:
    """Without `main_lanes`, the masked tail does the whole loop."""
    builder = LoopBuilder(loop)
    boundary, longest = loop.start, upper_bound(loop.extent)
    pieces = []
    if main_lanes and (longest is None or longest >= main_lanes):
        boundary += floor_div(loop.extent, main_lanes) * main_lanes
        most = longest and longest // main_lanes
        pieces.append(_Widener(loop, main_lanes, None, splats).copy(builder, loop.start, boundary, most))
    if boundary != loop.stop:
        left = loop.stop - boundary
        active = None if isinstance(left, int) and left % tail_lanes == 0 else loop.stop - symbol(loop.variable)
        if active is not None and isinstance(left, int) and left < tail_lanes:
            active = left
        tail = _Widener(loop, tail_lanes, active, splats)
        pieces.append(tail.copy(builder, boundary, loop.stop, main_lanes and main_lanes // tail_lanes))

    totals = []
    for number, kind in enumerate(loop.kinds if isinstance(loop, FoldOp) else ()):
        total, *rest = (_halved(builder, kind, builder.value(piece.results[number]), tail_lanes) for piece in pieces)
        totals.append(_halved(builder, kind, elementwise(kind, total, *rest) if rest else total, 1).handle)
    replace(loop, *totals)


def split_off(loop: Loop, lanes: int, splats: Splats) -> Loop:
    """Widen as much of a parallel loop as fills whole vectors, and give the loop over the rest."""
    if (boundary := loop.start + floor_div(loop.extent, lanes) * lanes) != loop.start:
        _Widener(loop, lanes, None, splats).copy(LoopBuilder(loop), loop.start, boundary, None)
    loop.start = boundary
    return loop


def _halved(builder: LoopBuilder, kind: str, vector: Value, lanes: int) -> Value:
    """Fold the upper half of the lanes into the lower, until `lanes` are left."""
    while (width := type_of(vector.handle).lanes) > lanes:
        half = element(vector.dtype, width // 2)
        lower, upper = (
            builder.add(ShuffleOp, [vector.handle], [half], lanes=tuple(range(start, start + width // 2))).result
            for start in (0, width // 2)
        )
        vector = elementwise(kind, builder.value(lower), builder.value(upper))
    return vector


class _Widener:
    """Copies a loop. What depends on the loop's variable becomes a vector, and the rest stays scalar."""

    def __init__(self, loop: Loop, lanes: int, active: Size | None, splats: Splats) -> None:
        self.loop = loop
        self.lanes = lanes
        self.active = active
        self.splats = splats
        self.per_lane = {loop.variable: symbol(loop.variable) + symbol(LANE)}
        self.copies: dict[SSAValue, SSAValue] = {}

    def copy(self, builder: LoopBuilder, start: Size, stop: Size, most_steps: int | None) -> Op:
        body = self._body(self.loop)
        properties = self.loop.values | {"start": start, "stop": stop, "step": self.lanes}
        if isinstance(self.loop, FoldOp):
            if most_steps and not isinstance(stop - start, int):
                properties["most_steps"] = most_steps
            if self.active is not None:
                self._mask_terms(body, self.loop.kinds, self.active)
        return builder.add(type(self.loop), (), self._widened_results(self.loop), body, **properties)

    def _mask_terms(self, body: Block, kinds: tuple[str, ...], active: Size) -> None:
        end = body.last_op
        assert end is not None
        builder = LoopBuilder(end)
        builder.location = self.loop.location
        past_end = builder.add(IndexOp, (), [element(dtypes.int64, self.lanes)], value=symbol(LANE) - active)
        is_active = builder.value(past_end.result) < 0
        terms = map(builder.value, end.operands)
        end.operands = [prims.where(is_active, x, identity_of(kind, x.dtype)).handle for kind, x in zip(kinds, terms)]

    def _widened_results(self, op: Op) -> list[Any]:
        return [element(type_of(result).dtype, self.lanes) for result in op.results]

    def _body(self, op: Op) -> Block:
        body = Block(arg_types=[element(type_of(carried).dtype, self.lanes) for carried in op.body.args])
        self.copies.update(zip(op.body.args, body.args))
        for inner in ops_of(op.body):
            body.add_op(copy := self._op(inner, body))
            self.copies.update(zip(inner.results, copy.results))
        return body

    def _vector(self, value: SSAValue, block: Block) -> SSAValue:
        if type_of(value).lanes > 1:
            return value
        if (value, self.lanes) not in self.splats:
            is_last = not isinstance(value.owner, Block) and value.owner.next_op is None
            builder = LoopBuilder(value.owner.parent or block if is_last else after_definition(value))  # type: ignore[arg-type]
            splat = builder.add(SplatOp, [value], [element(type_of(value).dtype, self.lanes)])
            self.splats[value, self.lanes] = splat.result
        return self.splats[value, self.lanes]

    def _op(self, op: Op, block: Block) -> Op:
        operands = [self.copies.get(operand, operand) for operand in op.operands]
        properties = op.values
        varies = isinstance(op, Loop | RarelyOp | YieldOp | StoreOp) or any(type_of(x).lanes > 1 for x in operands)
        if isinstance(op, Access | IndexOp):
            name = "position" if isinstance(op, Access) else "value"
            varies = varies or self.loop.variable in symbols_of(properties[name])
            properties[name] = substitute(properties[name], self.per_lane)
            if varies and isinstance(op, Access) and self.active is not None:
                properties["active"] = self.active
        if varies:
            # A buffer stays as it is, and so does an offset that the lanes share, which keeps them side by side.
            kept = 1 + bool(op.offset) if isinstance(op, Access) else 0
            widened = len(operands) - kept
            operands[:widened] = [x if type_of(x).is_tensor else self._vector(x, block) for x in operands[:widened]]
        types = self._widened_results(op) if varies else op.result_types
        return op.make(operands, types, self._body(op) if op.has_body else None, op.location, **properties)

"""Gives each fold its accumulators.

A long sum of floats is added up in short runs, and the runs with a compensated sum. Its error then does not grow with
its length, at almost no cost.

    %1 = loop.fold r in range(8) (kinds = ["max"]) : f32 { ... ow.yield %2 }
becomes
    %1 = loop.for r in range(8) carry %3: f32 = %lowest : f32 { ... %4 = prims.max %3, %2 : f32  ow.yield %4 }
"""

import math
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue
from xdsl.passes import ModulePass

from opweave.ir.builder import LoopBuilder
from opweave.ir.core import YieldOp, erase, ops_of, replace, walk
from opweave.ir.loops import FoldOp, ForOp, kernels
from opweave.ir.prims import PRIMS
from opweave.opset import prims
from opweave.opset.builder import Value, elementwise
from opweave.opset.instruction_set import identity_of
from opweave.opset.types.expr import Size, evaluate, minimum, symbol, upper_bound
from opweave.passes.cpu.costs import op_cost

_MOST_UNROLLED_COST = 64


@dataclass(frozen=True)
class LowerFolds(ModulePass):
    name = "lower-folds"
    run: int = 32
    unroll: int = 0  # a cheap fold of up to so many steps needs no loop

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in kernels(op):
            for fold in reversed(walk(kernel)):
                if isinstance(fold, FoldOp):
                    replace(fold, *(total.handle for total in self._accumulate(fold, LoopBuilder(fold))))
            for inner in walk(kernel):
                if isinstance(inner, PRIMS["mul"]) and inner.result.first_use is None:
                    erase(inner)

    def _accumulate(self, fold: FoldOp, builder: LoopBuilder) -> list[Value]:
        results = list(map(builder.value, fold.results))
        identities = [result.like(identity_of(kind, result.dtype)) for kind, result in zip(fold.kinds, results)]
        sums = [n for n, result in enumerate(results) if fold.kinds[n] == "add" and result.dtype.is_float]
        steps = fold.most_steps or (upper_bound(fold.extent) or math.inf) / fold.step
        if isinstance(fold.extent, int) and 0 < steps <= self.unroll and steps * _cost(fold) <= _MOST_UNROLLED_COST:
            return _unrolled(builder, fold, identities)
        if not sums or steps <= self.run:
            return _in_order(builder, fold, identities, fold.start, fold.stop)

        initial = [value.handle for value in identities + [identities[n] for n in sums]]
        body = Block(arg_types=[value.type for value in initial])
        variable, length = f"{fold.variable}_run", self.run * fold.step
        bounds = {"start": fold.start, "stop": fold.stop, "step": length}
        runs = builder.add(ForOp, initial, body.arg_types, body, variable=variable, **bounds)
        with builder.inside(body):
            start = symbol(variable)
            parts = _in_order(builder, fold, identities, start, minimum(start + length, fold.stop))
            before = list(map(builder.value, body.args))
            after = [elementwise(kind, *pair) for kind, pair in zip(fold.kinds, zip(before, parts))]
            after += [
                lost + _rounding_error(before[n], parts[n], after[n]) for n, lost in zip(sums, before[len(parts) :])
            ]
            builder.add(YieldOp, [value.handle for value in after])

        totals = list(map(builder.value, runs.results))
        for n, lost in zip(sums, totals[len(results) :]):
            # Once a sum overflows, its error is NaN and means nothing.
            totals[n] = totals[n] + prims.where(lost == lost, lost, 0)
        return totals[: len(results)]


def _cost(fold: FoldOp) -> float:
    return sum(math.inf if op.regions else max(1, op_cost(op)) for op in fold.body.ops)


def _added(builder: LoopBuilder, kind: str, total: Value, term: SSAValue) -> Value:
    """A product that only a sum needs goes into it unrounded, as in a matrix product."""
    op = term.owner
    if kind == "add" and total.dtype.is_float and isinstance(op, PRIMS["mul"]) and term.has_one_use():
        return prims.fma(*map(builder.value, op.operands), total)
    return elementwise(kind, total, builder.value(term))


def _unrolled(builder: LoopBuilder, fold: FoldOp, totals: list[Value]) -> list[Value]:
    for step in range(evaluate(fold.extent, {}))[:: fold.step]:
        copies: dict[SSAValue, SSAValue] = {}
        for op in ops_of(fold.body):
            copy = builder.insert(op.clone(copies))
            copy.location = op.location
            copy.substitute({fold.variable: fold.start + step})
        totals = [_added(builder, *each) for each in zip(fold.kinds, totals, copy.operands)]
        erase(copy)
    return totals


def _in_order(builder: LoopBuilder, fold: FoldOp, initial: list[Value], start: Size, stop: Size) -> list[Value]:
    """A plain loop that takes over the fold's body."""
    body = fold.regions[0].detach_block(0)
    end = body.last_op
    assert end is not None
    inside = LoopBuilder(end)
    inside.location = fold.location
    end.operands = [
        _added(inside, kind, inside.value(body.insert_arg(term.type, number)), term).handle
        for number, (kind, term) in enumerate(zip(fold.kinds, end.operands))
    ]
    bounds = {"start": start, "stop": stop, "step": fold.step}
    loop = builder.add(ForOp, [x.handle for x in initial], body.arg_types, body, variable=fold.variable, **bounds)
    return list(map(builder.value, loop.results))


def _rounding_error(a: Value, b: Value, total: Value) -> Value:
    """Exactly what `total = a + b` lost (Knuth's two-sum)."""
    b_kept = total - a
    return (a - (total - b_kept)) + (b - b_kept)

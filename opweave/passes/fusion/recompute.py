"""What it costs to compute an element again instead of storing it, in vector additions."""

from __future__ import annotations

import math
from collections.abc import Iterable

from xdsl.ir import SSAValue

from opweave.ir.core import Op
from opweave.ir.prims import ConstantOp, ElementwiseOp, GatherOp, IotaOp, ReduceOp, ViewOp, WrapOp
from opweave.opset.types.expr import estimate
from opweave.passes.fusion.loop_nest import folded_count, is_looped
from opweave.passes.fusion.traffic import elements

LOAD = 6
STORE_AND_RELOAD = 32
_MOST_TRACKED = 32


def own_cost(op: Op) -> int:
    if isinstance(op, ElementwiseOp):
        return op.rule.cost
    return estimate(folded_count(op)) if isinstance(op, ReduceOp) and not is_looped(op) else 1


class Recomputation:
    """For each value, the elementwise work in its backward slice, back to buffers, broadcasts and reductions."""

    def __init__(self, ops: Iterable[Op]) -> None:
        self._work: dict[SSAValue, dict[SSAValue, int] | None] = {}
        for op in ops:
            if isinstance(op, ConstantOp | WrapOp):
                self._work[op.result] = {}
            elif isinstance(op, IotaOp):
                self._work[op.result] = {op.result: 1}
            elif isinstance(op, GatherOp):
                self._work[op.result] = {op.result: STORE_AND_RELOAD + LOAD}
            elif isinstance(op, ViewOp):
                self._work[op.result] = self._through_view(op)
            elif isinstance(op, ElementwiseOp | ReduceOp) and not is_looped(op):
                self._work[op.result] = self._through_arithmetic(op)

    def _upstream(self, value: SSAValue) -> dict[SSAValue, int] | None:
        return self._work.get(value, {value: LOAD})

    def _through_view(self, view: ViewOp) -> dict[SSAValue, int] | None:
        source = view.operands[0]
        if self.is_uniform(source):
            return {}
        if elements(view.result) > elements(source):
            return {view.result: 1}
        cost = self.cost(source)
        return {view.result: int(cost)} if cost < math.inf else None

    def _through_arithmetic(self, op: Op) -> dict[SSAValue, int] | None:
        work: dict[SSAValue, int] = {}
        for operand in op.operands:
            upstream = self._upstream(operand)
            if upstream is None:
                return None
            work |= upstream
        if isinstance(op, ReduceOp):
            return {op.result: (sum(work.values()) + 1) * own_cost(op)}
        return None if len(work) > _MOST_TRACKED else work and work | {op.result: own_cost(op)}

    def is_uniform(self, value: SSAValue) -> bool:
        """Whether all its elements are one number, which a kernel computes before its loops."""
        return self._upstream(value) == {}

    def cost(self, value: SSAValue) -> float:
        upstream = self._upstream(value)
        return math.inf if upstream is None else sum(upstream.values())

    def arithmetic(self, value: SSAValue) -> float:
        """The same, less one load: what is saved by reading the value back from cache."""
        return self.cost(value) - LOAD

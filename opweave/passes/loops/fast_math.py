"""Trades exact rounding for speed. It runs only under the `fast_math` setting.

`a * b + c` becomes `fma(a, b, c)`, and dividing by a value from outside the loop becomes multiplying by its reciprocal.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from opweave.ir.builder import LoopBuilder, after_definition
from opweave.ir.core import remove_dead_ops, replace, walk
from opweave.ir.loops import kernels
from opweave.ir.prims import PRIMS, ElementwiseOp
from opweave.opset import prims


@dataclass(frozen=True)
class FastMath(ModulePass):
    name = "fast-math"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in kernels(op):
            for inner in walk(kernel):
                if isinstance(inner, ElementwiseOp) and inner.type.dtype.is_float:
                    if inner.primitive == "div":
                        _multiply_by_reciprocal(inner)
                    elif inner.primitive in ("add", "sub"):
                        _contract(inner)
            remove_dead_ops(kernel.body)


def _multiply_by_reciprocal(division: ElementwiseOp) -> None:
    dividend, divisor = division.operands
    place = after_definition(divisor)
    if place.parent is not division.parent:
        reciprocal = 1 / LoopBuilder(place).value(divisor)
        replace(division, (LoopBuilder(division).value(dividend) * reciprocal).handle)


def _contract(addition: ElementwiseOp) -> None:
    builder = LoopBuilder(addition)
    for side, term in enumerate(addition.operands):
        if isinstance(term.owner, PRIMS["mul"]) and term.has_one_use() and term.owner.parent is addition.parent:
            a, b, c = map(builder.value, (*term.owner.operands, addition.operands[1 - side]))
            if addition.primitive == "sub":
                a, c = (-a, c) if side else (a, -c)
            replace(addition, prims.fma(a, b, c).handle)
            return

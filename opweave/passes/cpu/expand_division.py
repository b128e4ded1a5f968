"""Replaces integer division and remainders, which a CPU does one lane at a time, by exact arithmetic on floats.

The reciprocal is taken as far out of the loops as the divisor is known.

    %3 = prims.div %1, %2 : i32
becomes, in outline,
    %4 = prims.convert %1 : f64
    %5 = prims.mul %4, %reciprocal : f64
    %3 = prims.convert %5 : i32
"""

from dataclasses import dataclass
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from opweave.ir.builder import LoopBuilder, after_definition
from opweave.ir.core import replace, walk
from opweave.ir.loops import kernels
from opweave.ir.prims import ConstantOp, ElementwiseOp
from opweave.opset import prims
from opweave.opset.builder import Value
from opweave.opset.rules.math import division


@dataclass(frozen=True)
class ExpandDivision(ModulePass):
    name = "expand-division"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in kernels(op):
            # A floor division asks for both the quotient and the remainder.
            quotients: dict[Any, tuple[division.Divisor, Value]] = {}
            for inner in walk(kernel):
                if isinstance(inner, ElementwiseOp) and inner.primitive in ("div", "rem"):
                    _expand(inner, quotients)


def _expand(op: ElementwiseOp, quotients: dict[Any, tuple[division.Divisor, Value]]) -> None:
    builder, is_remainder = LoopBuilder(op), op.primitive == "rem"
    x, y = map(builder.value, op.operands)
    if x.dtype.is_float and is_remainder:
        replace(op, division.remainder(x, y, prims.rem).handle)
    # LLVM has a better way with a constant.
    elif not x.dtype.is_float and not isinstance(y.handle.owner, ConstantOp):
        if (key := (op.parent, *op.operands)) not in quotients:
            divisor = division.Divisor(LoopBuilder(after_definition(y.handle)).value(y.handle))
            quotients[key] = divisor, divisor.quotient(x)
        divisor, quotient = quotients[key]
        replace(op, (divisor.remainder(x, builder.value(quotient.handle)) if is_remainder else quotient).handle)

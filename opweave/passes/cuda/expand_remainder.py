"""Replaces the remainder of floats by exact steps of long division. PTX has no such instruction, and LLVM's rounds."""

import math
from dataclasses import dataclass
from functools import partial

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block
from xdsl.passes import ModulePass

from opweave.ir.builder import LoopBuilder
from opweave.ir.core import YieldOp, replace, walk
from opweave.ir.loops import ForOp, kernels
from opweave.ir.prims import PRIMS
from opweave.opset.builder import Value
from opweave.opset.prims import maximum, where
from opweave.opset.rules.math.division import division_step, remainder
from opweave.opset.rules.math.floats import bits_of, format_of


@dataclass(frozen=True)
class ExpandRemainder(ModulePass):
    name = "expand-remainder"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in kernels(op):
            for inner in walk(kernel):
                if isinstance(inner, PRIMS["rem"]) and inner.type.dtype.is_float:
                    builder = LoopBuilder(inner)
                    x, y = map(builder.value, inner.operands)
                    replace(inner, remainder(x, y, partial(_in_steps, builder)).handle)


def _in_steps(builder: LoopBuilder, x: Value, y: Value) -> Value:
    """Divide by `y` times a power of two that keeps the quotient short, again and again."""
    form = format_of(x)
    fraction, gain = (1 << form.fraction_bits) - 1, form.fraction_bits - 3
    normal = where(y < 1, y * 2.0**form.fraction_bits, y)
    significand = ((bits_of(normal) & fraction) | form.bits_of_power(0)).bitcast(x.dtype)

    body = Block(arg_types=[x.handle.type])
    loop = builder.add(ForOp, [x.handle], body.arg_types, body, variable="digits", stop=2 * form.bias // gain + 3)
    with builder.inside(body):
        rest = builder.value(body.args[0])
        divisor = maximum(y, significand * (bits_of(rest) & form.infinity).bitcast(x.dtype) * 2.0**-gain)
        builder.add(YieldOp, [division_step(rest, divisor, rest / divisor).handle])
    return where((y > 0) & (x < math.inf), builder.value(loop.result), math.nan)

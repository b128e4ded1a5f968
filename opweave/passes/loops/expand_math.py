"""Replaces exp, log, sin and the other functions, and conversions of halves, by the instructions that compute them.

It runs on scalars, before any target has its say, so that every target computes them the same way.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from opweave.ir.builder import LoopBuilder
from opweave.ir.core import replace, type_of, walk
from opweave.ir.loops import KernelOp, kernels
from opweave.ir.prims import ElementwiseOp
from opweave.opset.builder import Value
from opweave.opset.rules.math import EXPANSIONS, halves
from opweave.opset.types.dtypes import DType, bfloat16, float16, float32
from opweave.opset.types.expr import Shape


@dataclass(frozen=True)
class ExpandMath(ModulePass):
    name = "expand-math"
    keep_halves: bool = False  # the target converts between float32 and the halves by itself
    keep_float16: bool = False  # the same for float16 alone

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        kept = (float16, bfloat16) if self.keep_halves else (float16,) * self.keep_float16
        for kernel in kernels(op):
            constants: dict[Any, SSAValue] = {}
            for call in walk(kernel):
                if isinstance(call, ElementwiseOp) and (expand := _expansion(call, kept)):
                    builder = _SharedConstants(call, kernel, constants)
                    replace(call, expand(*map(builder.value, call.operands)).handle)


def _expansion(call: ElementwiseOp, kept: tuple[DType, ...]) -> Callable[..., Value] | None:
    ends = (call.type.dtype, type_of(call.operands[0]).dtype)
    if call.primitive == "convert" and any(dtype.is_half for dtype in ends):
        is_instruction = float32 in ends and any(dtype in kept for dtype in ends)
        return None if is_instruction else partial(halves.convert, dtype=call.type.dtype)
    return EXPANSIONS.get(call.primitive)


class _SharedConstants(LoopBuilder):
    """Makes each constant once, at the top of the kernel."""

    def __init__(self, place: Operation, kernel: KernelOp, constants: dict[Any, SSAValue]) -> None:
        super().__init__(place)
        self.kernel = kernel
        self.constants = constants

    def constant(self, value: float, dtype: DType, shape: Shape = ()) -> Value:
        key = (repr(value), dtype, shape)
        if key not in self.constants:
            assert self.kernel.body.first_op is not None
            top = LoopBuilder(self.kernel.body.first_op)
            top.location = self.location
            self.constants[key] = top.constant(value, dtype, shape).handle
        return self.value(self.constants[key])

"""Packs the factors of an int8 matrix product four steps to a word, for the CPU's dot-product instruction.

The result is a product of int32 that is a quarter as deep, which is tiled like any other. x86 has only `usdot`, whose
first factor is unsigned. So 128 is added to that one, and 128 times the sums of the other are taken off afterwards.

    %4 = prims.mul %2, %3 : i32[64,256,32]    // both widened from i8
    %5 = prims.reduce %4 (kind = "add", axes = [1]) : i32[64,1,32]
becomes
    %8 = prims.sdot %6, %7 : i32[64,64,32]
    %9 = prims.reduce %8 (kind = "add", axes = [1]) : i32[64,1,32]
"""

from __future__ import annotations

import functools
import operator
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from opweave.ir.builder import IRBuilder
from opweave.ir.core import functions, ops_of, remove_dead_ops, replace, type_of
from opweave.ir.prims import ReduceOp, ViewOp
from opweave.opset import prims
from opweave.opset.builder import Value, elementwise
from opweave.opset.instruction_set import BYTE_DOTS
from opweave.opset.rules.shape_rules import check_choice
from opweave.opset.types import dtypes, indexing
from opweave.opset.types.expr import Shape, ceil_div, estimate, product, substitute, symbols_of
from opweave.opset.types.indexing import Index

# Packing a factor pays only if each of its elements is then used this often.
_LEAST_USES = _LEAST_STEPS = 16
_HIGH_BITS = dtypes.int32.cast(0x80808080)


@dataclass(frozen=True)
class PackBytes(ModulePass):
    name = "pack-bytes"
    dot: str = "sdot"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        check_choice("dot", self.dot, tuple(BYTE_DOTS))
        for function in functions(op):
            reductions = [it for it in ops_of(function.body) if isinstance(it, ReduceOp)]
            found = [(it, factors) for it in reductions if (factors := _byte_factors(it))]
            for reduction, factors in found:
                replace(reduction, self._packed(reduction, factors).handle)
            if found:
                remove_dead_ops(function.body)

    def _packed(self, reduction: ReduceOp, factors: list[_Factor]) -> Value:
        builder, [axis] = IRBuilder(reduction), reduction.axes
        small, large = sorted(factors, key=lambda it: estimate(product(it.shape)))
        first, second = (it.words(builder, axis) for it in (large, small))
        if self.dot == "usdot":
            first = first ^ _HIGH_BITS
        shape = tuple(first.shape[at] if at == axis else extent for at, extent in enumerate(reduction.type.shape))
        sums = prims.reduce("add", elementwise(self.dot, *(prims.broadcast(x, shape) for x in (first, second))), [axis])
        if self.dot == "sdot":
            return sums
        surplus = prims.reduce("add", elementwise(self.dot, _HIGH_BITS, second), [axis])
        return sums - prims.broadcast(surplus, sums.shape)


class _Factor(NamedTuple):
    source: SSAValue  # of int8
    at: Index
    shape: Shape  # the product's, with 1 along the axes that this factor is the same along

    def words(self, builder: IRBuilder, axis: int) -> Value:
        source, steps = builder.value(self.source), self.shape[axis]
        shape = (*self.shape[:axis], ceil_div(steps, 4), *self.shape[axis + 1 :])

        def byte(number: int) -> Value:
            step = 4 * indexing.dim(axis) + number
            index = tuple(substitute(component, {f"d{axis}": step}) for component in self.at)
            if 4 * shape[axis] == steps:
                return prims.view(source, shape, index)
            # Unlike a view, a gather may reach past the end.
            read = prims.gather(source, builder.constant(0, dtypes.int64, shape), indexing.flatten(index, source.shape))
            return prims.where(prims.iota(builder, shape, step - steps) < 0, read, 0)

        return functools.reduce(operator.or_, ((byte(n).to(dtypes.int32) & 255) << 8 * n for n in range(4)))


def _byte_factors(op: ReduceOp) -> list[_Factor] | None:
    if (op.kind, op.type.dtype, len(op.axes), op.block) != ("add", dtypes.int32, 1, 0):
        return None
    term, [axis] = op.operands[0], op.axes
    shape = type_of(term).shape
    if getattr(term.owner, "primitive", None) != "mul" or estimate(shape[axis]) < _LEAST_STEPS:
        return None
    factors = [factor for value in term.owner.operands if (factor := _widened(value))]  # type: ignore[union-attr]
    are_reused = all(
        it.shape[axis] != 1 and estimate(product(shape)) >= _LEAST_USES * estimate(product(it.shape)) for it in factors
    )
    return factors if len(factors) == 2 and are_reused else None


def _widened(value: SSAValue) -> _Factor | None:
    """The int8 that `value` is a view or a conversion of."""
    shape = type_of(value).shape
    index = indexing.identity(shape)
    while True:
        if isinstance(op := value.owner, ViewOp) and not op.padded:
            value, index = op.operands[0], indexing.apply(op.index, index)
        elif type_of(value).dtype is dtypes.int8:
            own = symbols_of(*index)
            return _Factor(value, index, tuple(n if f"d{axis}" in own else 1 for axis, n in enumerate(shape)))
        elif getattr(op, "primitive", None) == "convert" and type_of(value).dtype is dtypes.int32:
            value = op.operands[0]  # type: ignore[union-attr]
        else:
            return None

"""Stores the factors of a convolution of halves with their channels last, so that tiles of them are copied 16 bytes at
a time. Gathered element by element, its windows would keep the tensor cores waiting.

    %2 = prims.reduce (%x[n, c, h + i, w + j] * %w[o, c, i, j]) (axes = [c, i, j], role = "product")
becomes
    %3 = prims.update %empty, (%x as [n, h, w, c])
    %4 = prims.update %empty, (%w as [o, i, j, c])
    %2 = prims.reduce (%3[n, h + i, w + j, c] * %4[o, i, j, c]) (axes = [i, j, c], role = "product")

Any summed axis that is a multiple of 8 can serve as the channels, as the batch does for the gradient of the weights.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from opweave.ir.builder import IRBuilder
from opweave.ir.core import functions, ops_of, remove_dead_ops, replace, type_of
from opweave.ir.prims import PRIMS, ReduceOp, ViewOp
from opweave.opset import prims
from opweave.opset.builder import Value
from opweave.opset.types import indexing
from opweave.opset.types.dtypes import float32
from opweave.opset.types.expr import Shape, Size, coefficient, estimate, exact_div, is_linear, product
from opweave.passes.fusion.find_products import factors_of, private_axes, widens_a_half

_RUN = 8
# A copy pays if each of its elements meets this many of the other factor.
_LEAST_USES = 32


@dataclass(frozen=True)
class LayOutFactors(ModulePass):
    name = "lay-out-factors"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            products = [it for it in ops_of(function.body) if isinstance(it, ReduceOp) and it.role == "product"]
            if [reduction for reduction in products if _lay_out(reduction)]:
                remove_dead_ops(function.body)


class _Factor(NamedTuple):
    """It is `source[at]`, widened."""

    source: SSAValue
    at: indexing.Index

    @classmethod
    def of(cls, value: SSAValue) -> _Factor:
        index = indexing.identity(type_of(value).shape)
        while widens_a_half(op := value.owner) or (isinstance(op, ViewOp) and not op.padded):
            index = indexing.apply(op.index, index) if isinstance(op, ViewOp) else index
            value = op.operands[0]  # type: ignore[union-attr]
        return cls(value, index)

    def runs_along(self, axes: Sequence[int], shape: Shape) -> bool:
        """Whether the last of these axes of the product lie in memory as aligned runs."""
        rest, length = indexing.flatten(self.at, type_of(self.source).shape), product(())
        for axis in reversed(axes):
            if coefficient(rest, f"d{axis}") != length:
                break
            rest, length = rest - length * indexing.dim(axis), length * shape[axis]
        return exact_div(length, _RUN) is not None and exact_div(rest, _RUN) is not None

    def axis_for(self, channel: int) -> int | None:
        """The axis of the source that would give aligned runs along this axis of the product, if it were last."""
        moving = [axis for axis, at in enumerate(self.at) if coefficient(at, f"d{channel}") != 0]
        if len(moving) != 1:
            return None
        sizes = self.at[moving[0]] - indexing.dim(channel), type_of(self.source).shape[moving[0]]
        is_aligned = coefficient(sizes[0], f"d{channel}") == 0 and None not in (exact_div(it, _RUN) for it in sizes)
        return moving[0] if is_aligned else None

    def stored_with_last(self, axis: int, builder: IRBuilder) -> _Factor:
        source = builder.value(self.source)
        shape = _moved_last(source.shape, axis)
        moved = prims.view(source, shape, _before_the_move(shape, axis))
        at = indexing.flatten(indexing.identity(shape), shape)
        stored = prims.update(prims.empty(builder, source.dtype, shape), moved, at)
        return _Factor(stored.handle, _moved_last(self.at, axis))


def _moved_last(sizes: Sequence[Size], axis: int) -> tuple[Size, ...]:
    return *sizes[:axis], *sizes[axis + 1 :], sizes[axis]


def _before_the_move(shape: Shape, axis: int) -> indexing.Index:
    *others, last = indexing.identity(shape)
    return *others[:axis], last, *others[axis:]


def _lay_out(reduction: ReduceOp) -> bool:
    term, values = reduction.operands[0], factors_of(reduction)
    factors, shape = list(map(_Factor.of, values)), type_of(term).shape
    dtypes = {type_of(factor.source).dtype for factor in factors}
    is_plain = reduction.kind == "add" and isinstance(term.owner, PRIMS["mul"]) and reduction.type.dtype is float32
    if not (is_plain and len(dtypes) == 1 and dtypes.pop().is_half):
        return False
    if not all(is_linear(at, indexing.dim_names(len(shape))) for factor in factors for at in factor.at):
        return False
    sides = private_axes(reduction, values)
    if min(estimate(product(shape[axis] for axis in side)) for side in sides) < _LEAST_USES:
        return False
    if all(it.runs_along(reduction.axes, shape) or it.runs_along(side, shape) for it, side in zip(factors, sides)):
        return False
    for channel in reduction.axes:
        axes = [factor.axis_for(channel) for factor in factors]
        if exact_div(shape[channel], _RUN) is not None and None not in axes:
            builder = IRBuilder(reduction)
            for number, (factor, side, axis) in enumerate(zip(factors, sides, axes)):
                if axis is not None and not (factor.runs_along([channel], shape) or factor.runs_along(side, shape)):
                    factors[number] = factor.stored_with_last(axis, builder)
            replace(reduction, _summed_last(reduction, factors, channel, builder).handle)
            return True
    return False


def _summed_last(reduction: ReduceOp, factors: Sequence[_Factor], channel: int, builder: IRBuilder) -> Value:
    shape = _moved_last(type_of(reduction.operands[0]).shape, channel)
    back = _before_the_move(shape, channel)
    left, right = (
        prims.view(builder.value(it.source).to(float32), shape, indexing.apply(it.at, back)) for it in factors
    )
    axes = [axis - (axis > channel) for axis in reduction.axes if axis != channel]
    sums = prims.reduce("add", left * right, [*axes, len(shape) - 1])
    sums.handle.owner.role = reduction.role
    return prims.reshape(sums, reduction.type.shape)

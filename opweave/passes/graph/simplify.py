"""Composes views, merges repeated work and drops dead work. No rewrite here changes a bit of any value.

    %1 = prims.view %0 (index = [d1, d0]) : f32[8,4]
    %2 = prims.view %1 (index = [o0, d0]) : f32[4]
becomes
    %2 = prims.view %0 (index = [d0, o0]) : f32[4]
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue
from xdsl.passes import ModulePass

from opweave.ir.builder import IRBuilder
from opweave.ir.core import functions, ops_of, remove_dead_ops, replace, type_of
from opweave.ir.prims import PRIMS, ConstantOp, EmptyOp, IotaOp, PrimOp, UpdateOp, ViewOp
from opweave.opset import prims
from opweave.opset.builder import Value
from opweave.opset.types import indexing
from opweave.opset.types.expr import is_linear, product


@dataclass(frozen=True)
class Simplify(ModulePass):
    name = "simplify"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            for prim in ops_of(function.body):
                rewrite = _REWRITES.get(type(prim))
                simpler = rewrite and rewrite(prim, IRBuilder(prim))
                if simpler is not None:
                    replace(prim, simpler.handle)
            remove_dead_ops(function.body)
            _merge_repeats(function.body)


def _view(view: ViewOp, builder: IRBuilder) -> Value | None:
    source, shape = view.operands[0].owner, view.type.shape
    if view.padded or (isinstance(source, ViewOp) and source.padded):
        return None
    if isinstance(source, ConstantOp):
        return builder.constant(source.value, view.type.dtype, shape)
    if isinstance(source, IotaOp):
        return prims.iota(builder, shape, *indexing.apply([source.value], view.index))
    if not isinstance(source, ViewOp):
        return None
    origin = builder.value(source.operands[0])
    index = indexing.apply(source.index, view.index)
    position = indexing.flatten(index, origin.shape)
    if position == indexing.flatten(indexing.identity(shape), shape) and product(shape) == product(origin.shape):
        return prims.reshape(origin, shape)
    # Kept apart, the inner view can be stored, and the outer one then needs no division.
    return prims.view(origin, shape, index) if is_linear(position, indexing.dim_names(len(shape))) else None


def _update(update: UpdateOp, builder: IRBuilder) -> Value | None:
    """An update of every element needs nothing of its base."""
    base, value = map(builder.value, update.operands)
    if product(base.shape) != product(value.shape):
        return None
    if update.at == indexing.flatten(indexing.identity(value.shape), value.shape):
        return prims.reshape(value, base.shape)
    return prims.update(prims.empty(builder, base.dtype, base.shape), value, update.at)


def _difference(difference: PrimOp, builder: IRBuilder) -> Value | None:
    a, b = (operand.owner for operand in difference.operands)
    if isinstance(a, IotaOp) and isinstance(b, IotaOp):
        return prims.iota(builder, difference.type.shape, a.value - b.value)
    return None


_REWRITES: dict[type, Callable[[Any, IRBuilder], Value | None]] = {
    ViewOp: _view,
    UpdateOp: _update,
    PRIMS["sub"]: _difference,
}


def _merge_repeats(block: Block) -> None:
    seen: dict[tuple[Any, ...], SSAValue] = {}
    for op in ops_of(block):
        # Two updates of one shared `empty` could not both be done in place.
        if isinstance(op, PrimOp) and not isinstance(op, EmptyOp):
            key = (op.name, *op.operands, type_of(op.result), *op.properties.items())
            if (first := seen.setdefault(key, op.result)) is not op.result:
                replace(op, first)

"""Turns a concatenation of a few pieces into a choice between them, which fuses with what reads it.

A concatenation arrives as updates of an empty buffer, and so takes a trip through memory. That is no loss where the
pieces are computed straight into it, but it doubles the traffic of a roll or a padding, whose pieces are only moved.
One that is only reduced, or only copied into another, is not stored either.

    %2 = prims.update %empty, %0 (at = d0) : f32[8]
    %3 = prims.update %2, %1 (at = d0 + 5) : f32[8]
becomes, with %first true where d0 < 5,
    %4 = prims.view %0 (index = [d0], padded = true) : f32[8]
    %5 = prims.view %1 (index = [d0 - 5], padded = true) : f32[8]
    %3 = prims.where %first, %4, %5 : f32[8]
"""

from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from opweave.ir.builder import IRBuilder
from opweave.ir.core import YieldOp, functions, ops_of, remove_dead_ops, replace, type_of
from opweave.ir.prims import EmptyOp, ReduceOp, ScatterOp, UpdateOp, ViewOp
from opweave.opset import prims
from opweave.opset.builder import Value, elementwise
from opweave.opset.types import indexing
from opweave.opset.types.expr import Shape, Size, estimate, is_linear, product, substitute, total
from opweave.passes.fusion.loop_nest import UNROLL_LIMIT
from opweave.passes.fusion.recompute import Recomputation

_MOST_FOLDED = 32


class _Piece(NamedTuple):
    value: SSAValue
    start: Size
    extent: Size


@dataclass(frozen=True)
class InlineConcats(ModulePass):
    name = "inline-concats"
    # Every piece is read for every element.
    max_pieces: int = 4
    # A stack along the last axis would otherwise be written with gaps, once for each piece.
    max_stacked: int = 16

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            ops = ops_of(function.body)
            ends = [update for update in ops if isinstance(update, UpdateOp) and not _is_updated(update.result)]
            if ends:
                recomputation = Recomputation(ops)
                for update in (it for it in ends if it.parent):
                    if not (_fold_pieces(update) or self._inline(update, recomputation)):
                        _write_into_outer(update)
                remove_dead_ops(function.body)

    def _inline(self, last: UpdateOp, recomputation: Recomputation) -> bool:
        shape = last.type.shape
        axis, pieces = _pieces(last, max(self.max_pieces, self.max_stacked))
        is_few = len(pieces) <= self.max_pieces
        is_stack = all(piece.extent == 1 for piece in pieces) and set(shape[axis + 1 :]) <= {1}
        interleaves = is_stack and (is_few or isinstance(shape[axis], int))
        is_result = any(isinstance(use.operation, YieldOp) for use in last.result.uses)
        is_moved = all(it.extent == 1 or _is_at_hand(it.value) or recomputation.is_uniform(it.value) for it in pieces)
        # Rows that are unrolled choose their pieces as they are compiled.
        is_worth_it = not is_result or estimate(product(shape[axis:])) <= UNROLL_LIMIT
        if len(pieces) < 2 or not (interleaves or (is_moved and is_worth_it and is_few)):
            return False
        builder = IRBuilder(last)
        chosen = _spread(builder, pieces[-1], axis, shape, recomputation)
        for piece in reversed(pieces[:-1]):
            is_inside = prims.iota(builder, shape, indexing.dim(axis) - piece.start - piece.extent) < 0
            chosen = prims.where(is_inside, _spread(builder, piece, axis, shape, recomputation), chosen)
        replace(last, chosen.handle)
        return True


def _only_user(value: SSAValue) -> Operation | None:
    return next(iter(value.uses)).operation if value.has_one_use() else None


def _fold_pieces(last: UpdateOp) -> bool:
    """A reduction across the pieces, as in `stack(...).max(0)`, combines them where they are."""
    reduction = _only_user(last.result)
    if not isinstance(reduction, ReduceOp) or reduction.block:
        return False
    axis, pieces = _pieces(last, _MOST_FOLDED)
    if not pieces or axis not in reduction.axes or total(piece.extent for piece in pieces) != last.type.shape[axis]:
        return False
    builder = IRBuilder(reduction)
    terms = [prims.reduce(reduction.kind, builder.value(piece.value), reduction.axes) for piece in pieces]
    replace(reduction, reduce(partial(elementwise, reduction.kind), terms).handle)
    return True


def _write_into_outer(last: UpdateOp) -> None:
    """The pieces of a concatenation that is itself a piece, as in a padding, go straight to their last place."""
    outer = _only_user(last.result)
    if type(outer) is not UpdateOp or not _starts_empty(outer):
        return
    axis, pieces = _pieces(last, _MOST_FOLDED)
    if not pieces or total(piece.extent for piece in pieces) != last.type.shape[axis]:
        return
    builder = IRBuilder(outer)
    whole = builder.value(outer.operands[0])
    for piece in pieces:
        along = indexing.identity(type_of(piece.value).shape)[axis] + piece.start
        whole = prims.update(whole, builder.value(piece.value), substitute(outer.at, {f"d{axis}": along}))
    replace(outer, whole.handle)


def _starts_empty(update: UpdateOp) -> bool:
    """So that no piece can read what another has overwritten."""
    while isinstance(earlier := update.operands[0].owner, UpdateOp) and earlier.result.has_one_use():
        update = earlier
    return isinstance(earlier, EmptyOp)


def _is_updated(value: SSAValue) -> bool:
    return any(isinstance(use.operation, UpdateOp) and use.index == 0 for use in value.uses)


def _is_at_hand(value: SSAValue) -> bool:
    """Whether it is an argument or a view, or needed elsewhere too, so that it would be copied and not computed."""
    return isinstance(value.owner, Block | ViewOp) or value.has_more_than_one_use()


def _pieces(last: UpdateOp, most: int) -> tuple[int, list[_Piece]]:
    """The axis and the pieces, if `last` ends a chain that lays them side by side in an empty buffer."""
    chain = [last]
    while len(chain) <= most and isinstance(earlier := chain[0].operands[0].owner, UpdateOp):
        chain.insert(0, earlier)
    shape = last.type.shape
    shapes = [type_of(update.operands[1]).shape for update in chain]
    axes = {axis for given in shapes for axis, pair in enumerate(zip(given, shape)) if pair[0] != pair[1]}
    if any(isinstance(update, ScatterOp) for update in chain):
        return 0, []
    if len(chain) > most or len(axes) != 1 or not isinstance(chain[0].operands[0].owner, EmptyOp):
        return 0, []
    [axis], pieces = axes, []
    start: Size = 0
    for update, given in zip(chain, shapes):
        index = [component + start * (number == axis) for number, component in enumerate(indexing.identity(given))]
        if len(given) != len(shape) or update.at != indexing.flatten(index, shape):
            return 0, []
        pieces.append(_Piece(update.operands[1], start, given[axis]))
        start += given[axis]
    return axis, pieces


def _spread(builder: IRBuilder, piece: _Piece, axis: int, shape: Shape, recomputation: Recomputation) -> Value:
    """A tensor of the whole shape that has the piece in its place, and anything elsewhere."""
    source, index = piece.value, list(indexing.identity(shape))
    stays_inside = piece.extent == 1 or recomputation.is_uniform(source)
    index[axis] = 0 if stays_inside else index[axis] - piece.start
    if isinstance(view := source.owner, ViewOp) and not view.padded:
        composed = indexing.apply(view.index, index)
        if all(is_linear(component, indexing.dim_names(len(shape))) for component in composed):
            source, index = view.operands[0], list(composed)
    x = builder.value(source)
    if stays_inside:
        return prims.view(x, shape, tuple(index))
    return builder.make("view", (x,), x.dtype, shape, index=tuple(index), padded=True)

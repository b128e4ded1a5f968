"""Folds in two steps where one would leave threads idle or walk memory badly.

A reduction to a few results is cut into blocks, which threads share. A reduction down columns is cut into bands of
rows, which stay in cache while their columns are swept. Block lengths are constants, so the order of the additions
never depends on the number of threads.

    %1 = prims.reduce %0 (kind = "add", axes = [0]) : f32[1]
becomes
    %1 = prims.reduce %0 (kind = "add", axes = [0], block = 16384) : f32[64]
    %2 = prims.reduce %1 (kind = "add", axes = [0]) : f32[1]
"""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from opweave.ir.builder import IRBuilder
from opweave.ir.core import functions, ops_of, replace, type_of
from opweave.ir.prims import ReduceOp
from opweave.opset import prims
from opweave.opset.builder import Value
from opweave.opset.types import indexing
from opweave.opset.types.expr import (
    TYPICAL_SIZE,
    Size,
    ceil_div,
    coefficient,
    estimate,
    exact_div,
    is_estimable,
    product,
)
from opweave.passes.fusion.find_products import factors_of, private_axes
from opweave.passes.fusion.loop_nest import UNROLL_LIMIT, folded_count, squeezed
from opweave.passes.fusion.traffic import Traffic

_ENOUGH_RESULTS = 8
_LEAST_BAND = 32
_MINOR = 64
_FEW_PRODUCTS, _PRODUCT_BLOCK = 1 << 16, 2048
_SHORT_ROW, _PRODUCT_BAND = 4096, 96


@dataclass(frozen=True)
class SplitReductions(ModulePass):
    name = "split-reductions"
    block: int = 16384

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            ops = ops_of(function.body)
            reductions = [prim for prim in ops if isinstance(prim, ReduceOp) and not prim.block]
            if reductions:
                traffic = Traffic(ops)
                sizes = {product(prim.type.shape) for prim in ops if prim.results}
                # What is gathered is read in no order, so bands of it would save nothing.
                terms = [r.operands[0] for r in reductions]
                reads = [(0 if traffic.is_gathered(x) else traffic.position(x), traffic.is_flat(x)) for x in terms]
                for reduction, (position, is_flat) in zip(reductions, reads):
                    if not (reduction.role or _is_minor(reduction, sizes)):
                        self._split(reduction, position, is_flat)
                    elif reduction.role == "product" and (block := self.product_block(reduction, traffic)):
                        _split_product(reduction, block)

    def product_block(self, reduction: ReduceOp, traffic: Traffic) -> int:
        """How many steps of a matrix product to take at a time, or 0 for all of them."""
        steps, shape, factors = folded_count(reduction), reduction.type.shape, factors_of(reduction)
        results = product(shape)
        if not isinstance(results, int) or results > _FEW_PRODUCTS:
            return 0
        for matrix, columns in zip(factors, private_axes(reduction, factors)):
            width = estimate(product(shape[axis] for axis in columns))
            is_streamed = columns and coefficient(traffic.position(matrix), f"d{columns[-1]}") == 1
            # Threads that share the columns of a few short rows would each read a piece of every page.
            if (
                is_streamed
                and results <= UNROLL_LIMIT * width
                and width <= _SHORT_ROW
                and estimate(steps) >= 4 * _PRODUCT_BAND
            ):
                return _PRODUCT_BAND if isinstance(steps, int) and steps * width >= self.block * 16 else 0
        return _PRODUCT_BLOCK if isinstance(steps, int) and steps >= 4 * _PRODUCT_BLOCK else 0

    def band_length(self, count: Size, results: Size, stride: int) -> int:
        """How many of `count` rows, which lie `stride` apart, to fold at a time."""
        return max(_LEAST_BAND, self.block // stride)

    def are_too_few(self, count: Size, results: Size) -> bool:
        """Whether this many folds of `count` elements would leave threads idle."""
        return isinstance(results, int) and results < _ENOUGH_RESULTS

    def _split(self, reduction: ReduceOp, position: Size, is_flat: bool) -> None:
        x, axes = IRBuilder(reduction).value(reduction.operands[0]), reduction.axes
        strides = [_stride(position, axis) for axis in range(len(x.shape))]
        walked = [axis for axis, stride in enumerate(strides) if stride and estimate(x.shape[axis]) > UNROLL_LIMIT]
        down_columns = bool(walked) and min(walked, key=strides.__getitem__) not in axes and strides[axes[0]]
        # A broadcast operand is small and stays in cache, and the bands' results would dwarf it.
        down_columns = down_columns and all(stride or extent == 1 for stride, extent in zip(strides, x.shape))
        # Bands must be the outer loop, so then every axis moves. Otherwise only the innermost fold matters.
        order = _memory_order(range(len(strides)) if down_columns else axes, strides)
        x, strides = _permuted(x, order), [strides[axis] for axis in order]
        axes = tuple(sorted(map(order.index, axes)))

        count, results = product(x.shape[axis] for axis in axes), product(reduction.type.shape)
        if down_columns:
            block = self.band_length(count, results, min(strides[axis] or self.block for axis in axes))
        else:
            block = self.block if self.are_too_few(count, results) else 0
        if block and (not is_estimable(count) or estimate(count) > UNROLL_LIMIT * block):
            if is_flat and results == 1 and not down_columns:
                x, axes = prims.reshape(x, (count,)), (0,)
            x = _fold_blocks(reduction.kind, x, axes, block)
        if x.handle is not reduction.operands[0]:
            x = prims.reduce(reduction.kind, x, axes)
            x = _permuted(x, [order.index(axis) for axis in range(len(order))]) if down_columns else x
            replace(reduction, prims.reshape(x, reduction.type.shape).handle)


def _is_minor(reduction: ReduceOp, sizes: set[Size]) -> bool:
    """Whether it is a small part of the graph's work whatever its symbolic size is, as a check of labels is."""
    own = product(type_of(reduction.operands[0]).shape)
    is_vector = len(squeezed(type_of(reduction.operands[0]).shape)) == 1
    return is_vector and not is_estimable(own) and any(estimate(exact_div(size, own) or 0) >= _MINOR for size in sizes)


def _split_product(reduction: ReduceOp, block: int) -> None:
    terms = IRBuilder(reduction).value(reduction.operands[0])
    sums = _fold_blocks(reduction.kind, terms, reduction.axes, block)
    sums.handle.owner.role = reduction.role
    replace(reduction, prims.reduce(reduction.kind, sums, reduction.axes).handle)


def _stride(position: Size, axis: int) -> int:
    stride = coefficient(position, f"d{axis}")
    return TYPICAL_SIZE if stride is None else abs(estimate(stride))


def _memory_order(axes: Sequence[int], strides: list[int]) -> list[int]:
    """Permutes these axes among themselves, so that the innermost has the smallest stride."""
    order, moving = list(range(len(strides))), [axis for axis in axes if strides[axis]]
    for place, axis in zip(moving, sorted(moving, key=lambda axis: -strides[axis])):
        order[place] = axis
    return order


def _permuted(x: Value, order: list[int]) -> Value:
    index = tuple(indexing.dim(order.index(axis)) for axis in range(len(order)))
    return prims.view(x, tuple(x.shape[axis] for axis in order), index)


def _fold_blocks(kind: str, x: Value, axes: tuple[int, ...], elements: int) -> Value:
    """Fold about `elements` at a time: the innermost axes whole, and the next one in blocks."""
    first, inner = len(axes) - 1, 1
    while first > 0 and inner * estimate(x.shape[axes[first]]) < elements:
        inner *= estimate(x.shape[axes[first]])
        first -= 1
    block = max(1, elements // inner)
    shape = [1 if axis in axes[first:] else extent for axis, extent in enumerate(x.shape)]
    shape[axes[first]] = ceil_div(x.shape[axes[first]], block)
    return x.builder.make("reduce", (x,), x.dtype, tuple(shape), kind=kind, axes=axes[first:], block=block)

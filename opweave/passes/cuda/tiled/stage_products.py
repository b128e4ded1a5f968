"""Gives each block a tile of a matrix product or a convolution, whose factors pass through shared memory.

    loop.parallel i { loop.parallel j { %1 = loop.fold k (role = "product") { ... } (what follows it) } }
becomes
    gpu.grid block {
      (start to fetch the factors' first tiles)
      loop.for k_tile carry (this thread's sums) {
        gpu.barrier
        (start to fetch a later pair of tiles)
        (multiply this pair of tiles, with prims.fma or gpu.mma)
      }
      (the sums go through shared memory to what follows the product, so that its accesses coalesce)
    }

A product with a vector, or of very small matrices, is left to `map-to-grid`, for which it is a plain reduction.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from opweave.ir import gpu
from opweave.ir.core import type_of, walk
from opweave.ir.loops import KernelOp, Loop, kernels
from opweave.opset.builder import Value, elementwise
from opweave.opset.instruction_set import identity_of
from opweave.opset.types.dtypes import float32
from opweave.opset.types.expr import Size, ceil_div, estimate, minimum, symbols_of
from opweave.passes.cuda.chains import is_mapped, unflattened
from opweave.passes.cuda.layouts import power_of_two_above
from opweave.passes.cuda.tiled.alignment import versions
from opweave.passes.cuda.tiled.multipliers import Multiplier, Scalars, Sums, TensorCores, half_sources
from opweave.passes.cuda.tiled.shared_tiles import Pair, Source, Stager, Tile, split
from opweave.passes.fusion.products import ProductKernel, extent_of, product_in

# About one for each multiprocessor of a large card.
ENOUGH_TILES = 128
LARGE_SIDE, SMALL_SIDE = 128, 64
_LEAST_RESULTS = 256
_TENSOR_CORE_THREADS = 128
# Blocks that run together cover this many rows of tiles, so that they share both factors in the second-level cache.
_ROWS_TOGETHER = 8


@dataclass(frozen=True)
class StageProducts(ModulePass):
    name = "stage-products"
    tf32: bool = False  # float32 factors may be rounded to 11 bits, for the tensor cores

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in kernels(op):
            found = None if is_mapped(kernel) else product_in(kernel)
            if found and is_worth_tiles(*(estimate(extent_of(it.dims)) for it in found.product.factors)):
                _ProductWriter(kernel, found, self.tf32).write()


def is_worth_tiles(rows: int, columns: int) -> bool:
    return min(rows, columns) > 1 and rows * columns >= _LEAST_RESULTS


class _ProductWriter:
    def __init__(self, kernel: KernelOp, found: ProductKernel, tf32: bool) -> None:
        self.kernel, self.found, self.product = kernel, found, found.product
        self.dtype = type_of(self.product.result).dtype
        # The columns are the side with the innermost of the old loops, along which the results are stored.
        order = [op.variable for op in walk(found.nest) if isinstance(op, Loop)]
        self.factors = sorted(self.product.factors, key=lambda factor: order.index(factor.dims[-1].variable))
        values = [factor.value for factor in self.factors]
        halves = half_sources(values) if self.product.multiplies else None
        self.values = halves or values
        self.on_tensor_cores = bool(halves) or (tf32 and self.product.multiplies and self.dtype is float32)

    def _sources(self, symbols: Mapping[str, Size]) -> list[Source]:
        pairs = zip(self.values, self.factors)
        return [Source.of(value, (factor.dims, self.product.inner), symbols) for value, factor in pairs]

    def write(self) -> None:
        if self.on_tensor_cores:
            stager = Stager(self.kernel, _TENSOR_CORE_THREADS)
            for is_chosen in versions(stager, self._sources):
                self._on_tensor_cores(stager, is_chosen)
        else:
            stager = self._in_scalars()
        stager.finish()

    def _shape(self, least: int, most: Sequence[int], least_area: int) -> tuple[int, int]:
        """As large as the product fills, unless that leaves too few tiles."""
        counts = [estimate(extent_of(factor.dims)) for factor in self.factors]
        sides = [min(max(power_of_two_above(count), least), limit) for count, limit in zip(counts, most)]
        batch = estimate(extent_of(self.found.batch))
        # A symbolic size may well be larger than its estimate.
        is_known = not symbols_of(*(extent_of(factor.dims) for factor in self.factors))
        while is_known and max(sides) > SMALL_SIDE:
            if batch * -(-counts[0] // sides[0]) * -(-counts[1] // sides[1]) >= ENOUGH_TILES:
                break
            sides[sides.index(max(sides))] //= 2
        while sides[0] * sides[1] < least_area:
            sides[sides.index(min(sides))] *= 2
        return sides[0], sides[1]

    def _in_scalars(self) -> Stager:
        is_light = self.dtype.itemsize <= 4 and self.product.multiplies
        height, width = shape = self._shape(8, [LARGE_SIDE if is_light else SMALL_SIDE] * 2, _LEAST_RESULTS)
        each = max(height * width // 256, 16 if height * width >= 1024 else 8)
        stager = Stager(self.kernel, height * width // each)
        across = width // (8 if each == 64 else 4)
        self._grid(stager, 1, lambda: Scalars(stager, self.dtype, shape, across), shape, 8 if each >= 32 else 16, 2)
        return stager

    def _on_tensor_cores(self, stager: Stager, is_chosen: Size) -> None:
        sources = self._sources(stager.symbols)
        factors = sources[0].dtype
        # A factor that waits in registers, or needs many addresses, leaves room for fewer sums.
        is_wide = [it.is_plain and it.length * factors.itemsize == 16 for it in sources]
        height, width = shape = self._shape(16, [LARGE_SIDE if it else SMALL_SIDE for it in is_wide], 1024)
        across = 4 if height == 16 else 1 if width == 16 else 2
        stages = 4 if any(it.is_plain for it in sources) else 2
        depth = 64 // factors.itemsize
        self._grid(stager, is_chosen, lambda: TensorCores(stager, factors, shape, across), shape, depth, stages)

    def _grid(
        self,
        stager: Stager,
        is_chosen: Size,
        make_multiplier: Callable[[], Multiplier],
        shape: tuple[int, int],
        depth: int,
        stages: int,
    ) -> None:
        found, sides = self.found, (self.factors[0].dims, self.factors[1].dims)
        down, across = (ceil_div(stager.count(dims), side) for dims, side in zip(sides, shape))
        with stager.version(is_chosen, stager.count(found.batch) * down * across) as block:
            *batch, number = unflattened(block, [*(stager.size(dim.extent) for dim in found.batch), down * across])
            at = {dim.variable: stager.named("batch", index) for dim, index in zip(found.batch, batch)}
            row, column = _rasterised(stager, stager.named("tile", number), down, across)
            corner, multiplier = (row * shape[0], column * shape[1]), make_multiplier()
            with stager.given(at):
                sums = self._accumulate(multiplier, corner, depth, stages)
                stager.finish_tile(found.stores, self.product.result, multiplier.results(sums), sides, corner)
            stager.barrier()

    def _accumulate(self, multiplier: Multiplier, corner: Pair, depth: int, stages: int) -> Sums:
        """While one pair of tiles is multiplied, those of the other stages are on their way."""
        stager = multiplier.stager
        sources, k_extent = self._sources(stager.symbols), stager.count(self.product.inner)
        k_tiles = ceil_div(k_extent, depth)
        ahead = min(stages - 1, k_tiles) if isinstance(k_tiles, int) else stages - 1
        tiles = [multiplier.tile_for(it, (side, depth), ahead + 1) for it, side in zip(sources, multiplier.shape)]

        def in_stage(k_tile: Size) -> list[Tile]:
            return [tile.stage(stager.named("stage", split(k_tile, ahead + 1)[1])) for tile in tiles]

        def fetch(k_tile: Size) -> list[Callable[[], None]]:
            moves = zip(sources, in_stage(k_tile), corner)
            rest = [
                stager.fetch(source, tile, (first, k_tile * depth), may_overrun=True) for source, tile, first in moves
            ]
            stager.commit()
            return rest

        def multiply_tile(k_tile: Size, sums: Sums) -> Sums:
            stager.wait(ahead - 1)
            stager.barrier()
            rest = fetch(k_tile + ahead) if k_tiles != 1 else []
            sums = self._multiply(multiplier, in_stage(k_tile), sums, depth, k_extent - k_tile * depth)
            for finish in rest:
                finish()
            return sums

        def fill(k_tile: Size, _: Sums) -> Sums:
            for finish in fetch(k_tile):
                finish()
            return []

        stager.loop("early", ahead, [], fill)
        nothing = multiplier.filled(identity_of(self.product.kind, self.dtype), self.dtype)
        sums = stager.loop("k_tile", k_tiles, nothing, multiply_tile)
        stager.wait(0)
        return sums

    def _multiply(self, multiplier: Multiplier, tiles: list[Tile], sums: Sums, depth: int, left_over: Size) -> Sums:
        if self.product.multiplies:
            return multiplier.multiply(tiles[0], tiles[1], sums, depth)
        assert isinstance(multiplier, Scalars)
        stager = multiplier.stager

        def fold(row: Value, column: Value, total: Value) -> Value:
            with stager.given({}, lanes=multiplier.lanes):
                term = stager.computed(self.product.term, dict(zip(self.values, (row, column))))
            return elementwise(self.product.kind, total, term)

        # Zeros past the end would not leave just any fold as it is.
        k_extent = minimum(depth, left_over)
        return stager.loop("step", k_extent, sums, lambda n, sums: multiplier.step(tiles[0], tiles[1], sums, n, fold))


def _rasterised(stager: Stager, number: Size, down: Size, across: Size) -> Pair:
    """The row and the column of a tile. They are counted down the columns of a band of rows, band by band."""
    if isinstance(down, int) and down <= _ROWS_TOGETHER:
        column, row = split(number, down)
    else:
        band, within = (stager.named("band", it) for it in split(number, _ROWS_TOGETHER * across))
        height = stager.named("height", minimum(_ROWS_TOGETHER, down - _ROWS_TOGETHER * band), gpu.CountOp)
        column, row = split(within, height)
        row += _ROWS_TOGETHER * band
    return stager.named("row", row), stager.named("column", column)

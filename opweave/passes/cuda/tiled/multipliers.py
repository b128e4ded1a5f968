"""The ways for a block to multiply tiles in shared memory: in scalar registers, or on tensor cores.

Both factors are tiles whose second side is the one that is summed. Either way a thread keeps its sums as a vector for
each of its rows, and `across` neighbouring threads have the same rows.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TypeAlias

from xdsl.ir import SSAValue

from opweave.ir import gpu, gpu_tiles
from opweave.ir.core import type_of
from opweave.ir.loops import LANE, StoreOp
from opweave.ir.prims import ElementwiseOp
from opweave.opset import prims
from opweave.opset.builder import Value
from opweave.opset.types.dtypes import DType, float32, float64, int32
from opweave.opset.types.expr import Size, floor_div, symbol
from opweave.passes.cuda.layouts import WIDEST_ACCESS
from opweave.passes.cuda.tiled.shared_tiles import Pair, Source, Stager, Tile, split
from opweave.passes.fusion.products import Dims

Sums: TypeAlias = list[Value]
Step: TypeAlias = Callable[[Value, Value, Value], Value]

_PADDING = 8
_THREAD, _LANE = symbol(gpu.THREAD), symbol(LANE)


def half_sources(values: Sequence[SSAValue]) -> list[SSAValue] | None:
    """The halves that these float32s are widened from, if all are, and from one dtype."""
    ops = [value.owner for value in values if type_of(value).dtype is float32]
    halves = [op.operands[0] for op in ops if isinstance(op, ElementwiseOp) and op.primitive == "convert"]
    kinds = {type_of(half).dtype for half in halves}
    return halves if len(halves) == len(values) and len(kinds) == 1 and kinds.pop().is_half else None


def multiply_add(left: Value, right: Value, total: Value) -> Value:
    return prims.fma(left, right, total) if total.dtype.is_float else left * right + total


class Multiplier(ABC):
    """`rows` are this thread's rows of the block's tile, and `column` is the column of each of its `lanes`."""

    stager: Stager
    shape: tuple[int, int]
    rows: list[Size]
    column: Size
    lanes: int
    across: int
    # How many calls of `multiply` may still be reading their tiles after `settled`.
    lag = 0

    @abstractmethod
    def tile_for(self, source: Source, shape: tuple[int, int], stages: int = 1) -> Tile:
        """Room for a factor, laid out to be read without bank conflicts."""

    @abstractmethod
    def multiply(self, left: Tile, right: Tile, sums: Sums, depth: int) -> Sums: ...

    def await_tiles(self, pending: int) -> None:
        """Returns when every thread's part of the tiles is there, but for the latest `pending` groups of copies."""
        self.stager.wait(pending)
        self.stager.barrier()

    def settled(self, sums: Sums, pending: int = 0) -> Sums:
        """`multiply` may only have started. After this, all but the latest `pending` calls are done."""
        return sums

    def filled(self, number: float, dtype: DType) -> Sums:
        return [self.stager.builder.constant(number, dtype, (self.lanes,))] * len(self.rows)

    def write(self, sums: Sums, tile: Tile) -> None:
        for row, values in zip(self.rows, sums):
            self.stager.write(values, tile, row, self.column)

    def finish(
        self, sums: Sums, stores: Sequence[StoreOp], result: SSAValue, sides: tuple[Dims, Dims], corner: Pair
    ) -> None:
        """Runs what follows `result` in the old loops. The sums take the place of all tiles, in parts if need be."""
        stager, (height, width), dtype = self.stager, self.shape, sums[0].dtype
        parts = 1 if height * (width + _PADDING) * dtype.itemsize <= stager.most_shared_bytes else 2
        stager.shared_bytes = 0
        tile = stager.tile(dtype, (height // parts, width), 1, _PADDING)

        def finish_part(part: Size, _: Sums) -> Sums:
            top = part * tile.shape[0]
            stager.barrier()
            for row, values in zip(self.rows, sums):
                is_inside = (row - top + 1, top + tile.shape[0] - row) if parts > 1 else ()
                stager.write(values, tile, row - top, self.column, is_inside)
            stager.barrier()
            stager.finish_tile(stores, result, tile, sides, (corner[0] + top, corner[1]), height)
            return []

        stager.loop("half", parts, [], finish_part)


class Scalars(Multiplier):
    """Each step is an outer product. A thread's rows and columns come in runs, which it reads with one access each."""

    def __init__(self, stager: Stager, dtype: DType, shape: tuple[int, int], across: int) -> None:
        self.stager, self.shape, self.across = stager, shape, across
        down, self.lanes = stager.threads // across, shape[1] // across
        self.run = min(4, WIDEST_ACCESS // dtype.itemsize)
        own_row, own_column = (stager.named("own", it) for it in split(_THREAD, across))
        self.row = self._spread(_LANE, shape[0] // down, own_row, down)
        self.rows = [self._spread(n, shape[0] // down, own_row, down) for n in range(shape[0] // down)]
        self.column = self._spread(_LANE, self.lanes, own_column, across)

    def _spread(self, number: Size, count: int, own: Size, threads: int) -> Size:
        nth, place = split(number, length := min(self.run, count))
        return length * (nth * threads + own) + place

    def tile_for(self, source: Source, shape: tuple[int, int], stages: int = 1) -> Tile:
        return self.stager.tile(source.dtype, shape, 0, max(4, WIDEST_ACCESS // source.dtype.itemsize), stages)

    def step(self, left: Tile, right: Tile, sums: Sums, number: Size, combine: Step = multiply_add) -> Sums:
        stager = self.stager
        rows = stager.read(left, self.row, number, len(self.rows))
        columns = stager.read(right, self.column, number, self.lanes)
        return [combine(stager.picked([rows], [n] * self.lanes), columns, total) for n, total in enumerate(sums)]

    def multiply(self, left: Tile, right: Tile, sums: Sums, depth: int) -> Sums:
        unrolled = next(count for count in (8, 4, 2, 1) if depth % count == 0)

        def some_steps(number: Size, sums: Sums) -> Sums:
            for step in range(unrolled):
                sums = self.step(left, right, sums, number * unrolled + step)
            return sums

        return self.stager.loop("steps", depth // unrolled, sums, some_steps)


class TensorCores(Multiplier):
    """Each warp has a part of the tile, a multiple of 16 by 16. `warps_across` of them lie side by side."""

    across = 4

    def __init__(self, stager: Stager, factors: DType, shape: tuple[int, int], warps_across: int) -> None:
        self.stager, self.factors, self.shape = stager, factors, shape
        self.depth = 16 if factors.is_half else 8
        height, width = shape[0] * warps_across * gpu.WARP // stager.threads, shape[1] // warps_across
        warp, self.member = (stager.named("own", it) for it in split(_THREAD, gpu.WARP))
        warp_row, warp_column = (stager.named("own", it) for it in split(warp, warps_across))
        self.group, self.place = (stager.named("own", it) for it in split(self.member, 4))
        self.top, self.left = height * warp_row, width * warp_column
        self.rows = [self.top + self.group + first for first in range(0, height, 8)]
        eighth, odd = split(_LANE, 2)
        self.column, self.lanes = self.left + 8 * eighth + 2 * self.place + odd, width // 4

    def tile_for(self, source: Source, shape: tuple[int, int], stages: int = 1) -> Tile:
        padding = 4 if self.factors is float64 or (source.along and self.factors is float32) else 8
        return self.stager.tile(source.dtype, shape, source.along, padding, stages)

    def _fragments(self, tile: Tile, first: Size, step: int, lanes: int, is_left: bool) -> Value:
        """Four lanes cover 16 lines of a factor, in quarters: first down for the left one, else first along."""
        stager, (sixteenth, quarter) = self.stager, split(_LANE, 4)
        if self.factors.is_half:
            quarter, row = (stager.named("own", it) for it in split(self.member, 8))
        later, lower = split(quarter, 2)[:: 1 if is_left else -1]
        line, depth = first + 8 * lower + (16 * sixteenth if lanes > 4 else 0), step + later * (self.depth // 2)
        if not self.factors.is_half:
            return stager.read(tile, line + self.group, depth + self.place, lanes)
        position = tile.position(line + row, depth) if tile.along else tile.position(line, depth + row)
        return stager.op(
            gpu_tiles.LoadMatricesOp, [tile.buffer], int32, lanes, position=position, transposed=not tile.along
        )

    def multiply(self, left: Tile, right: Tile, sums: Sums, depth: int) -> Sums:
        return self._multiply(
            lambda row, step: self._fragments(left, self.top + 8 * row, step, 4, True), right, sums, depth
        )

    def multiply_sums(self, left: Sums, right: Tile, sums: Sums) -> Sums:
        """The same with the sums of another product for the left factor. Its layout is already that of one."""
        depth = 4 * type_of(left[0].handle).lanes
        return self._multiply(lambda row, step: self._packed(left[row : row + 2], [step]), right, sums, depth)

    def _packed(self, rows: Sums, steps: Sequence[int]) -> Value:
        """The fragments of two rows of sums, from each of these columns on."""
        lanes = type_of(rows[0].handle).lanes
        order = [step // 4 + lane for step in steps for lane in (0, 1, lanes, lanes + 1, 2, 3, lanes + 2, lanes + 3)]
        pairs = self.stager.picked(rows, order)
        return self.stager.op(gpu_tiles.PackOp, [pairs.handle], int32, len(order) // 2, halves=self.factors)

    def _multiply(self, left: Callable[[int, int], Value], right: Tile, sums: Sums, depth: int) -> Sums:
        builder, totals = self.stager.builder, [total.handle for total in sums]
        for step in range(0, depth, self.depth):
            columns = self._fragments(right, self.left, step, self.lanes, False).handle
            for row, rows in [(row, left(row, step).handle) for row in range(0, len(totals), 2)]:
                pair = totals[row : row + 2]
                totals[row : row + 2] = builder.add(
                    gpu_tiles.MultiplyOp, [rows, columns, *pair], [it.type for it in pair], factors=self.factors
                ).results
        return list(map(builder.value, totals))


class Warpgroups(TensorCores):
    """Hopper's way: four warps have 64 whole rows of the tile, and multiply while their threads do something else."""

    ROWS = DEPTH = 64

    def __init__(self, stager: Stager, factors: DType, shape: tuple[int, int], lag: int = 0) -> None:
        super().__init__(stager, factors, shape, 1)
        self.lag = lag
        self.first_row = self.ROWS * stager.named("own", floor_div(_THREAD, gpu_tiles.WARPGROUP))

    def tile_for(self, source: Source, shape: tuple[int, int], stages: int = 1) -> Tile:
        return self.stager.tile(source.dtype, shape, source.along, 0, stages)

    def await_tiles(self, pending: int) -> None:
        self.stager.wait(pending)
        self.stager.builder.add(gpu_tiles.CopiesOp, action="publish")
        self.stager.barrier()

    def multiply(self, left: Tile, right: Tile, sums: Sums, depth: int) -> Sums:
        place = {"left": left.position(self.first_row, 0), "left_transposed": not left.along}
        return self._start(left.buffer, right, sums, depth=depth, **place)

    def multiply_sums(self, left: Sums, right: Tile, sums: Sums) -> Sums:
        depth = 4 * type_of(left[0].handle).lanes
        return self._start(self._packed(left, range(0, depth, self.depth)).handle, right, sums, depth=depth)

    def _start(self, left: SSAValue, right: Tile, sums: Sums, /, **properties: Size) -> Sums:
        builder, totals = self.stager.builder, [total.handle for total in sums]
        properties |= {"right": right.position(0, 0), "right_transposed": not right.along}
        operands, types = [left, right.buffer, *totals], [it.type for it in totals]
        return list(
            map(builder.value, builder.add(gpu_tiles.WarpgroupMultiplyOp, operands, types, **properties).results)
        )

    def settled(self, sums: Sums, pending: int = 0) -> Sums:
        builder, totals = self.stager.builder, [total.handle for total in sums]
        op = builder.add(gpu_tiles.WarpgroupWaitOp, totals, [it.type for it in totals], pending=pending)
        return list(map(builder.value, op.results))

"""The parts that tiled kernels are made of: packing, the register tile, and the way from a tile to the results.

A register tile has a few rows, whose factor is broadcast, and a few vectors of columns. Each part is written as scalar
loops with the old kernel's own code inside, and then widened like any other loop.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

from xdsl.ir import Block, SSAValue

from opweave.ir.core import YieldOp, type_of
from opweave.ir.loops import LANE, ForOp, KernelOp, LoadOp, Loop, ParallelOp, PrefetchOp, StoreOp
from opweave.opset import prims
from opweave.opset.builder import Value
from opweave.opset.types.dtypes import DType
from opweave.opset.types.expr import Size, coefficient, estimate, minimum, product, substitute, symbol
from opweave.passes.cpu.costs import MASK_REGISTERS_FROM
from opweave.passes.cpu.tile_transposes import transposed
from opweave.passes.cpu.widen import Splats, split_off, widen
from opweave.passes.fusion.products import Dims, extent_of, positions_in_slice, widest_load
from opweave.passes.loops.rebuilding import At, Rebuilder, Span, evenly_spaced, whole

_MOST_LANES = 16
# Rows that lie this close together along the inner dimension share their cache lines well enough.
_NEAR_BYTES = 512
_ROWS_AHEAD = 8
_LONG_RUN = 128
K_PER_PREFETCH = 16
_STREAMED_FROM_BYTES = 1 << 20

# A factor's element, for a row or column and an index along K, both counted within the block.
Reader: TypeAlias = Callable[[Size, Size], Value]
# Given the first index of each `K_PER_PREFETCH` along K, prefetches memory that will be needed later.
Prefetcher: TypeAlias = Callable[[Size], None]
Step: TypeAlias = Callable[[Value, Value, Value], Value]


class Registers(NamedTuple):
    lanes: int
    available: int

    @classmethod
    def of(cls, dtype: DType, vector_bits: int, count: int) -> Registers:
        return cls(min(_MOST_LANES, vector_bits // dtype.bits), count)

    def tile(self, rows: Size, columns: Size) -> tuple[int, int]:
        """The rows and columns whose sums fill three quarters of the registers, and divide the matrix best."""
        vectors = min(self.available // 8, 1 << (-(-estimate(columns) // self.lanes) - 1).bit_length())
        most = min(8, 3 * self.available // 4 // vectors)
        if isinstance(rows, int):
            tiles = -(-rows // most)
            most = next(height for height in (1, 2, 3, 4, 6, 8) if height * tiles >= rows)
        return most, vectors * self.lanes


def stride_along(value: SSAValue, dims: Dims, others: Dims) -> int | None:
    """How far apart in memory the value's neighbours are along the last of `dims`, or None if that varies."""
    load = widest_load(value, dims + others)
    stride = coefficient(load.position, dims[-1].variable) if load and dims else 0
    return (
        None
        if stride is None or (load and load.offset)
        else abs(stride)
        if isinstance(stride, int)
        else estimate(stride)
    )


def runs_along(value: SSAValue, dims: Dims, others: Dims) -> bool:
    """Whether the value is read better in vectors along `dims` than along `others`."""
    own, other = (stride_along(value, *pair) for pair in ((dims, others), (others, dims)))
    return own is not None and (other is None or own <= max(2, other))


def is_read_in_place(value: SSAValue, inner: Dims) -> bool:
    """Whether a broadcast factor needs no packing: it is a plain load, whose rows run along the inner dimension."""
    if not isinstance(load := value.owner, LoadOp) or load.padded:
        return False
    stride = coefficient(substitute(load.position, whole(inner).point(symbol(LANE))), LANE)
    return isinstance(stride, int) and abs(stride) * type_of(value).dtype.itemsize <= _NEAR_BYTES


def streamed_load(value: SSAValue, dims: Dims) -> LoadOp | None:
    """The load behind a factor, if it runs along `dims` in one piece through a buffer that outgrows a core's cache."""
    load = widest_load(value, dims)
    if not load or load.offset or evenly_spaced(dims, [load.position]) != dims:
        return None
    buffer = type_of(load.buffer)
    is_large = estimate(product(buffer.shape)) * buffer.dtype.itemsize >= _STREAMED_FROM_BYTES
    return load if is_large and coefficient(load.position, dims[-1].variable) == 1 else None


def multiply_add(row: Value, column: Value, total: Value) -> Value:
    return prims.fma(row, column, total) if total.dtype.is_float else row * column + total


def round_up(count: int, multiple: int) -> int:
    return count + -count % multiple


class Tiles(Rebuilder):
    def __init__(self, kernel: KernelOp, nest: Loop, registers: Registers) -> None:
        super().__init__(kernel, nest)
        self.registers = registers
        self.lanes = registers.lanes
        self.splats: Splats = {}

    @contextmanager
    def in_vectors(self, count: Size, lanes: int, left: int | None = None) -> Iterator[Size]:
        """A loop that takes so many columns at once, and then those `left` in one or two goes, or in registers."""
        with self.inside(ParallelOp, "column", stop=count) as loop:
            yield symbol(loop.variable)
        if left and -(-left // self.lanes) == 3:
            # LLVM is ten times slower on a vector of three registers.
            widen(split_off(loop, lanes, self.splats), 2 * self.lanes, self.lanes, self.splats)
        else:
            widen(loop, lanes, max(self.lanes, 1 << ((left or 1) - 1).bit_length()), self.splats)

    def in_place(self, value: SSAValue, at: At, span: Span, inner: Span) -> Reader:
        return lambda offset, k: self.value(value, at | span.point(offset) | inner.point(k))

    def _copy_out(
        self, value: SSAValue, at: At, outer: Span, run: Span, put: Callable[[Value, Size, Size], None]
    ) -> None:
        positions = positions_in_slice([value])
        with (
            self.points("line", outer, positions) as (line, first),
            self.points("item", run, positions, ParallelOp) as (item, second),
        ):
            put(self.value(value, at | line | item), first, second)
            self._prefetch_ahead(value, outer)

    def rows(self, value: SSAValue, at: At, rows: Span, inner: Span, most: tuple[int, int]) -> Reader:
        """The broadcast factor, from where it is or else from a copy that runs the same way as its source."""
        if is_read_in_place(value, inner.dims):
            return self.in_place(value, at, rows, inner)
        height, depth = most
        is_by_rows = runs_along(value, inner.dims, rows.dims)
        row_pitch, k_pitch = (round_up(depth, self.lanes) + self.lanes, 1) if is_by_rows else (1, height)
        packed = self.scratch(type_of(value).dtype, height * row_pitch if is_by_rows else height * depth)
        if is_by_rows:
            self._copy_out(value, at, rows, inner, lambda x, row, k: self.store(x, packed, row * row_pitch + k))
        else:
            self._copy_out(value, at, inner, rows, lambda x, k, row: self.store(x, packed, row + k * k_pitch))
        return lambda row, k: self.load(packed, row * row_pitch + k * k_pitch)

    def pack_columns(
        self, value: SSAValue, at: At, columns: Span, inner: Span, panels: SSAValue, first: Size = 0
    ) -> None:
        """Fill `panels[panel, k, column]`, so that a register tile reads one run of memory."""
        _, depth, width = map(estimate, type_of(panels).shape)
        dtype, positions = type_of(panels).dtype, positions_in_slice([value])
        run = evenly_spaced(columns.dims, positions)

        def put(point: At, offset: Size, k: Size, column: Size) -> None:
            self.store(self.value(value, at | point).to(dtype), panels, offset * depth + k * width + column)

        if not runs_along(value, columns.dims, inner.dims):
            lines = self.scratch(dtype, self.lanes, pitch := depth + self.lanes)
            with (
                self.pieces("panel", columns, width) as (panel, offset),
                self.pieces("group", panel, self.lanes) as (group, column),
            ):
                self._copy_out(
                    value, at, group, inner, lambda x, line, k: self.store(x.to(dtype), lines, line * pitch + k)
                )
                self.transpose((lines, 0, pitch), (panels, offset * depth + column, width), self.lanes, inner.length)
        elif run == columns.dims or estimate(extent_of(run)) >= _LONG_RUN:
            with (
                self.points("step", inner, positions) as (along, k),
                self.pieces("panel", columns, width) as (panel, offset),
                self.points("column", panel, positions, ParallelOp) as (across, column),
            ):
                put(along | across, offset, k, column)
                self._prefetch_ahead(value, inner)
        else:
            # Short runs, as of an image's rows: each works out its bounds and its mask once, for all of K.
            with (
                self.pieces("panel", columns, width) as (panel, offset),
                self.points("column", panel, positions, ParallelOp) as (across, column),
            ):
                loop = self.builder.place.parent_op()
                with self.points("step", inner, positions) as (along, k):
                    put(along | across, offset, k, column)
            if isinstance(loop, ParallelOp):
                is_mask_costly = self.lanes * dtype.bits < MASK_REGISTERS_FROM
                fills_vectors = estimate(extent_of(run)) >= 2 * self.lanes
                widen(loop, self.lanes if is_mask_costly and fills_vectors else None, self.lanes, self.splats)

    def _prefetch_ahead(self, value: SSAValue, rows: Span) -> None:
        """The hardware cannot guess the jump from one short row to the next."""
        source = widest_load(value, rows.dims)
        stride = coefficient(source.position, rows.dims[-1].variable) if source and rows.dims else None
        if source and stride and isinstance(block := self.builder.place, Block):
            for op in block.ops:
                if isinstance(op, LoadOp) and op.buffer is source.buffer:
                    op.prefetch = stride * _ROWS_AHEAD

    def transpose(
        self, source: tuple[SSAValue, Size, int], target: tuple[SSAValue, Size, int], lines: Size, length: Size
    ) -> None:
        """Each is a buffer, a start and a pitch, with room for whole squares of vectors."""
        lanes, lane = self.lanes, symbol(LANE)
        with self.loop("line", 0, lines, lanes) as line, self.loop("item", 0, length, lanes) as item:
            buffer, start, pitch = source
            square = [self.load(buffer, start + (line + n) * pitch + item + lane, lanes).handle for n in range(lanes)]
            buffer, start, pitch = target
            for n, vector in enumerate(transposed(self.builder, square)):
                self.store(self.builder.value(vector), buffer, start + (item + n) * pitch + line + lane)

    @contextmanager
    def tile_rows(self, count: Size, height: int) -> Iterator[tuple[Size, list[Size]]]:
        """Gives each tile's first row and the rows to read. Past the edge, the last one is read again."""
        with self.loop("tile", 0, count, height) as first:
            is_whole = isinstance(count, int) and count % height == 0
            yield first, [first + n if is_whole or not n else minimum(first + n, count - 1) for n in range(height)]

    def register_tile(
        self,
        rows: Sequence[Size],
        read_row: Reader,
        read_column: Callable[[Size], Value],
        depth: Size,
        combine: Step,
        initial: Sequence[Value],
        prefetchers: Sequence[Prefetcher] = (),
    ) -> list[Value]:
        """One column of it. The loop around is widened."""
        if not prefetchers or estimate(depth) <= K_PER_PREFETCH:
            for prefetch in prefetchers:
                prefetch(0)
            return self._k_loop(rows, read_row, read_column, 0, depth, combine, initial)
        with self.inside(ForOp, "steps", [value.handle for value in initial], stop=depth, step=K_PER_PREFETCH) as loop:
            start = symbol(loop.variable)
            for prefetch in prefetchers:
                prefetch(start)
            is_even = isinstance(depth, int) and depth % K_PER_PREFETCH == 0
            stop = start + K_PER_PREFETCH if is_even else minimum(start + K_PER_PREFETCH, depth)
            totals = list(map(self.builder.value, loop.body.args))
            totals = self._k_loop(rows, read_row, read_column, start, stop, combine, totals)
            self.builder.add(YieldOp, [total.handle for total in totals])
        return list(map(self.builder.value, loop.results))

    def prefetch(self, load: LoadOp, at: At) -> None:
        self.builder.add(PrefetchOp, [load.buffer], position=substitute(load.position, at))

    def _k_loop(
        self,
        rows: Sequence[Size],
        read_row: Reader,
        read_column: Callable[[Size], Value],
        start: Size,
        stop: Size,
        combine: Step,
        initial: Sequence[Value],
    ) -> list[Value]:
        with self.inside(ForOp, "step", [value.handle for value in initial], start=start, stop=stop) as loop:
            column, totals = read_column(at := symbol(loop.variable)), map(self.builder.value, loop.body.args)
            self.builder.add(
                YieldOp, [combine(read_row(row, at), column, total).handle for row, total in zip(rows, totals)]
            )
        return list(map(self.builder.value, loop.results))

    def finish(
        self,
        stores: Sequence[StoreOp],
        result: SSAValue,
        at: At,
        rows: Span,
        columns: Span,
        sums: tuple[SSAValue, Size, int],
        height: int,
    ) -> None:
        """Run what follows the product on at most `height` rows of sums, in vectors that suit the first output."""
        buffer, start, pitch = sums
        if is_stored_by_columns(stores[0], rows.dims, columns.dims):
            by_columns = self.scratch(type_of(buffer).dtype, pitch, height := round_up(height, self.lanes))
            self.transpose(sums, (by_columns, 0, height), rows.length, columns.length)
            (buffer, start, pitch), rows, columns = (by_columns, 0, height), columns, rows
        positions = positions_in_slice(stores, [result])
        with (
            self.points("row", rows, positions) as (down, row),
            self.points("column", columns, positions, ParallelOp) as (across, column),
        ):
            self.copy(stores, at | down | across, {result: self.load(buffer, start + row * pitch + column)})


def is_stored_by_columns(store: StoreOp, rows: Dims, columns: Dims) -> bool:
    strides = [coefficient(store.position, dims[-1].variable) if dims else None for dims in (rows, columns)]
    down, across = (
        1 << 62 if stride is None else abs(stride) if isinstance(stride, int) else estimate(stride)
        for stride in strides
    )
    return down < across and estimate(extent_of(rows)) >= 4

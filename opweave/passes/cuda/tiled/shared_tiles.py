"""Moves tiles between a kernel's buffers and shared memory, with neighbouring threads on neighbouring addresses.

A tile has two sides. Each runs along some of the old loops' dimensions, counted through as one. What goes into a tile
is whatever those loops computed there, so the windows of a convolution are gathered as they are needed.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple, TypeAlias

from xdsl.ir import Block, SSAValue

from opweave.ir import gpu, gpu_tiles
from opweave.ir.core import Op, YieldOp, element, tensor, type_of
from opweave.ir.loops import LANE, Access, ForOp, IndexOp, KernelOp, LoadOp, ShuffleOp, SplatOp, StoreOp
from opweave.opset import prims
from opweave.opset.builder import Value
from opweave.opset.types import dtypes
from opweave.opset.types.dtypes import DType
from opweave.opset.types.expr import (
    Size,
    coefficient,
    estimate,
    exact_div,
    floor_div,
    substitute,
    symbol,
)
from opweave.passes.cuda.architectures import shared_bytes_each
from opweave.passes.cuda.chains import unflattened
from opweave.passes.cuda.copier import Copier
from opweave.passes.cuda.layouts import WIDEST_ACCESS
from opweave.passes.fusion.products import Dim, Dims, backward_slice, extent_of, widest_load
from opweave.passes.loops.rebuilding import evenly_spaced

Pair: TypeAlias = tuple[Size, Size]

_THREAD = symbol(gpu.THREAD)
_SHORT_RUN = 8
_RESULTS_AT_ONCE = 8


def split(number: Size, divisor: Size) -> Pair:
    quotient = floor_div(number, divisor)
    return quotient, number - divisor * quotient


class Tile(NamedTuple):
    """In shared memory. Elements are adjacent along the side `along`. A pipeline keeps several tiles in one buffer."""

    buffer: SSAValue
    shape: tuple[int, int]
    along: int
    pitch: int
    start: Size = 0

    def position(self, first: Size, second: Size) -> Size:
        return self.start + (first * self.pitch + second if self.along else second * self.pitch + first)

    def stage(self, number: Size) -> Tile:
        return self._replace(start=number * self.pitch * self.shape[1 - self.along])


class Source(NamedTuple):
    """A value of the old loops, and how to read it: in aligned runs of `length` along the side `along`."""

    value: SSAValue
    sides: tuple[Dims, Dims]
    along: int
    length: int

    @classmethod
    def of(cls, value: SSAValue, sides: tuple[Dims, Dims]) -> Source:
        return cls(value, sides, *_best_runs(widest_load(value, sides[0] + sides[1]), sides, {}))

    @property
    def dtype(self) -> DType:
        return type_of(self.value).dtype

    @property
    def is_plain(self) -> bool:
        """Whether its runs can be copied without passing through registers."""
        load = self.value.owner
        return isinstance(load, LoadOp) and not load.padded and self.length * self.dtype.itemsize >= 4

    @property
    def is_wide(self) -> bool:
        return self.is_plain and self.length * self.dtype.itemsize == WIDEST_ACCESS


def _point(dims: Dims, run: Size, length: int, place: Size) -> dict[str, Size]:
    """The variables at point number `length*run + place`."""
    extents = [dim.extent for dim in dims]
    if (runs := exact_div(extents[-1], length)) is None:
        indexes = unflattened(length * run + place, extents)
    else:
        indexes = unflattened(run, [*extents[:-1], runs])
        indexes[-1] = length * indexes[-1] + place
    return {dim.variable: index for dim, index in zip(dims, indexes)}


def _sized(dims: Dims, symbols: Mapping[str, Size]) -> Dims:
    return tuple(Dim(dim.variable, substitute(dim.extent, symbols)) for dim in dims)


def _best_runs(access: Access | None, sides: tuple[Dims, Dims], symbols: Mapping[str, Size]) -> tuple[int, int]:
    """The side along which an access is nearest to contiguous, and the length of its aligned runs there."""
    if access is None:
        return 1, 1
    position, sized = substitute(access.position, symbols), [_sized(side, symbols) for side in sides]

    def distance(side: int) -> float:
        stride = coefficient(position, sides[side][-1].variable)
        is_short = estimate(extent_of(evenly_spaced(sized[side], [position]))) < _SHORT_RUN
        return (abs(stride) if isinstance(stride, int) and stride else 1 << 20) * (_SHORT_RUN if is_short else 1)

    along = min((1, 0), key=distance)
    length = 1 if access.padded else min(WIDEST_ACCESS // access.moved.dtype.itemsize, _SHORT_RUN)
    while length > 1:
        start = substitute(position, _point(sized[along], symbol("_run"), length, symbol(LANE))) - symbol(LANE)
        is_aligned = coefficient(start, LANE) == 0 and exact_div(start, length) is not None
        if is_aligned and exact_div(extent_of(sized[along]), length) is not None:
            break
        length //= 2
    return along, length


class Stager(Copier):
    """Writes a kernel whose blocks of `threads` threads work on tiles, `resident` to a multiprocessor."""

    def __init__(self, kernel: KernelOp, threads: int, resident: int, capability: int) -> None:
        super().__init__(kernel)
        self.most_shared_bytes = shared_bytes_each(capability, resident)
        self.threads, self.resident = threads, resident
        self.shared_bytes = 0  # where the next tile goes

    def blocks(self, count: Size) -> AbstractContextManager[Size]:
        return self.grid(count, self.threads, resident=self.resident)

    def tile(self, dtype: DType, shape: tuple[int, int], along: int, padding: int, stages: int = 1) -> Tile:
        """The padding moves each line to other banks than the line before. Without any, the tile is swizzled."""
        pitch = shape[along] + padding
        kind, layout = tensor(dtype, (stages, shape[1 - along], pitch)), {} if padding else {"swizzled": True}
        op = self.builder.add(gpu_tiles.DynamicSharedOp, (), [kind], offset=self.shared_bytes, **layout)
        self.shared_bytes = op.end + -op.end % WIDEST_ACCESS
        return Tile(op.result, shape, along, pitch)

    def count(self, dims: Dims) -> Size:
        return self.size(extent_of(dims))

    def op(self, kind: type[Op], operands: Sequence[SSAValue], dtype: DType, lanes: int, /, **properties: Any) -> Value:
        return self.builder.value(self.builder.add(kind, operands, [element(dtype, lanes)], **properties).result)

    def read(self, tile: Tile, first: Size, second: Size, lanes: int) -> Value:
        return self.op(LoadOp, [tile.buffer], type_of(tile.buffer).dtype, lanes, position=tile.position(first, second))

    def write(self, value: Value, tile: Tile, first: Size, second: Size, when: tuple[Size, ...] = ()) -> None:
        kind, guards = (gpu.GuardedStoreOp, {"when": when}) if when else (StoreOp, {})
        self.builder.add(kind, [value.handle, tile.buffer], position=tile.position(first, second), **guards)

    def picked(self, vectors: Sequence[Value], lanes: Sequence[int]) -> Value:
        return self.op(ShuffleOp, [it.handle for it in vectors], vectors[0].dtype, len(lanes), lanes=tuple(lanes))

    def splat(self, scalar: Value, lanes: int) -> Value:
        return self.op(SplatOp, [scalar.handle], scalar.dtype, lanes)

    def where_inside(self, guards: Sequence[Size], value: Value, otherwise: float) -> Value:
        for guard in guards:
            room = self.op(IndexOp, (), dtypes.int64, type_of(value.handle).lanes, value=guard)
            value = prims.where(room > 0, value, otherwise)
        return value

    def barrier(self) -> None:
        self.builder.add(gpu.BarrierOp)

    def commit(self) -> None:
        self.builder.add(gpu_tiles.CopiesOp, action="commit")

    def wait(self, pending: int) -> None:
        self.builder.add(gpu_tiles.CopiesOp, action="wait", pending=pending)

    def loop(
        self, hint: str, count: Size, initial: Sequence[Value], body: Callable[[Size, list[Value]], Sequence[Value]]
    ) -> list[Value]:
        if count == 1:
            return list(body(0, list(initial)))
        carried = [value.handle for value in initial]
        block = Block(arg_types=[value.type for value in carried])
        loop = self.builder.add(ForOp, carried, block.arg_types, block, variable=self.fresh(hint), stop=count)
        with self.inside(loop):
            following = body(symbol(loop.variable), list(map(self.builder.value, block.args)))
            self.builder.add(YieldOp, [value.handle for value in following])
        return list(map(self.builder.value, loop.results))

    def computed(self, old: SSAValue, known: Mapping[SSAValue, Value] | None = None) -> Value:
        """What an old value is in each lane, if some values of its backward slice are already known."""
        self._copy_slice([old], known or {})
        return self.builder.value(self.vector(old))

    def _copy_slice(self, roots: Sequence[Op | SSAValue], known: Mapping[SSAValue, Value]) -> None:
        self.values.update({old: new.handle for old, new in known.items()})
        for op in backward_slice(roots, known):
            self.copy(op)

    def locate(
        self, dims: Dims, run: Size, reach: int, length: int = 1, place: Size = 0, clamps: bool = True
    ) -> tuple[dict[str, Size], tuple[Size, ...]]:
        """The variables at a run of a side, and the guard that it exists. Tiles of `reach` points may all be whole."""
        runs = exact_div(self.count(dims), length)
        assert runs is not None
        is_ragged = not reach or exact_div(self.count(dims), reach) is None
        if clamps:
            run, guards = self.clamped("at", run, runs, is_ragged)
        else:
            guards = (runs - run,) * is_ragged
        return _point(_sized(dims, self.symbols), run, length, place), guards

    def _share(self, source: Source, tile: Tile, nth: Size) -> Pair:
        """This thread's nth run of a tile: along one side it is counted in runs, and along the other in lines."""
        runs, lines = tile.shape[source.along] // source.length, tile.shape[1 - source.along]
        # Where a tile is transposed on its way, more threads on one line would meet in the same banks.
        most = self.threads if source.along == tile.along else max(2, _SHORT_RUN // source.length)
        on_a_line = max(min(runs, most), self.threads // lines)
        line, run = (self.named("own", it) for it in split(_THREAD, on_a_line))
        lower, later = split(nth, runs // on_a_line)
        line, run = line + lower * (self.threads // on_a_line), run + later * on_a_line
        return (line, run) if source.along else (run, line)

    @contextmanager
    def _visiting(
        self, source: Source, tile: Tile, corner: Pair, reaches: tuple[int, int], nth: int | None = None
    ) -> Iterator[tuple[Pair, list[tuple[Size, ...]]]]:
        """Each lane is one of this thread's elements of a tile, or else the only one is the start of its nth run.

        Gives their places in the tile, and the guards of each side.
        """
        lanes = tile.shape[0] * tile.shape[1] // self.threads if nth is None else 1
        number, place = split(symbol(LANE), source.length) if lanes > 1 else (nth or 0, 0)
        symbols, places, guards = dict[str, Size](), [], []
        for side, own in enumerate(self._share(source, tile, number)):
            length, within = (source.length, place) if side == source.along else (1, 0)
            run = floor_div(corner[side], length) + own
            # A copy that is not wanted reads nothing, so its address may simply run on.
            at, guard = self.locate(source.sides[side], run, reaches[side], length, within, nth is None or not side)
            symbols |= at
            places.append(length * own + within)
            guards.append(guard)
        with self.given(symbols, lanes=lanes):
            yield (places[0], places[1]), guards

    def fetch(self, source: Source, tile: Tile, corner: Pair, may_overrun: bool = False) -> Callable[[], None]:
        """Starts to fill a tile, and gives the function that finishes it, so that other work can go between.

        Past the end of the first side the tile repeats a line, and past the end of the second it holds zeros.
        With `may_overrun`, the whole tile may lie past the end of the second, and must then not be used.
        """
        lanes = tile.shape[0] * tile.shape[1] // self.threads
        source = source._replace(length=min(source.length, lanes))
        reaches = tile.shape[0], 0 if may_overrun else tile.shape[1]
        if source.is_plain and source.along == tile.along:
            load: Any = source.value.owner
            for nth in range(lanes // source.length):
                with self._visiting(source, tile, corner, reaches, nth) as (places, guards):
                    ends = {"source": self.size(load.position), "target": tile.position(*places)}
                    self.builder.add(
                        gpu_tiles.CopyOp, [load.buffer, tile.buffer], **ends, length=source.length, when=guards[1]
                    )
            return lambda: None
        is_ragged = exact_div(self.count(source.sides[1]), tile.shape[1]) is None
        with self._visiting(source, tile, corner, reaches) as (places, guards):
            values = self.computed(source.value)
        return lambda: self.write(self.where_inside(guards[1] if is_ragged else (), values, 0), tile, *places)

    def peek(self, source: Source, tile: Tile, corner: Pair) -> Value:
        """This thread's part of what `fetch` would put in a tile, in its registers. Past the ends it repeats itself."""
        source = source._replace(length=min(source.length, tile.shape[0] * tile.shape[1] // self.threads))
        with self._visiting(source, tile, corner, tile.shape):
            return self.computed(source.value)

    def finish_tile(
        self,
        stores: Sequence[StoreOp],
        result: SSAValue,
        tile: Tile,
        sides: tuple[Dims, Dims],
        corner: Pair,
        reach: int,
    ) -> None:
        """Runs what follows `result` in the old loops, on a tile of its values. Each block has `reach` rows."""
        target = Source(result, sides, *_best_runs(stores[0], sides, self.symbols))
        height, width = tile.shape
        rows = min(height, self.threads * _RESULTS_AT_ONCE // width)
        band_tile = tile._replace(shape=(rows, width))
        target = target._replace(length=min(target.length, band_tile.shape[target.along]))

        def band(number: Size, _: list[Value]) -> list[Value]:
            top = self.named("top", corner[0] + number * rows)
            with self._visiting(target, band_tile, (top, corner[1]), (reach, width)) as ((row, column), guards):
                totals = self.read(tile, number * rows + row, column, self.lanes)
                with self.given({}, guards[0] + guards[1]):
                    self._copy_slice(stores, {result: totals})
            return []

        self.loop("band", height // rows, [], band)

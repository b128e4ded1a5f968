"""Chooses how a product is tiled: which factor goes along the vectors, how it gets there, and the blocks' sizes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from opweave.ir.core import type_of
from opweave.opset.expr import Size, estimate
from opweave.passes.cpu.tiles import (
    Registers,
    is_read_in_place,
    is_stored_by_columns,
    round_up,
    runs_along,
    stride_along,
)
from opweave.passes.products import Factor, ProductKernel, extent_of, positions_behind
from opweave.passes.rebuilding import evenly_spaced

# Rows between two runs of what follows the product. Every tile's height divides it, and so do a vector's lanes.
STRIP = 48
_DEEPEST, _WIDEST = 1024, 256
# Sums that are not of products are held to the accuracy of any other sum, which needs shorter runs.
_DEEPEST_SUM = 128
_STREAMS, _STREAMED_BYTES = 8, 8192
_MOST_DOTTED_ROWS = 16
_CACHED_BYTES = 2 << 20


class Blocking(NamedTuple):
    # packed: the columns are copied into panels. streamed: they are read where they are, a few steps at a time.
    # dots: the vectors run along the inner dimension.
    method: str
    rows: Factor
    columns: Factor
    tile: tuple[int, int]
    width: int  # columns in a block
    depth: int | None  # steps in a block; None if one block has them all
    cost: float  # in cycles


def choose_blocking(kernel: ProductKernel, registers: Registers, cache_bytes: int) -> Blocking:
    factors = kernel.product.factors
    options = (
        it
        for pair in (factors, factors[::-1])
        if pair[1].dims
        for it in _options(kernel, *pair, registers, cache_bytes)
    )
    return min(options, key=lambda it: it.cost)


def _even(total: Size, most: int, multiple: int) -> int:
    """The size of equal blocks of about `most` at most."""
    most = max(multiple, most - most % multiple)
    return round_up(-(-total // -(-total // most)), multiple) if isinstance(total, int) else most


def _options(
    kernel: ProductKernel, rows: Factor, columns: Factor, registers: Registers, cache_bytes: int
) -> Iterator[Blocking]:
    product, lanes = kernel.product, registers.lanes
    inner, itemsize = product.inner, type_of(product.result).dtype.itemsize
    row_count, column_count, step_count = map(extent_of, (rows.dims, columns.dims, inner))
    m, n, k = map(estimate, (row_count, column_count, step_count))
    tile = height, width = registers.tile(row_count, column_count)
    vectors = -(-n // lanes)
    # A register that is left over gets a tile of its own, which waits for its loads.
    arithmetic = round_up(m, height) * k * (vectors + (n % width > 0 or width == lanes) / 3) / 2
    finishing = m * vectors * 6 * is_stored_by_columns(kernel.stores[0], rows.dims, columns.dims)
    positions = positions_behind([columns.value])

    taps = extent_of(inner[1:])
    deepest = _DEEPEST if product.multiplies else _DEEPEST_SUM
    depth = _even(step_count, deepest, taps if isinstance(taps, int) and taps <= deepest else 1)
    block = _even(column_count, min(_WIDEST, cache_bytes // (depth * itemsize)), width)
    if runs_along(columns.value, columns.dims, inner):
        run = estimate(extent_of(evenly_spaced(columns.dims, positions)))
        per_vector = 3 * max(1, min(stride_along(columns.value, columns.dims, inner) or 1, lanes)) * max(1, lanes / run)
    else:
        per_vector = 8 * max(1, lanes / estimate(extent_of(evenly_spaced(inner, positions))))
    # While a large factor is packed, nothing else goes on to hide its way from memory.
    packing = k * vectors * (per_vector + 4 * (n * k * itemsize > _CACHED_BYTES))
    if not is_read_in_place(rows.value, inner):
        run_dims = inner if runs_along(rows.value, inner, rows.dims) else rows.dims
        run = estimate(extent_of(evenly_spaced(run_dims, positions_behind([rows.value]))))
        packing += -(-n // block) * m * k / min(lanes, run) * 5
    yield Blocking("packed", rows, columns, tile, block, depth, arithmetic + packing + finishing)

    is_one_run = evenly_spaced(columns.dims, positions) == columns.dims
    if m <= 2 * height and is_one_run and stride_along(columns.value, columns.dims, inner) == 1:
        block = _even(column_count, _STREAMED_BYTES // itemsize // (1 + (m > 2)), width)
        depth = _STREAMS if n > width else min(deepest, k)
        yield Blocking("streamed", rows, columns, tile, block, depth, arithmetic * 1.25 + finishing)

    are_rows = all(
        stride_along(it.value, inner, it.dims) == 1 and evenly_spaced(inner, positions_behind([it.value])) == inner
        for it in (rows, columns)
    )
    if m <= _MOST_DOTTED_ROWS and are_rows:
        height = -(-m // -(-m // 4))
        tile = height, min(4, registers.available // 2 // height)
        cost = round_up(m, height) * n * (-(-k // lanes) * 0.75 + 6)
        yield Blocking("dots", rows, columns, tile, 48, None, cost + finishing)

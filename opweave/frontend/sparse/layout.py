"""Lays a matrix's entries out so that a product is a few dense kernels, however uneven the rows are.

Rows are cut into pieces of at most `WIDEST` entries, and the pieces are sorted by length. `LANES` neighbours make a
block, which is stored step by step, so that a vector holds one entry of each. Blocks of about one length are padded to
the same width and make a bucket: a dense `[blocks, width, LANES]`, which threads share evenly. The pieces of the rows
that have several are added up by a smaller layout of the same kind.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from opweave.frontend.composites.positions import counting
from opweave.frontend.conversion import asarray
from opweave.frontend.dispatcher import call
from opweave.frontend.searching import where
from opweave.frontend.selecting import nonzero
from opweave.frontend.sparse.indexes import inverse, narrow, picked, spread, starts_of, tally
from opweave.frontend.tensor import Tensor

LANES, WIDEST = 16, 32
# A bucket is a kernel to compile and launch. It must save this many padded entries, and this share of all entries.
_LEAST_SAVING, _LEAST_SHARE = 1 << 15, 0.02


class Bucket(NamedTuple):
    blocks: int
    width: int


class Layout(NamedTuple):
    """In each of its vectors, -1 stands for nothing."""

    buckets: list[Bucket]
    entries: Tensor  # for each slot of the buckets, the entry that it holds
    columns: Tensor  # and that entry's column
    pieces: Tensor  # for each row, its only piece
    long_rows: Tensor | None  # or its row in `rest`
    rest: Layout | None  # whose columns are the pieces of this one

    def split(self, slots: Tensor) -> Iterator[Tensor]:
        start = 0
        for bucket in self.buckets:
            shape = (*bucket, LANES)
            yield slots[start : (start := start + math.prod(shape))].reshape(shape)

    def product(self, weights: Tensor | None, x: Tensor) -> Tensor:
        """The matrix times the vector or matrix `x`. It has a weight for each slot, or else ones."""
        terms = [picked(x, columns) for columns in self.split(self.columns)]
        if weights is None:
            sums = [each.sum(1, dtype=x.dtype) for each in terms]
        else:
            factors = (each[..., None] if x.ndim > 1 else each for each in self.split(weights))
            sums = [call("opweave.contract", *pair, [1]) for pair in zip(factors, terms)]
        pieces = call("aten.cat", sums).flatten(0, 1)
        rows = picked(pieces, self.pieces)
        if self.rest is None or self.long_rows is None:
            return rows
        return rows + picked(self.rest.product(None, pieces), self.long_rows)


def lay_out(counts: Tensor, entries: Tensor, columns: Tensor, column_count: int) -> Layout:
    """`entries` lists them row by row, `counts` of them for each. `columns` has the column of each entry."""
    piece_counts = (counts + (WIDEST - 1)) // WIDEST
    rows, number = spread(piece_counts)
    starts = picked(starts_of(counts), rows) + number * WIDEST
    lengths = (picked(counts, rows) - number * WIDEST).clip(max=WIDEST)
    order = lengths.argsort()
    ranks = inverse(order, order.size)

    buckets = _buckets(tally(lengths, WIDEST + 1).tolist())
    block_counts, widths = (asarray(each, device=counts.device) for each in zip(*buckets))
    block, step = (each[:, None] for each in spread(picked(widths, spread(block_counts)[0])))
    piece = block * LANES + counting(LANES, counts)
    is_used = step < picked(picked(lengths, order), piece)
    held = picked(entries, picked(picked(starts, order), piece) + step)
    slots = [
        narrow(where(is_used, each, -1), limit).flatten().clone()
        for each, limit in ((held, entries.size), (picked(columns, held), column_count))
    ]

    only = narrow(where(piece_counts == 1, picked(ranks, starts_of(piece_counts)), -1), ranks.size)
    if not (long := nonzero(piece_counts > 1)[0]).size:
        return Layout(buckets, slots[0], slots[1], only, None, None)
    their_pieces = nonzero(picked(piece_counts, rows) > 1)[0]
    rest = lay_out(picked(piece_counts, long), their_pieces, ranks, ranks.size)
    return Layout(buckets, slots[0], slots[1], only, narrow(inverse(long, counts.size), long.size), rest)


def _buckets(histogram: list[int]) -> list[Bucket]:
    """The cheapest way to group the pieces, given how many there are of each length."""
    entries = sum(length * count for length, count in enumerate(histogram))
    overhead = max(_LEAST_SAVING, entries * _LEAST_SHARE) / LANES
    longest = max(length for length, count in enumerate(histogram) if count)
    # How many blocks have no piece longer than each width.
    fitting = [count // LANES for count in itertools.accumulate(histogram[:longest])] + [-(-sum(histogram) // LANES)]
    best: list[tuple[float, list[Bucket]]] = [(0, [])]
    for width in range(1, longest + 1):
        options = [(cost, before, fitting[width] - done) for (cost, before), done in zip(best, fitting)]
        best.append(
            min(
                (cost + blocks * width + overhead, [*before, Bucket(blocks, width)]) if blocks else (cost, before)
                for cost, before, blocks in options
            )
        )
    return best[-1][1]

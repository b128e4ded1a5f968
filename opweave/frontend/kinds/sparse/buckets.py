"""Lays a matrix's entries out so that a product is a few dense kernels, however uneven the rows are.

Rows are cut into pieces of at most `WIDEST` entries, and the pieces are sorted by length. `LANES` neighbours make a
block, which is stored step by step, so that a vector holds one entry of each. Blocks of about one length are padded to
the same width and make a bucket: a dense `[blocks, width, LANES]`, which threads share evenly. The pieces of the rows
that have several are added up by a smaller layout of the same kind.
"""

from __future__ import annotations

import itertools
from typing import NamedTuple

from opweave.frontend.api.searching import where
from opweave.frontend.api.selecting import nonzero
from opweave.frontend.composites.positions import counting
from opweave.frontend.core import storage
from opweave.frontend.core.call_cache import memoised
from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.interop.dlpack import asarray
from opweave.frontend.kinds.sparse.indexing import inverse, narrow, picked, spread, starts_of, tally, wide
from opweave.opset.types.strides import Ints

LANES, WIDEST = 16, 64
# A bucket is a kernel to compile and launch. It must save this many padded entries, and this share of all entries.
_LEAST_SAVING, _LEAST_SHARE = 1 << 15, 0.02


class Bucket(NamedTuple):
    blocks: int
    width: int


class Layout(NamedTuple):
    """In each of its tensors, -1 stands for nothing."""

    entries: list[Tensor]  # for each bucket, the entries that its slots hold
    columns: list[Tensor]  # and their columns
    pieces: Tensor  # for each row, its only piece
    long_rows: Tensor | None = None  # or its row in `rest`
    rest: Layout | None = None  # whose columns are the pieces of this one

    def product(self, weights: list[Tensor] | None, x: Tensor, row: Ints) -> Tensor:
        """The matrix times `x`, whose rows have the shape `row`. It has a weight for each slot, or else ones."""
        terms = [_rows(x, columns, row) for columns in self.columns]
        if weights is None:
            sums = [each.sum(1, dtype=x.dtype) for each in terms]
        else:
            factors = (each[..., None] if row else each for each in weights)
            sums = [call("opweave.contract", *pair, [1]) for pair in zip(factors, terms)]
        pieces = call("aten.cat", sums) if sums[1:] else sums[0]
        if self.rest is None or self.long_rows is None:
            return _rows(pieces, self.pieces, row)
        return _rows(pieces, self.pieces, row) + _rows(self.rest.product(None, pieces, row), self.long_rows, row)


@memoised
def _rows(x: Tensor, indexes: Tensor, row: Ints) -> Tensor:
    """As `picked`, with all the leading axes of `x` taken as one. To reshape a result would copy it."""
    offsets = (wide(indexes) * row[0])[..., None].expand(indexes.shape + row) if row else wide(indexes)
    return call("opweave.gather", x, offsets, (0,) * indexes.ndim + (1,) * len(row), 0)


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
    slots = picked(entries, picked(picked(starts, order), piece) + step)
    held, their_columns = (
        _split(narrow(where(is_used, each, -1), limit), buckets)
        for each, limit in ((slots, entries.size), (picked(columns, slots), column_count))
    )

    only = narrow(where(piece_counts == 1, picked(ranks, starts_of(piece_counts)), -1), ranks.size)
    storage.evaluate(held, their_columns, only)
    if not (long := nonzero(piece_counts > 1)[0]).size:
        return Layout(held, their_columns, only)
    their_pieces = nonzero(picked(piece_counts, rows) > 1)[0]
    rest = lay_out(picked(piece_counts, long), their_pieces, ranks, ranks.size)
    return Layout(held, their_columns, only, narrow(inverse(long, counts.size), long.size), rest)


def _split(steps: Tensor, buckets: list[Bucket]) -> list[Tensor]:
    ends = itertools.accumulate((blocks * width for blocks, width in buckets), initial=0)
    storage.evaluate(steps)
    return [steps[a:b].reshape(*bucket, LANES).clone() for (a, b), bucket in zip(itertools.pairwise(ends), buckets)]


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

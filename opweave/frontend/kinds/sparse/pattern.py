"""Where a sparse matrix has entries. Matrices share a pattern, and with it all that has been derived from it."""

from __future__ import annotations

from typing import NamedTuple

from opweave.frontend.api.selecting import nonzero
from opweave.frontend.composites.positions import counting
from opweave.frontend.core import storage
from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.core.wrappers import is_plain_base
from opweave.frontend.kinds.sparse.buckets import Layout, lay_out
from opweave.frontend.kinds.sparse.indexing import inverse, narrow, picked, scattered, tally, untraced, wide
from opweave.runtime.graph.nodes import Node
from opweave.runtime.settings import active


class Entries:
    """Distinct places inside `shape`, in row-major order."""

    def __init__(self, shape: tuple[int, ...], rows: Tensor, columns: Tensor) -> None:
        self.shape = shape
        self.indexes = narrow(rows, shape[0]), narrow(columns, shape[1])
        storage.evaluate(self.indexes)
        # By the axis that counts as the rows: the layout, and the values that were last put into its slots.
        self.layouts: dict[int, Layout] = {}
        self.weights: dict[int, tuple[Node, list[Tensor]]] = {}


class Pattern(NamedTuple):
    entries: Entries
    axis: int = 0  # 1 for the transpose, whose values keep their order

    @property
    def T(self) -> Pattern:
        return Pattern(self.entries, 1 - self.axis)

    @property
    def shape(self) -> tuple[int, int]:
        return self.entries.shape[self.axis], self.entries.shape[1 - self.axis]

    @property
    def rows(self) -> Tensor:
        return self.entries.indexes[self.axis]

    @property
    def columns(self) -> Tensor:
        return self.T.rows

    def positions(self) -> Tensor:
        """Of each entry in the dense matrix."""
        return wide(self.rows) * self.shape[1] + self.columns

    def by_rows(self) -> Tensor:
        """The numbers of the entries, in row-major order."""
        with untraced():
            return self.rows.argsort() if self.axis else counting(self.rows.size, self.rows)

    def layout(self) -> Layout:
        layouts = self.entries.layouts
        if self.axis not in layouts:
            with untraced():
                layout = lay_out(tally(self.rows, self.shape[0]), self.by_rows(), self.columns, self.shape[1])
                storage.evaluate(layout)
            layouts[self.axis] = layout
        return layouts[self.axis]

    def weights(self, values: Tensor) -> list[Tensor]:
        """The values in the layout's slots. A node never changes, so those of a constant matrix are moved once."""
        slots, scope = self.layout().entries, active.get()
        if not is_plain_base(values) or scope.tracer or scope.keys:
            return [picked(values, each) for each in slots]
        node, known = storage.version(values), self.entries.weights.get(self.axis)
        if known is None or known[0] is not node:
            known = self.entries.weights[self.axis] = node, [picked(values, each) for each in slots]
            storage.evaluate(known[1])
        return known[1]


def coalesced(shape: tuple[int, ...], positions: Tensor) -> tuple[Pattern, Tensor]:
    """The pattern of these positions in the dense matrix, and the number of each one's entry."""
    ordered, order = positions.sort()
    is_first = ordered != picked(ordered + 1, counting(ordered.size, ordered) - 1) - 1
    return pattern_at(shape, ordered[is_first]), scattered(order, order, is_first.cumsum(0) - 1)


def pattern_at(shape: tuple[int, ...], positions: Tensor) -> Pattern:
    """The positions are distinct and ascending."""
    width = max(shape[1], 1)
    return Pattern(Entries(shape, positions // width, positions % width))


def merged(a: Pattern, b: Pattern, in_both: bool) -> tuple[Pattern, Tensor, Tensor]:
    """The union or the intersection, and for each of its entries the number of that in `a` and in `b`, or -1."""
    with untraced():
        union, places = coalesced(a.shape, call("aten.cat", [a.positions(), b.positions()]))
        left, right = (inverse(own, union.rows.size) for own in (places[: a.rows.size], places[a.rows.size :]))
        if not in_both:
            return union, left, right
        kept = nonzero((left >= 0) & (right >= 0))[0]
        return pattern_at(a.shape, picked(union.positions(), kept)), picked(left, kept), picked(right, kept)

"""Decides what an evaluation stores besides what was asked for, and which inputs it may overwrite.

A node is held if something outside the walked graph refers to it: a tensor, or other pending work. A held node is
stored, unless it is large and cheap to compute again, in which case it stays pending and costs no memory.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from opweave.opset.types.tensors import TensorType
from opweave.runtime.graph.nodes import REGION, Node, is_pending
from opweave.runtime.graph.stages import Recording

# Below this, storing or copying a value costs less than deciding not to.
LARGE_BYTES = 1 << 16
# A value counts as small beside one that is this many times its size.
SMALL_FRACTION = 8

# A value is costly if computing an element again takes this many additions. A trip through memory takes about that.
_COSTLY = 16
# A value that is much larger than its inputs is stored once it has a chain of this many ops, or once this many
# evaluations have each left a part of it pending, as they do the state of a loop that began with `zeros`.
_LONG_CHAIN = 32
_MOST_GENERATIONS = 3
# Past this, it may never have been meant to fit in memory.
HUGE_BYTES = 1 << 30


class Retention(NamedTuple):
    outputs: tuple[int, ...]
    dead: tuple[int, ...]  # large inputs that nothing else will read
    left: tuple[tuple[int, int], ...]  # the values that stay pending for the first time, each with its generation


def is_small_part(view: TensorType, base: TensorType) -> bool:
    return base.nbytes >= LARGE_BYTES and view.size * SMALL_FRACTION <= base.size


def note_slice(base: Node, view: Node) -> None:
    """Remember a small view of a large value, so that it can be saved before a write instead of the whole value."""
    slices = base.slices = getattr(base, "slices", None) or []
    slices.append(weakref.ref(view))
    if len(slices) >= 16 and len(slices).bit_count() == 1:
        slices[:] = [ref for ref in slices if ref() is not None]


def pending_slices(base: Node) -> list[Node]:
    return [view for ref in getattr(base, "slices", ()) if (view := ref()) is not None and is_pending(view)]


def outside_slices(recording: Recording, order: list[Node]) -> list[Node]:
    """Slices that other pending work has taken of values that this work overwrites."""
    slices = [view for base in recording.overwritten for view in pending_slices(order[base])]
    inside = set(order) if slices else ()
    return [view for view in slices if view not in inside]


def decide(recording: Recording, root_count: int, held: Sequence[bool], generations: Sequence[int]) -> Retention:
    """Nodes are named by their position in the recording, which starts with the roots."""
    decision = _Decision(recording, root_count, list(held), generations)
    decision.resolve_held_views()
    decision.store_by_size()
    decision.store_by_history()
    left = tuple(decision.leave_the_rest_pending())
    dead = (node for node in recording.leaves if not decision.held[node])
    return Retention(
        tuple(sorted(decision.stored)), tuple(it for it in dead if recording.types[it].nbytes >= LARGE_BYTES), left
    )


class _History(NamedTuple):
    """Of a node and the pending work that it depends on."""

    generation: int = 0  # how many evaluations have left a part of it pending
    chain: int = 0  # the most ops in a row
    is_repeated: bool = False  # whether leaving it pending would repeat a write, or other work for a second time
    # These two count only work that is not being stored.
    work: int = 0  # in additions
    product_bytes: int = 0  # how much is worth storing so as not to repeat a matrix product


class _Decision:
    def __init__(self, recording: Recording, root_count: int, held: list[bool], generations: Sequence[int]) -> None:
        self.recording, self.held, self.generations = recording, held, generations
        self.stored = {*range(root_count), *recording.checks}
        self.histories = [_History()] * len(held)
        self.largest = 0

    def resolve_held_views(self) -> None:
        """A small part of a value that is being overwritten is saved. Any other view holds its source."""
        recording, types, bases = self.recording, self.recording.types, set(self.recording.overwritten)
        for node in reversed(recording.pending):
            if self.held[node] and node not in self.stored and recording.is_view(node):
                source = recording.args[node][0]
                while source not in bases and recording.is_view(source):
                    source = recording.args[source][0]
                if source in bases and is_small_part(types[node], types[source]) and self.generations[node] != REGION:
                    self.stored.add(node)
                else:
                    self.held[recording.args[node][0]] = True

    def store_by_size(self) -> None:
        """Store the held writes and small values."""
        recording, types = self.recording, self.recording.types
        self.largest = max(types[node].nbytes for node in (*recording.leaves, *self.stored))
        for node in filter(self.held.__getitem__, recording.pending):
            nbytes, op = types[node].nbytes, recording.calls[node].op
            if not op.is_view and (op.overwrites or nbytes < LARGE_BYTES or nbytes * SMALL_FRACTION <= self.largest):
                self.stored.add(node)

    def store_by_history(self) -> None:
        """Store the held values that are costly to compute again, or that keep being built on."""
        recording, feeding = self.recording, self._feeding_products()
        for node in recording.pending:
            left = max(self.generations[node], 0)
            history = self.histories[node] = self._history(node, left, node in feeding)
            if not self.held[node] or recording.is_view(node):
                continue
            layout = recording.types[node]
            is_old = history.chain >= _LONG_CHAIN or (not left and history.generation >= _MOST_GENERATIONS)
            # What leads to a product may be attention's scores or weights, which are best never stored.
            is_costly = history.work >= _COSTLY * layout.size and node not in feeding
            fits = layout.nbytes <= self.largest * SMALL_FRACTION or (
                (is_old or is_costly) and layout.nbytes <= HUGE_BYTES
            )
            if ((history.is_repeated or is_costly) and fits) or layout.nbytes <= history.product_bytes:
                self.stored.add(node)

    def _feeding_products(self) -> set[int]:
        feeding: set[int] = set()
        for node in reversed(self.recording.pending):
            if node in feeding or "contraction" in self.recording.calls[node].op.tags:
                feeding.update(self.recording.args[node])
        return feeding

    def _history(self, node: int, left: int, feeds_a_product: bool) -> _History:
        op, types, args = self.recording.calls[node].op, self.recording.types, self.recording.args[node]
        earlier = [self.histories[arg] for arg in args]
        unstored = [self.histories[arg] for arg in set(args) if arg not in self.stored]
        size = types[args[0] if "reduction" in op.tags else node].size
        product_bytes = 0
        if "contraction" in op.tags:
            product_bytes = max(types[arg].nbytes for arg in args) * (1 if feeds_a_product else SMALL_FRACTION)
        return _History(
            max([left, *(it.generation for it in earlier)]),
            max([0, *(it.chain for it in earlier)]) + (not op.is_view),
            op.overwrites or left > 0 or any(it.is_repeated for it in earlier),
            # The longest branch, since a sum would count shared work once for each path to it.
            max([0, *(it.work for it in unstored)]) + (0 if op.is_view else op.cost * size),
            max([product_bytes, *(it.product_bytes for it in unstored)]),
        )

    def leave_the_rest_pending(self) -> Iterator[tuple[int, int]]:
        """A held value that stays pending holds its operands."""
        for node in reversed(self.recording.pending):
            if self.held[node] and node not in self.stored:
                if not (self.recording.is_view(node) or self.generations[node]):
                    yield node, min(self.histories[node].generation + 1, _MOST_GENERATIONS)
                for arg in self.recording.args[node]:
                    self.held[arg] = True

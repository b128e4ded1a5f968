"""Decides what an evaluation stores besides what was asked for, and which inputs it may overwrite.

A node is held if something outside the walked graph refers to it: a tensor, or other pending work. A held node is
stored, unless it is large and cheap to compute again, in which case it stays pending and costs no memory.
"""

from __future__ import annotations

import weakref
from typing import NamedTuple

from opweave.opset.types.tensors import TensorType
from opweave.runtime.graph.nodes import UNREFERENCED, Node, is_pending, is_region
from opweave.runtime.graph.stages import Recording

# Below this, storing or copying a value costs less than deciding not to.
LARGE_BYTES = 1 << 16
# A value counts as small beside one that is this many times its size.
SMALL_FRACTION = 8

# A value that is much larger than its inputs is no longer cheap once it has this many ops in a row behind it, or once
# this many evaluations have each left a part of it pending, as they do the state of a loop that began with `zeros`.
_LONG_CHAIN = 32
_MOST_GENERATIONS = 3
# Past this, it may never have been meant to fit in memory.
_HUGE_BYTES = 1 << 30

# With the generation of each. Not a WeakKeyDictionary, whose callback is Python code that could swallow a Ctrl-C.
_left_pending: dict[weakref.ref[Node], int] = {}


class Retention(NamedTuple):
    outputs: tuple[int, ...]
    dead: tuple[int, ...]  # large inputs that nothing else will read
    # Whether the reference counts alone decided it, so that it holds whenever they are the same.
    is_repeatable: bool


def _is_small_part(view: TensorType, base: TensorType) -> bool:
    return base.nbytes >= LARGE_BYTES and view.size * SMALL_FRACTION <= base.size


def note_slice(base: Node, view: Node) -> None:
    """Remember a small view of a large value, so that it can be saved before a write instead of the whole value."""
    if _is_small_part(view.type, base.type):
        slices = base.slices = getattr(base, "slices", None) or []
        slices.append(weakref.ref(view))
        if len(slices) >= 16 and len(slices).bit_count() == 1:
            slices[:] = [ref for ref in slices if ref() is not None]


def pending_slices(base: Node) -> list[Node]:
    return [view for ref in getattr(base, "slices", ()) if (view := ref()) is not None and is_pending(view)]


def overwritten(recording: Recording) -> list[int]:
    return [recording.args[node][0] for node in recording.pending if recording.calls[node].op.overwrites]


def outside_slices(recording: Recording, order: list[Node]) -> list[Node]:
    """Slices that other pending work has taken of values that this work overwrites."""
    slices = [view for base in overwritten(recording) for view in pending_slices(order[base])]
    inside = set(order) if slices else ()
    return [view for view in slices if view not in inside]


def _repeated_products(recording: Recording) -> list[int]:
    """For each matrix product, how many bytes are worth storing so as not to compute it again."""
    worth, feeding = [0] * len(recording.calls), set[int]()
    for node in reversed(recording.pending):
        if is_product := "contraction" in recording.calls[node].op.tags:
            # What leads to another product may be attention's scores, which are best never stored.
            operands = max(recording.types[arg].nbytes for arg in recording.args[node])
            worth[node] = operands * (1 if node in feeding else SMALL_FRACTION)
        if is_product or node in feeding:
            feeding.update(recording.args[node])
    return worth


def decide(recording: Recording, order: list[Node], root_count: int, counts: tuple[int, ...]) -> Retention:
    types, args = recording.types, recording.args
    held = [count - UNREFERENCED > uses for count, uses in zip(counts, recording.uses)]
    stored = {*range(root_count), *recording.checks}
    bases = set(overwritten(recording))
    for node in reversed(recording.pending):
        if held[node] and node not in stored and recording.is_view(node):
            source = args[node][0]
            while source not in bases and recording.is_view(source):
                source = args[source][0]
            if source in bases and _is_small_part(types[node], types[source]) and not is_region(order[node]):
                stored.add(node)
            else:
                held[args[node][0]] = True

    largest = max(types[node].nbytes for node in (*recording.leaves, *stored))

    def is_stored_if_held(node: int) -> bool:
        """Whatever its history is."""
        nbytes, op = types[node].nbytes, recording.calls[node].op
        return not op.is_view and (op.overwrites or nbytes < LARGE_BYTES or nbytes * SMALL_FRACTION <= largest)

    undecided = (node for node in recording.pending if held[node] and not is_stored_if_held(node))
    watched = bases.union(undecided).difference(range(root_count))
    is_repeatable = not any(
        held[node] and (types[node].nbytes >= LARGE_BYTES or recording.is_view(node)) for node in watched
    )
    is_repeatable |= all(layout.nbytes < LARGE_BYTES for layout in types)
    repeats = [False] * len(order)  # whether leaving the node pending would repeat work for a second time, or a write
    products = _repeated_products(recording)
    generations, chains = [0] * len(order), [0] * len(order)
    for node in recording.pending:
        left = _left_pending.get(weakref.ref(order[node]), 0)
        generations[node] = max([left, *(generations[arg] for arg in args[node])])
        chains[node] = max([0, *(chains[arg] for arg in args[node])]) + (not recording.is_view(node))
        is_write = recording.calls[node].op.overwrites
        repeats[node] = is_write or left > 0 or any(repeats[arg] for arg in args[node])
        products[node] = max([products[node], *(products[arg] for arg in args[node] if arg not in stored)])
        if held[node] and not recording.is_view(node):
            nbytes = types[node].nbytes
            is_costly = chains[node] >= _LONG_CHAIN or (not left and generations[node] >= _MOST_GENERATIONS)
            fits = nbytes <= largest * SMALL_FRACTION or (is_costly and nbytes <= _HUGE_BYTES)
            if is_stored_if_held(node) or (repeats[node] and fits) or nbytes <= products[node]:
                stored.add(node)

    for node in reversed(recording.pending):
        if held[node] and node not in stored:
            if not recording.is_view(node):
                _left_pending.setdefault(weakref.ref(order[node], _left_pending.pop), generations[node] + 1)
            for arg in args[node]:
                held[arg] = True
    dead = (node for node in recording.leaves if not held[node] and types[node].nbytes >= LARGE_BYTES)
    return Retention(tuple(sorted(stored)), tuple(dead), is_repeatable)

"""Keeps pending work bounded: in ops, and in the memory that nothing but it keeps alive."""

from __future__ import annotations

import os
import sys
import weakref
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from types import FrameType
from typing import Any

from opweave.runtime.cache.bounded import BoundedCache
from opweave.runtime.graph.evaluation import evaluate, lock
from opweave.runtime.graph.nodes import UNREFERENCED, Node, is_pending, is_region, reference_counts, walk
from opweave.runtime.stats import counters

MOST_OPS = 512
MOST_PINNED_BYTES = 128 << 20

# The ops behind a node are counted each time that its chain has grown by this many.
_DEPTH_BETWEEN_COUNTS = 64
# The depth given to a node with too many ops behind it, while it waits for a good place to cut.
_OVERDUE = 1 << 30
_LONGEST_WAIT = 128
WATCHED_FROM_BYTES = 1 << 14
_PACKAGE = str(Path(__file__).parents[2]) + os.sep

# A loop that is always cut at the same line gives the same graph each time, and so stops compiling.
_cut_sites: BoundedCache[tuple[Any, int], bool] = BoundedCache(1024)
_watched: list[weakref.ref[Node]] = []
_prune_at = 64
_quiet_until_bytes = MOST_PINNED_BYTES


def depth_limit(operand_bytes: Iterable[int]) -> int:
    """The depth past which a call's nodes must be reported. Those with large operands always are."""
    return 0 if max(operand_bytes, default=0) >= WATCHED_FROM_BYTES else _DEPTH_BETWEEN_COUNTS


def user_frame() -> FrameType:
    frame = sys._getframe(1)
    while frame.f_code.co_filename.startswith(_PACKAGE) and frame.f_back:
        frame = frame.f_back
    return frame


def report(node: Node) -> None:
    if node.call.depth_limit == 0:
        _watch(node)
    if node.depth > _DEPTH_BETWEEN_COUNTS:
        with lock:
            _bound_ops(node)


def report_slice(base: Node, view: Node) -> None:
    """An op on a small view is not watched, so the view is: it pins the whole of its base."""
    if view.type.nbytes < WATCHED_FROM_BYTES <= base.type.nbytes:
        _watch(view)


def _recount(node: Node) -> int:
    """How many pending ops the node needs. Their depths start again from zero."""
    order, seen = [node], {node}
    for behind in order:
        behind.depth = 0
        for arg in behind.args:
            if arg.call is not arg.type and arg not in seen:
                seen.add(arg)
                order.append(arg)
    return len(order)


def _bound_ops(node: Node) -> None:
    if node.depth < _OVERDUE:
        if _recount(node) <= MOST_OPS:
            return
        node.depth = _OVERDUE
    frame = user_frame()
    site = (frame.f_code, frame.f_lasti)
    if site in _cut_sites or node.depth >= _OVERDUE + _LONGEST_WAIT:
        _cut_sites.remember(site, True)
        evaluate([node])


def _watch(node: Node) -> None:
    global _prune_at, _quiet_until_bytes
    if len(_watched) >= _prune_at or counters.bytes_in_use > _quiet_until_bytes:
        with lock:
            waiting = [other for ref in _watched if (other := ref()) is not None and is_pending(other)]
            _watched[:] = map(weakref.ref, waiting)
            _prune_at = 2 * len(waiting) + 64
            if counters.bytes_in_use > _quiet_until_bytes:
                _release_pinned(waiting)
            _quiet_until_bytes = min(_quiet_until_bytes, counters.bytes_in_use + MOST_PINNED_BYTES)
            if counters.bytes_in_use > _quiet_until_bytes:
                _quiet_until_bytes = counters.bytes_in_use + MOST_PINNED_BYTES
    _watched.append(weakref.ref(node))


def _release_pinned(waiting: list[Node]) -> None:
    """If the waiting nodes are all that keeps too much memory alive, evaluate those that do. This empties the list."""
    order, _, _ = walk(waiting)
    waiting.clear()
    uses = Counter(id(arg) for node in order for arg in node.args)
    held = {id(node) for count, node in zip(reference_counts(order), order) if count - UNREFERENCED > uses[id(node)]}
    pinned = {id(node): node.type.nbytes for node in order if node.call is node.type and id(node) not in held}
    # One buffer alone is what eager code would have needed a moment ago, and is not worth a cut.
    if sum(pinned.values()) - max(pinned.values(), default=0) <= MOST_PINNED_BYTES // 2:
        return
    total, pinning, roots = sum(pinned.values()), set(pinned), []
    for node in sorted(filter(is_pending, order), key=lambda node: node.serial):
        if any(id(arg) in pinning for arg in node.args):
            most = WATCHED_FROM_BYTES if node.call.op.is_view else total
            if id(node) in held and node.type.nbytes <= most and not is_region(node):
                roots.append(node)
            else:
                pinning.add(id(node))
    del order
    for root in roots:
        evaluate([root])

"""Runs pending work."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import Any

from opweave.runtime.cache.bounded import BoundedCache
from opweave.runtime.graph import retention
from opweave.runtime.graph.nodes import Node, Unavailable, owns_its_buffer, reference_counts, settle, walk
from opweave.runtime.graph.stages import Recording, Stage, run_stages
from opweave.runtime.memory.buffers import Buffer
from opweave.runtime.signals import new_lock, uninterrupted

# One evaluation at a time: each can use every core, and each settles nodes that another might be reading.
lock = new_lock()
os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock._at_fork_reinit)

# Past this many, tensors are evaluated in batches, so that those that are alike share a plan.
_MOST_ROOTS = 2048
_ROOTS_PER_BATCH = 128

_NO_FAILURES: dict[int, Unavailable] = {}
_SPOILED = Unavailable("this value was being overwritten in place when its evaluation failed")


class _Known:
    """A recording, and what was decided for each set of reference counts."""

    def __init__(self, order: list[Node]) -> None:
        self.recording = Recording(order)
        self.decided: BoundedCache[tuple[int, ...], retention.Retention] = BoundedCache(16)
        # Where that was to run one plan, with nothing to overwrite or to check.
        self.direct: BoundedCache[tuple[int, ...], Stage] = BoundedCache(16)


_known: BoundedCache[tuple[Any, ...], _Known] = BoundedCache(1 << 16)


def evaluate(nodes: Iterable[Node]) -> None:
    with lock:
        roots = [node for node in nodes if node.call is not node.type]
        if len(roots) > 1:
            roots = list(dict.fromkeys(roots))
        if len(roots) > _MOST_ROOTS:
            for start in range(0, len(roots), _ROOTS_PER_BATCH):
                evaluate(roots[start : start + _ROOTS_PER_BATCH])
            return
        while roots:
            roots = _evaluate(roots)


def _evaluate(roots: list[Node]) -> list[Node]:
    """Store `roots`, or else give a longer list to store in their place."""
    order, key, numbers = walk(roots)
    known = _known.get(key) or _known.remember(key, _Known(order), len(order) + 16)
    counts = reference_counts(order)
    if stage := known.direct.get(counts):
        plan, inputs, wanted, stored = stage
        made = plan.run([order[at].buffer for at in inputs], wanted and [numbers[at] for at in wanted])
        for at, buffer in zip(stored, made):
            settle(order[at], buffer)
        return []
    recording = known.recording
    if recording.obstacle:
        raise recording.obstacle.error(recording.obstacle.reason)
    decided = known.decided.get(counts)
    if decided is None:
        if slices := retention.outside_slices(recording, order):
            return roots + slices
        decided = retention.decide(recording, order, len(roots), counts)
        if decided.is_repeatable:
            known.decided.remember(counts, decided)
    outputs, dead, _ = decided
    donated = dead and tuple([leaf for leaf in dead if owns_its_buffer(order[leaf]) and not recording.has_externals])
    stages = recording.stages(outputs, donated)
    if decided.is_repeatable and len(stages) == 1 and not (dead or recording.checks):
        known.direct.remember(counts, stages[0])

    buffers = {leaf: order[leaf].buffer for leaf in recording.leaves}
    results = [(order[node], node) for node in outputs]
    if donated:
        uninterrupted(run, recording, stages, buffers, numbers, [order[leaf] for leaf in donated], results)
    else:
        run(recording, stages, buffers, numbers, (), results)
    return []


def run(
    recording: Recording,
    stages: Sequence[Stage],
    buffers: dict[int, Buffer],
    numbers: Sequence[Any],
    donated: Sequence[Node],
    results: Sequence[tuple[Node, int]],
) -> None:
    """Run the stages, and settle each of the nodes `results` with the buffer at its position."""
    try:
        run_stages(stages, buffers, numbers)
        failed = recording.failures(buffers) if recording.checks else _NO_FAILURES
        for node, position in results:
            settle(node, failed.get(position) or buffers[position])
        for failure in failed.values():
            raise failure.error(failure.reason)
    except BaseException as error:
        # A plan allocates before it writes. After anything else, what was donated may hold a result already.
        if not (isinstance(error, MemoryError) and len(stages) == 1):
            for node in donated:
                settle(node, _SPOILED)
        raise

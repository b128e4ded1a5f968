"""Finds the work that a piece of code records, so that a timing can include it.

A sink is a result that no later op reads. Evaluating the sinks runs all of that work, fused as in any program.
No reference to a live one is held, since reference counts decide what is stored and what is written in place.
"""

from __future__ import annotations

import weakref
from collections import deque
from typing import ClassVar, Self

from opweave.runtime.graph import backlog
from opweave.runtime.graph.evaluation import evaluate
from opweave.runtime.graph.nodes import Node, is_pending
from opweave.runtime.memory.buffers import heaps, wait_for

# Dropped results keep their operands alive, so only this many wait for the end.
_MOST_DROPPED = 8
_MOST_REMEMBERED = 4096


class _Sink(Node):
    """The class of a node for as long as it is a sink. If it is dropped before it has run, it lives on in `dropped`."""

    __slots__ = ()
    dropped: ClassVar[deque[Node]] = deque()

    def __del__(self) -> None:
        if _has_not_run(self):
            self.dropped.append(self)


def _has_not_run(node: Node) -> bool:
    """A node that an evaluation has left pending was computed in that evaluation's kernels."""
    return is_pending(node) and node.generation <= 0


class Sinks:
    """Watches what any thread records in a `with` block."""

    def __init__(self) -> None:
        self.is_due = False  # whether `finish` has anything to do
        self._live: dict[int, weakref.ref[Node]] = {}  # by serial
        self._visited: set[int] = set()

    def __enter__(self) -> Self:
        self._outer, backlog.watcher = backlog.watcher, self._note
        return self

    def __exit__(self, *exception: object) -> None:
        backlog.watcher = self._outer
        self._take_live()
        _Sink.dropped.clear()

    def finish(self) -> None:
        """Run all that has been recorded since the last call, and wait for it."""
        _evaluate_dropped()
        evaluate(self._take_live())
        for device in [*heaps]:
            wait_for(device)
        # A device may also be given work that is never pending.
        self.is_due = bool(heaps)

    def _take_live(self) -> list[Node]:
        live, self._live = self._live, {}
        self._visited.clear()
        nodes = [node for ref in [*live.values()] if (node := ref()) is not None]
        for node in nodes:
            node.__class__ = Node
        return [node for node in nodes if _has_not_run(node)]

    def _note(self, node: Node) -> None:
        if not is_pending(node) or node.serial in self._visited:
            return
        self._unmark_operands(node)
        node.__class__ = _Sink
        self._live[node.serial], self.is_due = weakref.ref(node), True
        if len(self._visited) > _MOST_REMEMBERED:
            self._visited.clear()
            self._live = {serial: ref for serial, ref in [*self._live.items()] if (it := ref()) and is_pending(it)}
        if len(_Sink.dropped) > _MOST_DROPPED:
            _evaluate_dropped()

    def _unmark_operands(self, result: Node) -> None:
        """Views and the inner ops of a composite are not reported, so the search goes on through them."""
        self._visited.add(result.serial)
        stack = [result]
        while stack:
            for arg in filter(is_pending, stack.pop().args):
                if type(arg) is _Sink:
                    arg.__class__ = Node  # type: ignore[assignment]
                    self._live.pop(arg.serial, None)
                elif arg.serial not in self._visited:
                    self._visited.add(arg.serial)
                    stack.append(arg)


def _evaluate_dropped() -> None:
    """One at a time, since a graph would merge those that a loop has made alike, and store all the others at once."""
    while _Sink.dropped:
        try:
            node = _Sink.dropped.popleft()
        except IndexError:
            return  # Another thread was quicker.
        node.__class__ = Node
        evaluate([node])

"""Reads and replaces the versions that tensors name."""

from __future__ import annotations

import dataclasses
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from opweave.frontend.core import trees
from opweave.frontend.core.tensor import Alias, Tensor, ViewStep, alias_of, holding, is_wrapped
from opweave.runtime.graph import backlog, evaluation, retention
from opweave.runtime.graph.nodes import UNREFERENCED, Node, next_serial, owns_its_buffer, pending, reference_counts
from opweave.runtime.graph.retention import SMALL_FRACTION
from opweave.runtime.memory.buffers import heaps, wait_for
from opweave.runtime.settings import active


def version(base: Tensor) -> Node:
    tracer = active.get().tracer
    return tracer.version(base) if tracer else real_version(base)


def real_version(base: Tensor) -> Node:
    return base._node or base._link.node  # type: ignore[union-attr]


def is_shared(tensor: Tensor) -> bool:
    """Whether work that touches the tensor must run at once. Inside `jit` it runs when the function returns."""
    return tensor._node is None and alias_of(tensor).base._node is None and not active.get().tracer


def is_only_holder(base: Tensor) -> bool:
    """Whether nothing but `base` can see its stored version, which may then be overwritten."""
    return reference_counts([base._node])[0] == UNREFERENCED + 1 and owns_its_buffer(real_version(base))


def through(node: Node, steps: Iterable[ViewStep]) -> Node:
    for call, numbers in steps:
        node = pending(call, (node,), numbers)
    return node


def read(tensor: Tensor) -> Node:
    base, steps, _, _ = alias_of(tensor)
    if tracer := active.get().tracer:
        current = tracer.version(base)
        if (node := _read_before(tensor, current, steps) if steps else current) is None:
            tensor._last_read = weakref.ref(node := through(current, steps))
        return node
    return _viewed(tensor, real_version(base), steps) if steps else real_version(base)


def read_plain_view(tensor: Tensor) -> Node | None:
    """For a tensor with no node of its own. None unless it is a view of a plain tensor, and calls may be repeated."""
    link = tensor._link
    if type(link) is not Alias or (current := link.base._node) is None or active.get().key is None:
        return None
    return _viewed(tensor, current, link.steps)


def _read_before(view: Tensor, current: Node, steps: Sequence[ViewStep]) -> Node | None:
    node = last = view._last_read() if view._last_read else None
    for call, numbers in reversed(steps):
        if node is None or node.call is not call or node.numbers is not numbers:
            return None
        [node] = node.args
    return last if node is current else None


def _viewed(view: Tensor, current: Node, steps: Sequence[ViewStep]) -> Node:
    if view._last_read and (node := _read_before(view, current, steps)):
        return node
    node = current
    # This is `through` in line, since every read of a view comes here.
    for call, numbers in steps:
        source, node = node, Node()
        node.call = call
        node.type = call.type
        node.args = (source,)
        node.numbers = numbers
        node.depth = source.depth + 1
        node.serial = next_serial()
    if node.type.nbytes < backlog.WATCHED_FROM_BYTES or node.type.size * SMALL_FRACTION <= current.type.size:
        retention.note_slice(current, node)
        backlog.report_slice(current, node)
    view._last_read = weakref.ref(node)
    return node


def read_region(view: Tensor) -> Node:
    """A view as a node that can be both read and written through."""
    base, steps, _, _ = alias_of(view)
    node = through(version(base), steps)
    node.is_region = True
    return node


def assign(base: Tensor, node: Node) -> None:
    if tracer := active.get().tracer:
        tracer.assign(base, node)
    else:
        base._node = node


def new_base(node: Node) -> Tensor:
    tensor = holding(node)
    if tracer := active.get().tracer:
        tracer.adopt(tensor)
    return tensor


def evaluate(*tensors: Any) -> None:
    """Run the pending work behind these tensors, or containers of them. Returns when it is done."""
    if active.get().tracer:
        return
    is_one = len(tensors) == 1 and type(tensors[0]) is Tensor and tensors[0]._node is not None
    evaluation.evaluate((tensors[0]._node,) if is_one else _versions(tensors))
    if heaps:
        for device in {node.type.device for node in _versions(tensors)}:
            wait_for(device)


def start(*tensors: Tensor) -> None:
    """The same without waiting for a device."""
    if not active.get().tracer:
        evaluation.evaluate(_versions(tensors))


def _versions(items: Iterable[Any]) -> Iterator[Node]:
    for item in items:
        if is_wrapped(item):
            yield from _versions(item._link.parts)
        elif isinstance(item, Tensor):
            yield item._node or real_version(alias_of(item).base)
        elif isinstance(item, tuple | list | dict):
            yield from _versions(item.values() if isinstance(item, dict) else item)
        elif trees.is_dataclass(item):
            yield from _versions(getattr(item, field.name) for field in dataclasses.fields(item))
        elif not (item is None or isinstance(item, int | float | str | np.generic | np.ndarray)):
            raise TypeError(f"evaluate: expected tensors, not {type(item).__name__}")

"""Repeats the nodes or the view that a function made, when it is given the same types and Python values again.

A model calls the same layers on the same shapes again and again, and their checks and calls are most of its Python.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import wraps
from typing import Any, NamedTuple

from opweave.frontend.arguments import Function
from opweave.frontend.memos import new_memo
from opweave.frontend.recorder import MOST_VIEW_STEPS, report
from opweave.frontend.tensor import Alias, Tensor, ViewStep, alias_of, holding, is_wrapped, linked
from opweave.runtime.bounded import BoundedCache
from opweave.runtime.nodes import Call, Node, is_pending, next_serial
from opweave.runtime.settings import active

_MOST_REMEMBERED = 1024
_PLAIN = frozenset((int, bool, str, type(None)))


class _Template(NamedTuple):
    """Nodes are numbered from the operands' on. The last is the result's."""

    nodes: list[tuple[Call, list[int], tuple[Any, ...]]]
    depth: int
    view: tuple[Any, ...] | None  # the rest of the result's `Alias`

    def repeated(self, nodes: list[Node]) -> Tensor:
        depth, operand = max([node.depth for node in nodes]) + self.depth, nodes.__getitem__
        for call, args, numbers in self.nodes:
            nodes.append(node := Node())
            node.call = call
            node.type = call.type
            node.args = tuple(map(operand, args))
            node.numbers = numbers
            node.depth = depth
            node.serial = next_serial()
        result = holding(node)
        nodes.clear()  # They would count as held, should the backlog evaluate now.
        report(node)
        return result if self.view is None else linked(Alias(result, *self.view))


def _described(values: Sequence[Any], key: list[Any]) -> list[Node] | None:
    """The operands' nodes, if every value is a plain one. `key` gets all else about them."""
    nodes: list[Node] = []
    for value in values:
        kind = type(value)
        if kind is Tensor:
            node, steps = value._node, ()
            if node is None and type(link := value._link) is Alias:
                node, steps = link.base._node, link.steps
            if node is None:
                return None
            nodes.append(node)
            key += node.type, steps, nodes.index(node)
        elif kind in _PLAIN or (kind is tuple and all(type(item) is int for item in value)):
            key += kind, value
        elif kind is float:
            key += kind, value.hex()
        else:
            return None
    return nodes


def _template(result: Tensor, operands: list[Node], since: int) -> _Template | None:
    """None unless the result is pending work on the operands alone, all recorded after the serial `since`."""
    base, *view = alias_of(result)
    made = [base._node]
    for node in made:
        if node is None or not is_pending(node) or node.serial < since:
            return None
        # A draw takes new counters each time, and a check names its caller's line.
        if node.call.op.name == "opweave.threefry" or node.call.op.fault:
            return None
        made += [arg for arg in dict.fromkeys(node.args) if arg not in operands and arg not in made]
    order: list[Any] = sorted(made, key=lambda node: node.serial)  # type: ignore[union-attr]
    place = (operands + order).index
    nodes = [(node.call, list(map(place, node.args)), node.numbers) for node in order]
    depths = [0] * len(operands)
    for _, args, _ in nodes:
        depths.append(max([0, *(depths[arg] for arg in args)]) + 1)
    return _Template(nodes, depths[-1], None if base is result else tuple(view))


def repeatable(function: Function) -> Function:
    """For a function that gives one new tensor, and neither reads a value nor writes to an argument."""
    templates: BoundedCache[tuple[Any, ...], _Template] = new_memo(_MOST_REMEMBERED)

    @wraps(function)
    def repeating(*args: Any, **kwargs: Any) -> Tensor:
        scope = active.get()
        parts = [scope.key, *kwargs]
        operands = None if scope.key is None or scope.shows_composites else _described((*args, *kwargs.values()), parts)
        if not operands:
            return function(*args, **kwargs)
        if template := templates.get(key := tuple(parts)):
            return template.repeated(operands)
        since, result = next_serial(), function(*args, **kwargs)
        if not is_wrapped(result) and (template := _template(result, operands, since)):
            templates.remember(key, template)
        return result

    return repeating  # type: ignore[return-value]


def _frozen(value: Any) -> Any:
    """Integers, slices of them and tuples of both as a key, and anything else as NotImplemented."""
    kind = type(value)
    if kind is int or value is None or value is ...:
        return value
    if kind is not tuple and kind is not slice:
        return NotImplemented
    items = (kind, *map(_frozen, value if kind is tuple else (value.start, value.stop, value.step)))
    return NotImplemented if NotImplemented in items else items


def _extends(steps: tuple[ViewStep, ...], before: tuple[ViewStep, ...]) -> bool:
    """A long chain of steps is collapsed to one that starts from the base, and that step suits no other tensor."""
    is_collapsed = any(step.call.op.name == "opweave.strided" for step in steps[len(before) :])
    return steps[: len(before)] == before and not is_collapsed


def repeatable_view(function: Function) -> Function:
    """For a function of a tensor and integers. Whenever it gives a view, the tensor's type alone must decide which."""
    added: BoundedCache[tuple[Any, ...], tuple[Any, ...]] = new_memo(_MOST_REMEMBERED)

    @wraps(function)
    def repeating(x: Any, /, *args: Any, **kwargs: Any) -> Any:
        settings = active.get().key
        if kwargs or settings is None or type(x) is not Tensor or is_wrapped(x):
            return function(x, *args, **kwargs)
        base, steps, layout, offset = alias_of(x)
        if len(steps) > MOST_VIEW_STEPS // 2 or (frozen := _frozen(args)) is NotImplemented:
            return function(x, *args)
        if known := added.get(key := (layout, frozen, settings)):
            return linked(Alias(base, steps + known[0], known[1], offset + known[2]))
        result = function(x, *args)
        view = None if is_wrapped(result) else alias_of(result)
        if view and view.base is base and result is not x and _extends(view.steps, steps):
            added.remember(key, (view.steps[len(steps) :], view.type, view.offset - offset))
        return result

    return repeating  # type: ignore[return-value]

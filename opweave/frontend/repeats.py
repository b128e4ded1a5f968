"""Repeats the nodes that a function of many calls made, when it is given the same types and Python values again."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, NamedTuple

from opweave.frontend.arguments import Function
from opweave.frontend.memos import new_memo
from opweave.frontend.recorder import report
from opweave.frontend.tensor import Alias, Tensor, alias_of, holding, is_wrapped, linked
from opweave.runtime.bounded import BoundedCache
from opweave.runtime.nodes import Call, Node, is_pending, next_serial
from opweave.runtime.settings import active

_MOST_REMEMBERED = 1024
_PLAIN = frozenset((int, bool, str, type(None)))


class _Template(NamedTuple):
    """Nodes are numbered from the operands' on. The last is the result's."""

    nodes: list[tuple[Call, list[int], tuple[Any, ...]]]
    view: tuple[Any, ...] | None  # the rest of the result's `Alias`

    def repeated(self, nodes: list[Node]) -> Tensor:
        depth, operand = max([node.depth for node in nodes]), nodes.__getitem__
        for call, args, numbers in self.nodes:
            nodes.append(node := Node())
            node.call = call
            node.type = call.type
            node.args = tuple(map(operand, args))
            node.numbers = numbers
            node.depth = depth = depth + 1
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
        if node is None or not is_pending(node) or node.serial < since or "random" in node.call.op.tags:
            return None
        made += [arg for arg in dict.fromkeys(node.args) if arg not in operands and arg not in made]
    order: list[Any] = sorted(made, key=lambda node: node.serial)  # type: ignore[union-attr]
    place = (operands + order).index
    nodes = [(node.call, list(map(place, node.args)), node.numbers) for node in order]
    return _Template(nodes, None if base is result else tuple(view))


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

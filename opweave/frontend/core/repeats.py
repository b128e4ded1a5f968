"""Repeats the nodes or the view that a function made, when it is given the same types and Python values again.

A model calls the same layers on the same shapes again and again, and their checks and calls are most of its Python.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, NamedTuple

from opweave.frontend.core.arguments import Function
from opweave.frontend.core.memos import new_memo
from opweave.frontend.core.recorder import MOST_VIEW_STEPS, report
from opweave.frontend.core.tensor import Alias, Tensor, ViewStep, alias_of, holding, is_wrapped, linked
from opweave.opset.types.dtypes import DType
from opweave.opset.types.tensors import TensorType
from opweave.runtime.cache.bounded import BoundedCache
from opweave.runtime.graph.nodes import Call, Node, is_pending, is_region, next_serial
from opweave.runtime.settings import active

_MOST_REMEMBERED = 4096
_LONGEST_LIST = 64
_PLAIN = frozenset((int, bool, str, type(None), DType, TensorType))
_WHOLE = frozenset((int, type(None), type(...)))


class _Result(NamedTuple):
    node: int
    view: tuple[Any, ...] | None  # the rest of its `Alias`


class _Template(NamedTuple):
    """Nodes are numbered from the operands' on."""

    nodes: list[tuple[Call, list[int], tuple[Any, ...], bool]]
    depth: int
    results: list[_Result | None]
    container: type | None

    def repeated(self, nodes: list[Node]) -> Any:
        depth, operand = max([node.depth for node in nodes]) + self.depth, nodes.__getitem__
        for call, args, numbers, region in self.nodes:
            nodes.append(node := Node())
            node.call = call
            node.type = call.type
            node.args = tuple(map(operand, args))
            node.numbers = numbers
            node.depth = depth
            node.serial = next_serial()
            if region:
                node.is_region = True
        bases = [it and holding(nodes[it.node]) for it in self.results]
        nodes.clear()  # They would count as held, should the backlog evaluate now.
        results: list[Any] = []
        for base, it in zip(bases, self.results):
            if it and base is not None:
                report(base._node)  # type: ignore[arg-type]
                base = base if it.view is None else linked(Alias(base, *it.view))
            results.append(base)
        return self.container(results) if self.container else results[0]


def _described(values: Sequence[Any], key: list[Any], nodes: list[Node]) -> bool:
    """Whether every value is a plain one. `nodes` gets the operands' nodes, and `key` all else about them."""
    for value in values:
        kind = type(value)
        if kind is Tensor:
            steps: tuple[Any, ...] = ()
            node = value._node
            if node is None and type(link := value._link) is Alias:
                # A template makes all its own nodes, so the call that it repeats must share none with other readers.
                node, steps, value._last_read = link.base._node, link.steps, None
            if node is None:
                return False
            nodes.append(node)
            key += node.type, steps, nodes.index(node)
        elif kind in _PLAIN:
            key += kind, value
        elif kind is float:
            key += kind, value.hex()
        elif (kind is tuple or kind is list) and len(value) <= _LONGEST_LIST:
            key += kind, len(value)
            if not _described(value, key, nodes):
                return False
        else:
            return False
    return True


def _template(given: Any, operands: list[Node], since: int, may_check: bool) -> _Template | None:
    """None unless the results are pending work on the operands alone, all recorded after the serial `since`."""
    container = type(given) if type(given) in (tuple, list) else None
    results = given if container else [given]
    if not all(x is None or (type(x) is Tensor and not is_wrapped(x)) for x in results):
        return None
    aliases = [None if x is None else alias_of(x) for x in results]
    made: list[Any] = list(dict.fromkeys(it.base._node for it in aliases if it))
    # An operand, or a view of one, must stay that.
    if any(node in operands for node in made):
        return None
    seen = {*made, *operands}
    for node in made:
        if node is None or not is_pending(node) or node.serial < since:
            return None
        # A draw takes new counters each time, and a check names its caller's line.
        if node.call.op.name == "opweave.threefry" or (node.call.op.fault and not may_check):
            return None
        made += (fresh := [arg for arg in dict.fromkeys(node.args) if arg not in seen])
        seen.update(fresh)
    made.sort(key=lambda node: node.serial)
    place = (operands + made).index
    nodes = [(node.call, list(map(place, node.args)), node.numbers, is_region(node)) for node in made]
    depths = [0] * len(operands)
    for _, args, _, _ in nodes:
        depths.append(max([0, *(depths[arg] for arg in args)]) + 1)
    places = [it and _Result(place(it.base._node), it[1:] if it.steps else None) for it in aliases]
    return _Template(nodes, max(depths), places, container)


class Repeater:
    """For functions that give new tensors, and neither read a value nor write to an argument."""

    def __init__(self, may_check: bool = False) -> None:
        """With `may_check`, the error for an index out of range may name the line of an earlier call."""
        self._templates: BoundedCache[tuple[Any, ...], _Template] = new_memo(_MOST_REMEMBERED)
        self._may_check = may_check

    def __call__(self, key: list[Any], values: Sequence[Any], function: Callable[..., Any], /, *args: Any) -> Any:
        """`function(*args)`, whose calls must follow from `key` and `values` alone."""
        scope = active.get()
        key.append(scope.key)
        operands: list[Node] = []
        if scope.key is None or scope.shows_composites or not _described(values, key, operands) or not operands:
            return function(*args)
        if template := self._templates.get(known := tuple(key)):
            return template.repeated(operands)
        since, result = next_serial(), function(*args)
        _described(values, [], [])
        if template := _template(result, operands, since, self._may_check):
            self._templates.remember(known, template)
        return result


def repeatable(function: Function) -> Function:
    repeat = Repeater()

    @wraps(function)
    def repeating(*args: Any, **kwargs: Any) -> Tensor:
        if "out" in kwargs:
            return function(*args, **kwargs)
        return repeat([*kwargs], (*args, *kwargs.values()), lambda: function(*args, **kwargs))

    return repeating  # type: ignore[return-value]


def frozen(values: Sequence[Any], key: list[Any]) -> bool:
    """Whether they are integers, slices of them and tuples of both. `key` gets them in a form that can be hashed."""
    for value in values:
        kind = type(value)
        if kind is slice:
            start, stop, step = bounds = value.start, value.stop, value.step
            if not (type(start) in _WHOLE and type(stop) in _WHOLE and type(step) in _WHOLE):
                return False
            key.append(bounds)
        elif kind is tuple:
            key += kind, len(value)
            if not frozen(value, key):
                return False
        elif kind in _WHOLE:
            key.append(value)
        else:
            return False
    return True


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
        if kwargs or settings is None or type(x) is not Tensor or (x._node is None and is_wrapped(x)):
            return function(x, *args, **kwargs)
        base, steps, layout, offset = (x, (), x._node.type, 0) if x._node else alias_of(x)
        if len(steps) > MOST_VIEW_STEPS // 2 or not frozen(args, described := [layout, settings]):
            return function(x, *args)
        if known := added.get(key := tuple(described)):
            return linked(Alias(base, steps + known[0], known[1], offset + known[2]))
        result = function(x, *args)
        view = None if is_wrapped(result) else alias_of(result)
        if view and view.base is base and result is not x and _extends(view.steps, steps):
            added.remember(key, (view.steps[len(steps) :], view.type, view.offset - offset))
        return result

    return repeating  # type: ignore[return-value]

"""The entries of the call cache: what to do for a call, read off what an earlier one recorded."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from opweave.frontend.core import storage
from opweave.frontend.core.recorder import with_operands
from opweave.frontend.core.tensor import (
    Alias,
    Tensor,
    ViewStep,
    alias_of,
    holding,
    is_wrapped,
    linked,
    owning,
    viewing_array,
)
from opweave.opset.operator import Operator
from opweave.opset.types import strides
from opweave.opset.types.tensors import TensorType
from opweave.runtime.graph import backlog
from opweave.runtime.graph.calls import elements, integer_range
from opweave.runtime.graph.nodes import Call, Node, is_pending, next_serial, pending
from opweave.runtime.plan.immediate import form_of, has_form, quietly

# A function of more ops than this is quicker to record from its recipe than to run.
_MOST_OPS_RUN_AT_THE_CALL = 2


class _Step(NamedTuple):
    call: Call
    args: list[int]  # the nodes are numbered from the operands' on
    numbers: tuple[Any, ...] | None  # None for the call's own
    generation: int


class _Result(NamedTuple):
    """A view of the operand `source`, or else a new base on the node `source` or a view of that."""

    source: int
    steps: tuple[ViewStep, ...]
    type: TensorType
    offset: int


class Recipe:
    def __init__(
        self, steps: list[_Step], results: list[_Result | None], container: type | None, operands: int
    ) -> None:
        self.steps, self.results, self._container, self._operands = steps, results, container, operands
        depths = [0] * operands
        for step in steps:
            depths.append(max([0, *(depths[arg] for arg in step.args)]) + 1)
        self._depth = max(depths, default=0)
        self._made = {it.source for it in results if it and it.source >= operands}
        self.work = [step for step in steps if not step.call.op.is_view]
        self.is_small = 0 < len(self.work) <= _MOST_OPS_RUN_AT_THE_CALL and all(it.call.is_small for it in self.work)
        lifting = next((step.call for step in steps if step.numbers is None), None)
        self.lowest, self.highest = integer_range(lifting) if lifting else (0, 0)
        # The call, if all that there is to do is one node on the operands as they come.
        is_direct = len(steps) == 1 and len(steps[0].args) == operands and steps[0].args == sorted(steps[0].args)
        self.call = steps[0].call if is_direct and not (container or steps[0].numbers or results[0].steps) else None  # type: ignore[union-attr]

    def takes(self, numbers: Sequence[Any]) -> bool:
        for number in numbers:
            if type(number) is int and not self.lowest <= number <= self.highest:
                return False
        return True

    def repeat(self, tensors: list[Tensor], numbers: Sequence[Any]) -> Any:
        if self.call:
            node = pending(self.call, tuple([x._node or storage.read(x) for x in tensors]), tuple(numbers))
            result = holding(node)
            backlog.report(node)
            return result
        nodes: list[Node] = []
        depth = 0
        for x in tensors if self.steps else ():
            nodes.append(node := x._node or storage.read(x))
            depth = node.depth if node.depth > depth else depth
        operand, depth = nodes.__getitem__, depth + self._depth
        for call, args, own, generation in self.steps:
            nodes.append(node := Node())
            node.call = call
            node.type = call.type
            node.args = tuple(map(operand, args))
            node.numbers = tuple(numbers) if own is None else own
            node.depth = depth
            node.generation = generation
            node.serial = next_serial()
        bases = {}
        for source in self._made:
            bases[source] = holding(nodes[source])
        # Held by this list, the inner nodes would be stored, should the backlog evaluate now.
        nodes.clear()
        node = None  # type: ignore[assignment]
        for base in bases.values():
            backlog.report(base._node)  # type: ignore[arg-type]
        if self._container:
            return self._container([it and self._result(it, tensors, bases) for it in self.results])
        return self.results[0] and self._result(self.results[0], tensors, bases)

    def _result(self, result: _Result, tensors: list[Tensor], bases: dict[int, Tensor]) -> Tensor:
        source, steps, layout, offset = result
        if source >= self._operands:
            return linked(Alias(bases[source], steps, layout, offset)) if steps else bases[source]
        base, before, _, start = alias_of(tensors[source])
        return linked(Alias(base, before + steps, layout, start + offset))


def learn(
    op: Operator | None, tensors: list[Tensor], nodes: list[Node], numbers: list[Any], given: Any, since: int
) -> Recipe | None:
    """None unless the results `given` are views of the tensors, or pending work on their `nodes` alone.

    That work must have been recorded after the serial `since`. `op` is the callee, if that is one operator.
    """
    container = type(given) if type(given) in (tuple, list) else None
    results = given if container else [given]
    if not all(
        x is None or (type(x) is Tensor and not is_wrapped(x) and id(x) not in map(id, tensors)) for x in results
    ):
        return None
    chains = list(map(_chain, nodes))
    if op is None and _has_prefixes(list(dict.fromkeys(chains))):
        return None
    aliases = [None if x is None else alias_of(x) for x in results]
    old_bases = [alias_of(x).base for x in tensors]
    roots = [it.base._node for it in aliases if it and not any(it.base is base for base in old_bases)]
    places = {node: nodes.index(node) for node in nodes}
    made = _work_behind(roots, places, {} if op else {chain: chains.index(chain) for chain in chains}, since)
    if made is None or not places.keys().isdisjoint(roots):
        return None
    places.update((node, number) for number, node in enumerate(made, len(nodes)))
    steps = [_Step(it.call, [places[arg] for arg in it.args], it.numbers, min(it.generation, 0)) for it in made]
    if numbers and not _lift(op, steps, numbers):
        return None
    found = [it and _located(it, tensors, places) for it in aliases]
    return None if False in found else Recipe(steps, found, container, len(nodes))  # type: ignore[arg-type]


def _chain(node: Node) -> tuple[Any, ...]:
    """Two reads of equal views have nodes of their own, but the same chain."""
    links: list[Any] = []
    while (args := node.args) and type(call := node.call) is Call and call.op.is_view:
        links.append((call, node.numbers))
        node = args[0]
    return node, *reversed(links)


def _has_prefixes(chains: list[tuple[Any, ...]]) -> bool:
    """If one operand is a view of another, there is no telling which of them a function took its own views of."""
    known = set(chains)
    return any(chain[:length] in known for chain in chains for length in range(1, len(chain)))


def _work_behind(roots: list[Any], places: dict[Node, int], chains: dict[Any, int], since: int) -> list[Node] | None:
    """In the order of recording. A view of a view is made from the base, so `places` gains the operands' twins."""
    made = list(dict.fromkeys(roots))
    seen = set(made)
    for node in made:
        # A draw takes new counters each time.
        if node is None or not is_pending(node) or node.serial < since or node.call.op.name == "opweave.threefry":
            return None
        for arg in node.args:
            if arg not in places and chains and (place := chains.get(_chain(arg))) is not None:
                places[arg] = place
            if arg not in places and arg not in seen:
                seen.add(arg)
                made.append(arg)
    return sorted(made, key=lambda node: node.serial)


def _lift(op: Operator | None, steps: list[_Step], numbers: list[Any]) -> bool:
    """Have the operator's step take the numbers of each call, if it took these just as they came."""
    own = [at for at, step in enumerate(steps) if step.call.op is op]
    if len(own) != 1 or len(set(numbers)) < len(numbers):
        return False
    step = steps[own[0]]
    is_same = list(map(repr, step.numbers or ())) == list(map(repr, numbers))
    steps[own[0]] = step._replace(numbers=None)
    # A float that fills an integer tensor must be checked each time.
    return is_same and not (step.call.type.dtype.is_integer and float in map(type, numbers))


def _located(view: Alias, tensors: list[Tensor], places: dict[Node, int]) -> _Result | bool:
    """False for a view that is not simply some more steps from one operand."""
    sources = [(number, alias_of(x)) for number, x in enumerate(tensors) if alias_of(x).base is view.base]
    if not sources:
        return _Result(places[view.base._node], *view[1:])  # type: ignore[index]
    number, source = sources[0]
    steps = view.steps[len(source.steps) :]
    # A step that starts from the base, as that of a collapsed chain does, suits no other tensor.
    is_relative = view.steps[: len(source.steps)] == source.steps and not any(
        it.call.op.name == "opweave.strided" for it in steps
    )
    return len(sources) == 1 and is_relative and _Result(number, steps, view.type, view.offset - source.offset)


class Immediate:
    """Computes an operator at the call, for stored operands of some dtypes and ranks and of any small size."""

    def __init__(self, step: _Step) -> None:
        call = step.call
        self._op, self._arguments, self._dtype = call.op, call.arguments, call.type.dtype.numpy
        self.form = form_of(call.op, call.arguments, call.type.dtype, call.execution)
        self._order = step.args
        self._numbers = None if step.numbers is None else list(map(np.asarray, step.numbers))
        self._least = 0 if step.args else call.type.size
        # The other arguments, if they follow the tensors and never change.
        is_plain = step.numbers == () and all(type(it) is TensorType for it in call.arguments[: len(step.args)])
        self._rest = call.arguments[len(step.args) :] if is_plain else None
        self.is_elementwise = "pointwise" in call.op.tags and len(call.arguments) == 1
        named = dict(zip(call.op.argument_names, call.arguments))
        self._keeps_layout = "pointwise" in call.op.tags or named.get("memory_format", "") in (None, "preserve_format")

    @classmethod
    def of(cls, recipe: Recipe) -> Immediate | None:
        if len(recipe.work) != 1 or (step := recipe.steps[0]) is not recipe.work[0]:
            return None
        call = step.call
        is_plain = call.type.device == "cpu" and not any(str(it).startswith("channels_last") for it in call.arguments)
        return cls(step) if is_plain and has_form(call.op, call.arguments, call.type.dtype) else None

    def run(self, tensors: list[Tensor], numbers: list[Any], small: int) -> Tensor | None:
        """None if the call is too large or NumPy refuses it. The general path then says what is wrong."""
        arrays = [tensors[at]._array for at in self._order]
        try:
            if self._least >= small or (len(arrays) > 1 and elements(self._op, arrays) >= small):
                return None
            if self._rest is None:
                given = with_operands(self._arguments, iter(arrays), iter(self._numbers or numbers))
            else:
                given = [*arrays, *self._rest]
            result = np.asarray(quietly().run(self.form, *given), self._dtype)
        except (ValueError, TypeError, IndexError, OverflowError, AttributeError):
            return None
        return laid_out_like(result, arrays if self._keeps_layout else ())


def laid_out_like(result: np.ndarray, operands: Sequence[np.ndarray]) -> Tensor:
    """A tensor on a new array, with the strides that a recorded pointwise operator would give it."""
    if result.ndim < 2:
        return owning(result)
    if not result.size or all([x.flags.c_contiguous or _is_in_order(x) for x in operands]):
        return owning(np.asarray(result, order="C"))
    steps = [strides.broadcast(x.shape, x.strides, result.shape) for x in operands]
    order = strides.memory_order(strides.like_operands(result.shape, steps))
    base = owning(np.asarray(result.transpose(order), order="C"))
    return viewing_array(base, base._array.transpose(list(map(order.index, range(len(order))))))


def _is_in_order(x: np.ndarray) -> bool:
    steps = [abs(step) for step, extent in zip(x.strides, x.shape) if step and extent > 1]
    return steps == sorted(steps, reverse=True)

"""One recording of a jitted function, and its replay."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from opweave.frontend.core import storage, trees
from opweave.frontend.core.conversion import may_share_memory, shared_buffer
from opweave.frontend.core.tensor import Alias, Tensor, ViewStep, alias_of, holding, is_wrapped, linked
from opweave.frontend.core.traced_number import NumberTape
from opweave.frontend.core.writes import overwrite_shared
from opweave.runtime.graph import evaluation
from opweave.runtime.graph.nodes import Node, Unavailable, is_pending, leaf, walk
from opweave.runtime.graph.retention import LARGE_BYTES, pending_slices
from opweave.runtime.graph.stages import Recording, Stage
from opweave.runtime.memory.buffers import ForeignBuffer, cloned, heaps, wait_for
from opweave.runtime.settings import Scope, active
from opweave.runtime.signals import uninterrupted

_PLACEHOLDER = Unavailable(
    "this tensor was made inside ow.jit and not returned from it, so it has no value; use what the function returns "
    "(alone or in tuples, lists, dicts and dataclasses), or update state in place, as in `self.w -= step`"
)


class MeetsTracked(BaseException):
    """Ends a recording that uses a tensor which is tracked outside it. `autograd.replay` takes over."""


class Inputs(NamedTuple):
    tensors: list[Tensor]
    bases: list[Tensor]  # theirs, each once
    numbers: list[Any]  # the floats, and the offsets of the views


class _Tracer:
    """Stands between the function and the storage outside it, so that recording changes nothing."""

    shows_composites = False

    def __init__(self, arguments: list[Tensor]) -> None:
        # Outside storage: the arguments' bases, then those that the function reaches by itself.
        self.outside = list(arguments)
        self.placeholders = [leaf(base._type, _PLACEHOLDER) for base in arguments]
        self.versions = list(self.placeholders)
        # The function gets stand-ins, which tell a tensor that it was passed from the same tensor in its closure.
        self.stand_ins = [holding(node) for node in self.placeholders]
        self.places = {id(base): place for place, base in enumerate(self.stand_ins)}
        self.also_captured: dict[int, Tensor] = {}
        self.local: dict[int, Tensor] = {}
        self.actions: list[tuple[Callable[[], Any], Node | None]] = []
        self.kept: list[Node] = []
        self.assumptions: list[tuple[Callable[[], Any], Any]] = []

    def assume(self, read: Callable[[], Any]) -> None:
        """The recording holds only for calls on which `read` gives what it does now."""
        self.assumptions.append((read, read()))

    def on_each_call(self, action: Callable[[], Any], node: Node | None = None) -> None:
        """Leave a change to a random generator to the replays. What it returns becomes the numbers of `node`."""
        self.actions.append((action, node))

    def keep(self, node: Node) -> None:
        """Have each replay compute this node, even if no result needs it."""
        self.kept.append(node)

    def meet(self, tensor: Tensor, is_changed: bool) -> None:
        raise MeetsTracked

    def place_of(self, base: Tensor) -> int:
        if id(base) not in self.places:
            place = next((place for place, known in enumerate(self.outside) if known is base), len(self.outside))
            if place < len(self.outside):
                self.also_captured[place] = base
            else:
                self.outside.append(base)
                self.placeholders.append(leaf(base._type, _PLACEHOLDER))
                self.versions.append(self.placeholders[-1])
            self.places[id(base)] = place
        return self.places[id(base)]

    def adopt(self, base: Tensor) -> None:
        self.local[id(base)] = base

    def version(self, base: Tensor) -> Node:
        return storage.real_version(base) if id(base) in self.local else self.versions[self.place_of(base)]

    def assign(self, base: Tensor, node: Node) -> None:
        if id(base) in self.local:
            base._node = node
        else:
            self.versions[self.place_of(base)] = node


class _Returned(NamedTuple):
    """A tensor in the result. Its base is numbered among the outside ones and then the new ones."""

    base: int
    view: Alias | None
    argument: int | None  # whose view it is, if it starts with that argument's own steps
    is_the_argument: bool


class _Slot:
    """Where a returned tensor goes. It is no tuple, so that it is a leaf of the result's tree."""

    def __init__(self, number: int) -> None:
        self.number = number


class Trace:
    def __init__(self, function: Callable[..., Any], args: Any, kwargs: Any, inputs: Inputs) -> None:
        self.tape = NumberTape(inputs.numbers)
        tracer = _Tracer(inputs.bases)
        passed: list[Tensor] = []
        args, kwargs = trees.map_parts(_substitutor(inputs, tracer, self.tape, passed), (args, kwargs))
        token = active.set(Scope(active.get().settings, tracer, active.get().keys))
        try:
            result = function(*args, **kwargs)
        finally:
            active.reset(token)
            self.tape.is_open = False

        self.returned: list[_Returned] = []
        new_bases: dict[int, Tensor] = {}
        slots: dict[int, _Slot] = {}
        leaves: list[Any] = []
        trees.flatten_parts(result, leaves)
        tensors = list({id(x): x for x in leaves if type(x) is Tensor}.values())
        for tensor in tensors:
            base = alias_of(tensor).base
            new_bases.setdefault(id(base), base) if id(base) in tracer.local else tracer.place_of(base)
        numbering = {key: number for number, key in enumerate(new_bases, len(tracer.outside))} | tracer.places
        for tensor in tensors:
            slots[id(tensor)] = _Slot(len(self.returned))
            self.returned.append(_returned(tensor, numbering, passed))
        self.result = trees.map_parts(lambda x: slots.get(id(x), x), result)
        self.argument_offsets = [alias_of(x).offset for x in passed]

        self.argument_count = len(inputs.bases)
        self.captured = tracer.outside[self.argument_count :]
        self.also_captured, self.assumptions = tracer.also_captured, tracer.assumptions
        self.written = [place for place, node in enumerate(tracer.versions) if node is not tracer.placeholders[place]]
        finals = [tracer.versions[place] for place in self.written] + [
            storage.real_version(x) for x in new_bases.values()
        ]
        self._plan(tracer, finals + tracer.kept)

    def _plan(self, tracer: _Tracer, finals: list[Node]) -> None:
        placeholders, roots = tracer.placeholders, list(dict.fromkeys(finals))
        order, _, self.numbers = walk(roots)
        position = {node: number for number, node in enumerate(order)}
        self.recording = Recording(order)
        self.finals = [position[node] for node in finals]
        self.outputs = (*(number for number, node in enumerate(roots) if is_pending(node)), *self.recording.checks)
        self.loads = [(position[node], place) for place, node in enumerate(placeholders) if node in position]
        # What the function made from Python data. Holding the nodes keeps anything from overwriting them.
        self.constants = {
            number: order[number] for number in self.recording.leaves if order[number] not in placeholders
        }
        for node in self.constants.values():
            if isinstance(node.call, Unavailable):
                raise RuntimeError(node.call.reason)
        self.traced_numbers = [(at, x.slot) for at, x in enumerate(self.numbers) if self.tape.owns(x)]
        starts: dict[Any, int] = dict(zip(order, itertools.accumulate((len(it.numbers) for it in order), initial=0)))
        self.actions = [(action, starts.get(node)) for action, node in tracer.actions]
        self.overwritable = [
            (at, place)
            for at, place in self.loads
            if place in self.written and at not in self.finals and placeholders[place].type.nbytes >= LARGE_BYTES
            if not self.recording.has_externals
        ]

    def accepts(self, inputs: Inputs) -> list[Any] | None:
        """The recording's numbers for this call, if the call would have been recorded the same way."""
        if any(inputs.bases[place] is not base for place, base in self.also_captured.items()):
            return None
        if self.assumptions and any(read() != expected for read, expected in self.assumptions):
            return None
        if self.written and not set(map(id, self.captured)).isdisjoint(map(id, inputs.bases)):
            return None
        if any(base._node is None and is_wrapped(base) for base in self.captured):
            return None
        return self.tape.replay(inputs.numbers)

    def writes_aliased_memory(self, inputs: Inputs) -> bool:
        """Whether a write would reach another base too, through foreign memory. No recording describes that."""
        bases = inputs.bases + self.captured
        shared = {place: base for place, base in enumerate(bases) if base._node is None}
        return any(
            place != other and may_share_memory(shared[place], shared[other])
            for place in self.written
            if place in shared
            for other in shared
        )

    def replay(self, inputs: Inputs, slots: list[Any]) -> Any:
        bases = inputs.bases + self.captured
        numbers = self.numbers[:]
        for at, slot in self.traced_numbers:
            numbers[at] = slots[slot]
        for action, start in self.actions:
            given = action()
            if start is not None:
                numbers[start : start + len(given)] = given
        with evaluation.lock:
            evaluation.evaluate([storage.real_version(bases[place]) for _, place in self.loads])
            donated = tuple([at for at, place in self.overwritable if _can_overwrite(bases[place])])
            work = (self.recording.stages(self.outputs, donated), donated, bases, numbers)
            finals = uninterrupted(self._run, *work) if donated else self._run(*work)
        if heaps:
            for device in {base.device for base in bases if base._node is None}:
                wait_for(device)
        bases += map(holding, finals[len(self.written) :])
        tensors = [self._rebuilt(returned, bases, inputs) for returned in self.returned]
        if type(self.result) is _Slot:
            return tensors[0]
        return trees.map_parts(
            lambda x: tensors[x.number] if type(x) is _Slot else slots[x.slot] if self.tape.owns(x) else x,
            self.result,
        )

    def _run(
        self, stages: list[Stage], donated: tuple[int, ...], bases: list[Tensor], numbers: list[Any]
    ) -> list[Node]:
        nodes = {at: storage.real_version(bases[place]) for at, place in self.loads} | self.constants
        buffers = {at: node.buffer for at, node in nodes.items()}
        results = [(Node(), at) for at in self.outputs]
        for node, at in results:
            node.type = self.recording.types[at]
            nodes[at] = node
        evaluation.run(self.recording, stages, buffers, numbers, [nodes[at] for at in donated], results)
        finals = [nodes[at] for at in self.finals]
        for number, node in enumerate(finals):
            if type(node.buffer) is ForeignBuffer:
                owner = bases[self.written[number]] if number < len(self.written) else None
                if owner is None or storage.real_version(owner).buffer is not node.buffer:
                    # Foreign memory, as after `y[...] = shared`, would go on changing.
                    finals[number] = leaf(node.type, cloned(node.buffer, node.type))
        for place, node in zip(self.written, finals):
            if bases[place]._node is not None:
                bases[place]._node = node
            elif node.buffer is not storage.real_version(bases[place]).buffer:
                overwrite_shared(bases[place], holding(node))
        return finals

    def _rebuilt(self, returned: _Returned, bases: list[Tensor], inputs: Inputs) -> Tensor:
        base, view, argument, is_the_argument = returned
        if argument is not None and is_the_argument:
            return inputs.tensors[argument]
        if view is None:
            return bases[base]
        steps, offset = view.steps, view.offset
        if argument is not None:
            actual = alias_of(inputs.tensors[argument])
            steps = actual.steps + steps[len(actual.steps) :]
            offset += actual.offset - self.argument_offsets[argument]
        return linked(Alias(bases[base], steps, view.type, offset))


def _substitutor(inputs: Inputs, tracer: _Tracer, tape: NumberTape, passed: list[Tensor]) -> Callable[[Any], Any]:
    """Replaces the leaves of the arguments, taken in order, by what the function is recorded on."""
    tensors, numbers = iter(inputs.tensors), iter(tape.inputs)
    stand_ins = dict(zip(map(id, inputs.bases), tracer.stand_ins))

    def substitute(value: Any) -> Any:
        if isinstance(value, float | np.floating):
            return next(numbers)
        if not isinstance(value, Tensor | np.ndarray):
            return value
        base, steps, layout, offset = alias_of(next(tensors))
        traced = tuple(ViewStep(step.call, tuple(next(numbers) for _ in step.numbers)) for step in steps)
        passed.append(linked(Alias(stand_ins[id(base)], traced, layout, offset)) if steps else stand_ins[id(base)])
        return passed[-1]

    return substitute


def _returned(tensor: Tensor, numbering: dict[int, int], passed: list[Tensor]) -> _Returned:
    view = alias_of(tensor)
    argument = next((number for number, x in enumerate(passed) if x is tensor), None)
    if argument is not None:
        return _Returned(numbering[id(view.base)], None, argument, True)
    starts = (
        number for number, x in enumerate(passed) if view.steps and (alias_of(x).steps or [None])[0] is view.steps[0]
    )
    return _Returned(numbering[id(view.base)], None if view.base is tensor else view, next(starts, None), False)


def _can_overwrite(base: Tensor) -> bool:
    if base._node is None:
        return shared_buffer(base).is_writable
    # Saving the small slices that are still to be read costs less than a copy of the whole.
    evaluation.evaluate(pending_slices(base._node))
    return storage.is_only_holder(base)

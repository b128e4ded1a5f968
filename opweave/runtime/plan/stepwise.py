"""Runs a graph one step at a time on NumPy arrays. Making such a plan costs microseconds, and compiles no graph."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from opweave.opset.graph import Graph, Ref, Step
from opweave.opset.types.expr import Expr
from opweave.opset.types.tensors import ScalarType, TensorType, tensor_type
from opweave.runtime.memory.buffers import Buffer, adopted, as_array, copied_from, window
from opweave.runtime.plan.immediate import form_of, has_form, quietly
from opweave.runtime.settings import Execution
from opweave.runtime.stats import counters


def _types(graph: Graph, device: str) -> list[Any]:
    values: list[Any] = [*graph.inputs, *graph.steps]
    return [ScalarType(it.dtype) if it.shape is None else tensor_type(it.dtype, it.shape, device) for it in values]


class ExternalPlan:
    """For a graph of external kernels: functions on arrays, such as factorisations, that nothing can fuse with."""

    def __init__(self, graph: Graph, device: str) -> None:
        self.graph, self.types = graph, _types(graph, device)

    def run(self, buffers: list[Buffer], numbers: Sequence[Any]) -> list[Buffer]:
        values = [*map(as_array, buffers, self.types), *numbers]
        for steps in self.graph.calls():
            results = run_external(steps[0].op, steps[0].resolved(values.__getitem__))
            values += [checked(it.op, results, it.result, self.types[len(values) + n]) for n, it in enumerate(steps)]
        return [copied_from(values[number], self.types[number]) for number in self.graph.outputs]


def run_external(op: Any, arguments: Sequence[Any]) -> Any:
    try:
        results = quietly().run(op.external, *arguments)
    except np.linalg.LinAlgError as error:
        raise np.linalg.LinAlgError(f"{op}: {error}") from None
    counters.external_calls += 1
    return results


def checked(op: Any, results: Any, number: int, promised: TensorType) -> np.ndarray:
    """A result that differs from what the shape rule promised must not be cast or broadcast to fit."""
    count = len(op.schema.returns)
    if count > 1 and not (isinstance(results, tuple | list) and len(results) == count):
        raise TypeError(f"{op}: its external kernel must give {count} arrays")
    array = np.asarray(results[number] if count > 1 else results)
    if (array.dtype, array.shape) != (promised.dtype.numpy, promised.shape):
        raise TypeError(
            f"{op}: its external kernel gave {array.dtype} of shape {array.shape}, "
            f"and its shape rule says {promised.dtype} of shape {promised.shape}"
        )
    return array


def stepwise_plan(graph: Graph, execution: Execution, donated: Collection[int]) -> StepwisePlan | None:
    """None if a step has no form on arrays."""
    types = _types(graph, "cpu")
    described = [step.resolved(types.__getitem__) for step in graph.steps]
    if not all("write" in it.op.tags or has_form(it.op, given, it.dtype) for it, given in zip(graph.steps, described)):
        return None
    if any(it.dtype.is_half for it in types):
        return None
    forms = [
        None if "write" in step.op.tags else form_of(step.op, given, step.dtype, execution)
        for step, given in zip(graph.steps, described)
    ]
    return StepwisePlan(graph, types, forms, donated)


class StepwisePlan:
    """Values are numbered as in the graph. A view's home is the value whose memory it shows."""

    def __init__(self, graph: Graph, types: list[Any], forms: list[Any], donated: Collection[int]) -> None:
        self._graph, self._types, self._forms, self._donated = graph, types, forms, donated
        first = len(graph.inputs)
        self._homes = list(range(len(types)))
        last_read: dict[int, int] = {}
        for number, step in enumerate(graph.steps, first):
            if step.op.is_view:
                self._homes[number] = self._homes[step.arguments[0].number]
            step.resolved(lambda read, number=number: last_read.__setitem__(read, number))  # type: ignore[misc]
        last_read.update(dict.fromkeys(graph.outputs, len(types)))
        self._dying: dict[int, list[int]] = {}
        self._needed_until = [0] * len(types)
        for value, number in last_read.items():
            self._dying.setdefault(number, []).append(value)
            self._needed_until[self._homes[value]] = max(self._needed_until[self._homes[value]], number)

    def run(self, buffers: list[Buffer], numbers: Sequence[Any]) -> list[Buffer]:
        return quietly().run(self._run, buffers, numbers)

    def _run(self, buffers: list[Buffer], numbers: Sequence[Any]) -> list[Buffer]:
        graph, count = self._graph, len(numbers) - len(self._graph.offsets)
        arrays = [window(it, self._types[at], 0, at in self._donated) for at, it in enumerate(buffers)]
        values: list[Any] = [*arrays, *map(np.asarray, numbers[:count])]
        offsets = dict(zip(graph.offsets, numbers[count:]))

        def arguments(step: Step) -> list[Any]:
            given = step.resolved(values.__getitem__)
            return [offsets[str(it)] if type(it) is Expr else it for it in given] if step.op.offsets else given

        for number, (step, form) in enumerate(zip(graph.steps, self._forms), len(values)):
            result = form(*arguments(step)) if form else self._written(number, values, arguments)
            values.append(np.asarray(result, step.dtype.numpy))
            counters.kernels_launched += not step.op.is_view
            for dead in self._dying.get(number, ()):
                values[dead] = None
        overwritten = {id(arrays[at]): buffers[at] for at in self._donated}
        for buffer in overwritten.values():
            buffer.packed = None
        return [overwritten.get(id(values[at])) or self._stored(at, values[at]) for at in graph.outputs]

    def _written(self, number: int, values: list[Any], arguments: Any) -> np.ndarray:
        steps, first = self._graph.steps, len(self._graph.inputs)
        base, region, source = steps[number - first].arguments
        is_ours = base.number in self._donated or (base.number >= first and self._homes[base.number] == base.number)
        is_last_use = is_ours and self._needed_until[base.number] == number
        whole = np.array(values[base.number], order="C", copy=None if is_last_use else True)
        views: list[Ref] = []
        while region != base:
            views.append(region)
            region = steps[region.number - first].arguments[0]
        target = whole
        for view in reversed(views):
            step = steps[view.number - first]
            target = self._forms[view.number - first](target, *arguments(step)[1:])
        value = values[source.number]
        target[...] = value.copy() if self._homes[source.number] == base.number else value
        return whole

    def _stored(self, number: int, array: np.ndarray) -> Buffer:
        return adopted(np.array(array, order="C", copy=None if self._homes[number] == number else True))

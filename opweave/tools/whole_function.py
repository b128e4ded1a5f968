"""The graph of a function as its caller sees it: with its parameters in order, and its results as it returns them.

The graphs that run are not that. They take what they read in the order in which they read it, literals too, and they
store a result in whatever layout suits its operands.
"""

from __future__ import annotations

import contextlib
import io
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from opweave.opset.graph import Graph, Input, Ref, Step
from opweave.opset.registry import OPERATORS
from opweave.tools.export.capture import Captured, capture, positional_names
from opweave.tools.export.signature import Parameter

_MOST_WRITTEN_ELEMENTS = 256


class Whole(NamedTuple):
    graph: Graph
    notes: list[str]  # where its signature differs from the function's


def whole_function(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Whole:
    """Records the function again, without values. Raises whatever keeps it from being one graph."""
    names = positional_names(function, len(args), kwargs)
    given = dict(zip(names, args)) | dict(kwargs)
    declared = positional_names(function, len(given), {})
    order = [*(name for name in declared if name in given), *(name for name in given if name not in declared)]
    fixed = {name for name in order if not isinstance(given[name], float) and not hasattr(given[name], "shape")}

    def recorded(fixed: set[str]) -> Captured:
        def called(**passed: Any) -> Any:
            values = given | passed
            return function(*map(values.__getitem__, names), **{name: values[name] for name in kwargs})

        # It has printed once already.
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            return capture(called, (), {name: given[name] for name in order if name not in fixed}, keeps_sources=True)

    # The IR has no arithmetic on numbers, so a float stays a parameter only if it goes straight into operators.
    floats = {name for name in order if isinstance(given[name], float)}
    for name in floats:
        try:
            is_parameter = not recorded(fixed | floats - {name}).formulas
        except Exception:
            is_parameter = False
        fixed |= set() if is_parameter else {name}
    captured = recorded(fixed)
    if external := next((step.op for step in captured.graph.steps if step.op.external), None):
        raise ValueError(f"{external} is an external kernel")

    graph = _with_own_parameters(captured)
    notes = [f"{name} = {given[name]!r} is written into this function." for name in order if name in fixed]
    if extra := len(graph.inputs) - len(captured.parameters):
        notes.append(f"After the source's parameters come the tensors that it holds itself, {extra} in all.")
    if captured.written:
        written = ", ".join(parameter.name for parameter in captured.written)
        notes.append(f"After the source's results come the new values of what it writes to: {written}.")
    return Whole(graph, notes)


def _with_own_parameters(captured: Captured) -> Graph:
    old = captured.graph
    inputs = [Input(dtype, shape) for _, dtype, shape in captured.parameters]
    values: list[Any] = list(captured.feeds)
    for number, feed in enumerate(captured.feeds):
        if isinstance(feed, Parameter):
            values[number] = Ref(captured.parameters.index(feed))
        elif isinstance(feed, np.ndarray) and feed.size > _MOST_WRITTEN_ELEMENTS:
            values[number] = Ref(len(inputs))
            inputs.append(old.inputs[number])

    steps: list[Step] = []

    def added(step: Step) -> Ref:
        steps.append(step)
        return Ref(len(inputs) + len(steps) - 1)

    def written_out(array: np.ndarray, like: Input) -> Ref:
        def call(name: str, shape: tuple[int, ...], *arguments: Any) -> Ref:
            return added(Step(OPERATORS[name], arguments, like.dtype, shape))

        def full(shape: tuple[int, ...], element: Any) -> Ref:
            return call("aten.full", shape, shape, element, like.dtype, None, None, None)

        elements = array.ravel().tolist()
        if len(elements) <= 1:
            return full(array.shape, elements[0] if elements else 0)
        flat = call("aten.cat", (array.size,), tuple(full((1,), element) for element in elements), 0)
        return flat if array.ndim == 1 else call("aten.view", array.shape, flat, array.shape)

    for number, given in enumerate(old.inputs):
        if isinstance(values[number], np.ndarray):
            values[number] = written_out(values[number], given)
    for step in old.steps:
        parts = step.parts and values[step.parts.number]
        values.append(added(step._replace(arguments=tuple(step.resolved(values.__getitem__)), parts=parts)))
    return Graph(tuple(inputs), (), tuple(steps), tuple(values[number].number for number in old.outputs))

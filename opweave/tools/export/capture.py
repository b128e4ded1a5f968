"""Records one call of a function as a graph, with all that it depends on besides its arguments."""

from __future__ import annotations

import inspect
import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from opweave.frontend.core import storage, trees
from opweave.frontend.core.conversion import ReadWhileTracing, snapshot
from opweave.frontend.core.recorder import integer_range
from opweave.frontend.core.tensor import Tensor, holding, is_wrapped
from opweave.frontend.core.traced_number import TracedNumber
from opweave.frontend.core.wrappers import bare
from opweave.frontend.kinds.complex.external import ON_PAIRS
from opweave.opset.graph import Graph, Input, Ref, Step
from opweave.opset.types import dtypes
from opweave.opset.types.tensors import ScalarType, TensorType
from opweave.runtime.graph.nodes import OFFSET, Node, is_later_result, is_pending, walk
from opweave.runtime.settings import active
from opweave.tools.export.signature import Parameter, nesting_of
from opweave.tools.export.tracing import Formula, FormulaTape, Tracer, stand_in

# Where an input of the graph comes from.
Feed = Parameter | Formula | np.ndarray | bool | int | float


class Captured(NamedTuple):
    name: str
    parameters: list[Parameter]
    formulas: list[Formula]  # each after those that it uses
    graph: Graph  # gives the results, and then the new value of each of `written`
    feeds: list[Feed]
    nesting: Any
    written: list[Parameter]

    @property
    def results(self) -> list[Input]:
        graph = self.graph
        types = [*graph.inputs, *(Input(step.dtype, step.shape) for step in graph.steps)]
        return [types[number] for number in graph.outputs[: len(graph.outputs) - len(self.written)]]


def capture(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Captured:
    if not callable(function):
        raise TypeError(f"export: expected a function, not {type(function).__name__}")
    if active.get().tracer:
        raise ValueError("cannot export inside a function that is itself being recorded")
    examples = dict(zip(_positional_names(function, len(args), kwargs), args)) | dict(kwargs)
    parameters = [found for name, value in examples.items() if (found := _parameter(name, value))]
    floats = [parameter for parameter in parameters if parameter.shape is None]
    tape, tracer = FormulaTape(floats, [float(examples[parameter.name]) for parameter in floats]), Tracer()

    with tracer.tracing():
        tensors = {parameter: stand_in(parameter) for parameter in parameters if parameter.shape is not None}
        before = {parameter: storage.read(tensor) for parameter, tensor in tensors.items()}
        passed = examples | {parameter.name: x for parameter, x in [*tensors.items(), *zip(floats, tape.inputs)]}
        results: list[Tensor] = []
        result = _called(function, list(passed.values())[: len(args)], {name: passed[name] for name in kwargs})
        nesting = nesting_of(result, results)
        if any(x.dtype.is_complex for x in results):
            raise ValueError("cannot export a complex result; return its parts, or ow.ops.aten.view_as_real of it")
        results = [x.clone() if is_wrapped(x) else x for x in map(bare, results)]
        written = [parameter for parameter, tensor in tensors.items() if storage.read(tensor) is not before[parameter]]
        outputs = [storage.read(tensor) for tensor in (*results, *map(tensors.__getitem__, written))]
    if not outputs:
        raise ValueError("there is nothing to export: the function returns no tensor and writes to no argument")

    arguments = {node: parameter for parameter, node in before.items()}
    graph, feeds = _graph(
        outputs, lambda node: arguments.get(node) or snapshot(tracer.captured.get(node, holding(node))), tape
    )
    name = getattr(function, "__name__", "")
    name = name if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) else "exported"
    return Captured(name, parameters, tape.formulas, graph, feeds, nesting, written)


def _positional_names(function: Callable[..., Any], count: int, kwargs: Mapping[str, Any]) -> list[str]:
    try:
        declared = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        declared = []
    names = [it.name for it in declared if it.kind in (it.POSITIONAL_ONLY, it.POSITIONAL_OR_KEYWORD)][:count]
    if twice := set(names) & set(kwargs):
        raise ValueError(f"the argument '{min(twice)}' is given twice")
    while len(names) < count:
        name = f"arg{len(names)}"
        while name in names or name in kwargs:
            name += "_"
        names.append(name)
    return names


def _parameter(name: str, value: Any) -> Parameter | None:
    """None for a value, such as an axis, that becomes part of the function."""
    if isinstance(value, Tensor | np.ndarray | complex | np.complexfloating) and np.iscomplexobj(value):
        raise ValueError(f"cannot export the complex argument '{name}'; pass its parts, or view_as_real of it")
    if isinstance(value, Tensor | np.ndarray):
        return Parameter(name, dtypes.as_dtype(value.dtype), value.shape)
    if isinstance(value, float | np.floating):
        return Parameter(name, dtypes.float64, None)
    leaves: list[Any] = []
    trees.flatten(value, leaves)
    if any(isinstance(leaf, Tensor | np.ndarray | float | np.floating) for leaf in leaves):
        kind = type(value).__name__
        raise ValueError(f"cannot export the argument '{name}', a {kind} of tensors or floats; pass them one by one")
    return None


def _called(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    try:
        return function(*args, **kwargs)
    except ReadWhileTracing as error:
        refusal = ValueError("cannot export a function that needs the host: it reads a tensor's value")
        raise refusal.with_traceback(error.__traceback__) from None


def _graph(outputs: list[Node], feed_of: Callable[[Node], Feed], tape: FormulaTape) -> tuple[Graph, list[Feed]]:
    order, _, _ = walk(list(dict.fromkeys(outputs)))
    calls = sorted(filter(is_pending, order), key=lambda node: node.serial)
    leaves = [node for node in order if not is_pending(node)]
    inputs = [Input(node.type.dtype, node.type.shape) for node in leaves]
    feeds = list(map(feed_of, leaves))
    repeats = {node for before, node in itertools.pairwise(calls) if is_later_result(node, before)}
    arguments_of = (node.call.arguments for node in calls if node not in repeats)
    number_count = sum(isinstance(given, ScalarType) for arguments in arguments_of for given in arguments)
    refs = {node: Ref(number) for number, node in enumerate(leaves)}
    refs |= {node: Ref(number) for number, node in enumerate(calls, len(leaves) + number_count)}

    def resolve(given: Any, node: Node, args: Iterator[Node], numbers: Iterator[Any]) -> Any:
        if isinstance(given, TensorType):
            return refs[next(args)]
        if isinstance(given, ScalarType):
            number = next(numbers)
            if type(number) is int and node.call.op.is_recorded and integer_range(node.call)[0] == 0:
                number = dtypes.uint64.cast(number)  # a large one was recorded as the int64 with its bits
            feeds.append(tape.meaning(number) if type(number) is TracedNumber else number)
            inputs.append(Input(given.dtype, None))
            return Ref(len(inputs) - 1)
        if isinstance(given, tuple):
            return tuple(resolve(item, node, args, numbers) for item in given)
        return next(numbers) if given is OFFSET else given

    steps: list[Step] = []
    for node in calls:
        op = node.call.op
        if ON_PAIRS in op.tags:
            raise ValueError(f"cannot export {op}, an external kernel that takes or gives complex numbers")
        if node not in repeats:
            arguments = resolve(node.call.arguments, node, iter(node.args), iter(node.numbers))
        # The function runs wherever its arguments are.
        arguments = tuple(None if name == "device" else value for name, value in zip(op.argument_names, arguments))
        parts = refs[node.args[-1]] if op.composite else None
        steps.append(Step(op, arguments, node.type.dtype, node.type.shape, None, node.call.result, parts))
    return Graph(tuple(inputs), (), tuple(steps), tuple(refs[node].number for node in outputs)), feeds

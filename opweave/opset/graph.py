"""A recorded program as plain data: what the runtime keys its plans on, and what the compiler starts from."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from opweave.opset.operator import Operator
from opweave.opset.types.dtypes import DType
from opweave.opset.types.expr import Expr, Shape, Size, symbol


@dataclass(frozen=True)
class Ref:
    """A value of the graph. The inputs are numbered first, then the steps."""

    number: int

    def __repr__(self) -> str:
        return f"%{self.number}"


class Input(NamedTuple):
    dtype: DType
    shape: Shape | None  # None for a run-time number


class Source(NamedTuple):
    file: str
    line: int


class Step(NamedTuple):
    op: Operator
    arguments: tuple[Any, ...]  # in the schema's order; an offset is a symbol
    dtype: DType
    shape: Shape
    source: Source | None = None
    # An operator with several results has a step for each that is needed, one after another.
    result: int = 0
    # For a composite: the value that its parts have computed. The step only puts the operator's name to it.
    parts: Ref | None = None

    def resolved(self, value_of: Callable[[int], Any]) -> list[Any]:
        """The arguments, with `value_of(number)` in place of each reference."""
        return _resolved(self.arguments, value_of)


def _resolved(arguments: tuple[Any, ...], value_of: Callable[[int], Any]) -> list[Any]:
    return [
        value_of(it.number) if type(it) is Ref else tuple(_resolved(it, value_of)) if type(it) is tuple else it
        for it in arguments
    ]


@cache
def _size_arguments(op: Operator) -> list[int]:
    return [at for at, declared in enumerate(op.schema.arguments) if declared.type.base == "SymInt"]


class Graph(NamedTuple):
    inputs: tuple[Input, ...]  # row-major tensors, then numbers
    offsets: tuple[str, ...]  # symbols whose values arrive with each run
    steps: tuple[Step, ...]
    outputs: tuple[int, ...]

    def shape_of(self, number: int) -> Shape:
        count = len(self.inputs)
        return (self.inputs[number].shape or ()) if number < count else self.steps[number - count].shape

    def calls(self) -> Iterator[list[Step]]:
        """The steps, with those that are results of one call together."""
        steps: list[Step] = []
        for step in self.steps:
            if steps and not (step.result > steps[-1].result and step[:2] == steps[-1][:2]):
                yield steps
                steps = []
            steps.append(step)
        if steps:
            yield steps

    def with_sources(self, model: Graph | None) -> Graph:
        """The graph with the source lines of another that has the same steps, or with none."""
        if not any(step.source for step in (model or self).steps):
            return self
        sources = [step.source for step in model.steps] if model else [None] * len(self.steps)
        return self._replace(steps=tuple(step._replace(source=source) for step, source in zip(self.steps, sources)))

    def with_offsets_in(self, units: Sequence[int]) -> Graph:
        """The same graph, for offsets that are counted in these units."""
        scaled = {symbol(name): unit * symbol(name) for name, unit in zip(self.offsets, units)}

        def changed(given: Any) -> Any:
            return (
                tuple(map(changed, given)) if type(given) is tuple else scaled[given] if type(given) is Expr else given
            )

        return self._replace(steps=tuple(step._replace(arguments=changed(step.arguments)) for step in self.steps))

    def map_sizes(self, change: Callable[[Any], Size]) -> Graph:
        """The graph with `change` applied to every size in it, in a fixed order."""
        inputs = tuple(Input(dtype, shape and tuple(map(change, shape))) for dtype, shape in self.inputs)
        steps = []
        for op, arguments, dtype, shape, *rest in self.steps:
            for at in _size_arguments(op):
                if type(arguments[at]) is tuple:
                    arguments = (*arguments[:at], tuple(map(change, arguments[at])), *arguments[at + 1 :])
            steps.append(Step(op, arguments, dtype, tuple(map(change, shape)), *rest))  # type: ignore[arg-type]
        return Graph(inputs, self.offsets, tuple(steps), self.outputs)

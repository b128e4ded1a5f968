"""Runs a function on tensors and floats that have no values, so that it only records."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn

from opweave.frontend.core import storage
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.core.traced_number import NumberTape, TracedNumber
from opweave.opset.types.tensors import TensorType, tensor_type
from opweave.runtime.graph.nodes import Node, Unavailable, leaf
from opweave.runtime.settings import Scope, active
from opweave.tools.export.dialect import ARITHMETIC
from opweave.tools.export.signature import Parameter

_PLACEHOLDER = Unavailable("this tensor was made while a function was being exported, so it has no value")
_OPERATIONS = {function: name for name, (function, _) in ARITHMETIC.items()}


def placeholder(layout: TensorType) -> Node:
    return leaf(layout, _PLACEHOLDER)


def stand_in(parameter: Parameter) -> Tensor:
    device = active.get().settings.defaults.device
    return storage.new_base(placeholder(tensor_type(parameter.dtype, parameter.shape or (), device)))


class Tracer:
    """Gives a placeholder for each tensor that the function reaches by itself, whatever work is pending behind it."""

    shows_composites = True

    def __init__(self) -> None:
        self.captured: dict[Node, Tensor] = {}
        self._placeholders: dict[int, Node] = {}
        self._local: dict[int, Tensor] = {}

    @contextmanager
    def tracing(self) -> Iterator[None]:
        token = active.set(Scope(active.get().settings, self))
        try:
            yield
        finally:
            active.reset(token)

    def adopt(self, base: Tensor) -> None:
        self._local[id(base)] = base

    def version(self, base: Tensor) -> Node:
        if id(base) in self._local:
            return storage.real_version(base)
        if id(base) not in self._placeholders:
            self._placeholders[id(base)] = node = placeholder(base._type)
            self.captured[node] = base
        return self._placeholders[id(base)]

    def assign(self, base: Tensor, node: Node) -> None:
        if id(base) not in self._local:
            raise ValueError(f"cannot export a write to a captured {base._type} tensor; pass it as an argument")
        base._node = node

    def keep(self, node: Node) -> NoReturn:
        raise ValueError(f"cannot export {node.call.op}, which needs other processes")

    def meet(self, tensor: Tensor, is_changed: bool) -> None:
        """Of a tensor that requires a gradient, only the value is exported."""

    def on_each_call(self, action: Callable[[], Any], node: Node | None = None) -> NoReturn:
        raise ValueError("cannot export a function that uses a random generator; draw outside, and pass the tensor in")


@dataclass(frozen=True, eq=False)
class Formula:
    """One step of arithmetic on float arguments."""

    operation: str
    operands: tuple[Parameter | Formula | float, ...]


class FormulaTape(NumberTape):
    """Where `jit` would leave a guard and record again later, an exported function has no way out."""

    def __init__(self, parameters: Sequence[Parameter], examples: Sequence[float]) -> None:
        super().__init__(examples)
        self._meanings: list[Parameter | Formula] = list(parameters)
        self._depends_on = [parameter.name for parameter in parameters]

    @property
    def formulas(self) -> list[Formula]:
        return [meaning for meaning in self._meanings if isinstance(meaning, Formula)]

    def meaning(self, number: TracedNumber) -> Parameter | Formula:
        return self._meanings[number.slot]

    def derive(self, function: Callable[..., Any], *operands: Any) -> Any:
        if function is operator.pos:
            return operands[0]
        value = function(*(x.value if type(x) is TracedNumber else x for x in operands))
        if function not in _OPERATIONS or not isinstance(value, float):
            self.guard(function, *operands)
        terms = tuple(self.meaning(x) if type(x) is TracedNumber else float(x) for x in operands)
        self._meanings.append(Formula(_OPERATIONS[function], terms))
        self._depends_on.append(self._argument_behind(operands))
        return TracedNumber(self, len(self._meanings) - 1, value)

    def guard(self, function: Callable[..., Any], *operands: Any) -> NoReturn:
        name = self._argument_behind(operands)
        raise ValueError(
            f"cannot export a function that needs the host: it reads the value of the float argument '{name}', "
            f"in {function.__name__}(); compute with ow.asarray({name}), or write the number into the function"
        )

    def _argument_behind(self, operands: Sequence[Any]) -> str:
        return next(self._depends_on[x.slot] for x in operands if type(x) is TracedNumber)

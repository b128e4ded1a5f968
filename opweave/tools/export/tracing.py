"""Runs a function on tensors and floats that have no values, so that it only records."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from opweave.frontend.capture.tracer import Tracer
from opweave.frontend.core import storage
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.core.traced_number import NumberTape, TracedNumber
from opweave.opset.types.dtypes import DType
from opweave.opset.types.tensors import tensor_type
from opweave.runtime.graph.nodes import Node, Unavailable, leaf
from opweave.runtime.settings import active
from opweave.tools.export.dialect import ARITHMETIC
from opweave.tools.export.signature import Parameter

_OPERATIONS = {function: name for name, (function, _) in ARITHMETIC.items()}


class ExportTracer(Tracer):
    """Refuses what a function cannot do once it has left Python."""

    shows_composites = True
    no_value = Unavailable("this tensor was made while a function was being exported, so it has no value")

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        device = active.get().settings.defaults.device
        super().__init__([tensor_type(it.dtype, it.shape or (), device) for it in parameters])

    def made(self, dtype: DType, shape: tuple[int, ...]) -> Tensor:
        """A tensor of the function's own that has no value."""
        return storage.new_base(leaf(tensor_type(dtype, shape, active.get().settings.defaults.device), self.no_value))

    def assign(self, base: Tensor, node: Node) -> None:
        if id(base) not in self.local and self.place_of(base) >= len(self.stand_ins):
            raise ValueError(f"cannot export a write to a captured {base._type} tensor; pass it as an argument")
        super().assign(base, node)

    def keep(self, node: Node) -> NoReturn:
        raise ValueError(f"cannot export {node.call.op}, which needs other processes")

    def meet(self, tensor: Tensor, is_changed: bool) -> None:
        """Of a tensor that requires a gradient, only the value is exported."""

    def on_each_call(self, action: Callable[[], Any], node: Node | None = None) -> NoReturn:
        raise ValueError(
            "cannot export a function that uses a random generator or an optimiser; use it outside, and pass tensors in"
        )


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

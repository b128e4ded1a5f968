"""The key that `ow.autocast` switches on."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

from opweave.frontend.core.arguments import Function
from opweave.frontend.core.dispatcher import call, decompose, redispatch
from opweave.frontend.core.keys import Key, only
from opweave.frontend.core.tensor import Tensor
from opweave.opset.operator import Operator
from opweave.opset.types import dtypes
from opweave.opset.types.dtypes import DType
from opweave.runtime.settings import active

Policy = Callable[..., DType | None]
# For each kind of device its dtype, or None where it is off. The kind None stands for all others.
Choices = frozenset[tuple[str | None, DType | None]]


class Autocast(Key):
    """Above every transform, so that they record the conversions and a backward pass has the matching dtypes."""

    is_replayable = True

    def __init__(self, choices: Choices) -> None:
        super().__init__("autocast", math.inf, self._handle)
        self.choices = dict(choices)

    def _dtype_for(self, x: Any) -> DType | None:
        """None for what keeps its dtype under every policy."""
        if type(x) is not Tensor or not x.dtype.is_float or x.dtype is dtypes.float64:
            return None
        return self.choices.get(x.device.partition(":")[0], self.choices.get(None))

    def converted(self, policy: Policy, arguments: Sequence[Any]) -> list[Any]:
        eligible = [
            x for value in arguments for x in (value if type(value) is tuple else (value,)) if self._dtype_for(x)
        ]
        dtype = policy(self._dtype_for(eligible[0]), {x.dtype for x in eligible}) if eligible else None

        def convert(x: Any) -> Any:
            if type(x) is tuple:
                return tuple(map(convert, x))
            return call("aten._to_copy", x, dtype=dtype) if dtype and self._dtype_for(x) and x.dtype is not dtype else x

        return list(map(convert, arguments))

    def _handle(self, op: Operator, arguments: Sequence[Any]) -> Any:
        if op.autocast is None:
            # The parts of a built-in composite are in dtypes that it has chosen for its accuracy.
            is_inherited = op.composite and op.origin and not op.derivative
            return decompose(op, arguments) if is_inherited else redispatch(self, op, arguments)
        # A copy would not get the write, or be seen by the view.
        free = {at: arguments[at] for at, declared in enumerate(op.schema.arguments) if not declared.type.alias}
        changed = dict(zip(free, self.converted(op.autocast, list(free.values()))))
        return redispatch(self, op, [changed.get(at, value) for at, value in enumerate(arguments)])


def with_policy(policy: Policy) -> Callable[[Function], Function]:
    """Autocast a function that is no operator as a whole, and not call by call."""

    def decorate(function: Function) -> Function:
        @wraps(function)
        def applied(*args: Any, **kwargs: Any) -> Any:
            keys = active.get().keys
            if not keys or not isinstance(keys[0], Autocast):
                return function(*args, **kwargs)
            values = keys[0].converted(policy, [*args, *kwargs.values()])
            with only(keys[1:]):
                return function(*values[: len(args)], **dict(zip(kwargs, values[len(args) :])))

        return applied  # type: ignore[return-value]

    return decorate

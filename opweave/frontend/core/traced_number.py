"""A float argument of a jitted function, while the function is being recorded.

Arithmetic on it is noted and done again, in Python, on each call. Anything that needs its value gets the value, and
leaves a guard: the recording is used again only for calls that would have got the same answer.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

_NUMBERS = (int, float, complex, np.number, np.bool_)


class _Step(NamedTuple):
    function: Callable[..., Any]
    operands: tuple[Any, ...]
    expected: str | None  # for a guard


class NumberTape:
    """The numbers of one recording: its inputs, then what was computed from them."""

    def __init__(self, inputs: Sequence[Any]) -> None:
        self.inputs = [TracedNumber(self, slot, value) for slot, value in enumerate(inputs)]
        self._steps: list[_Step] = []
        # A number that outlives its recording, say in an attribute, is from then on just its value.
        self.is_open = True
        self.latest: list[Any] = []  # the slots of the call that is being replayed

    def owns(self, x: Any) -> bool:
        return type(x) is TracedNumber and x.tape is self

    def _apply(self, function: Callable[..., Any], operands: tuple[Any, ...]) -> Any:
        return function(*(x.value if self.owns(x) else x for x in operands))

    def derive(self, function: Callable[..., Any], *operands: Any) -> Any:
        value = self._apply(function, operands)
        if not self.is_open:
            return value
        if not isinstance(value, float | np.floating):
            return self.guard(function, *operands)
        self._steps.append(_Step(function, operands, None))
        return TracedNumber(self, len(self.inputs) + len(self._steps) - 1, value)

    def guard(self, function: Callable[..., Any], *operands: Any) -> Any:
        answer = self._apply(function, operands)
        if self.is_open:
            # As text, which tells the zeros apart and finds NaN equal to itself.
            self._steps.append(_Step(function, operands, repr(answer)))
        return answer

    def replay(self, inputs: list[Any]) -> list[Any] | None:
        """The value in every slot, or None if a guard fails."""
        slots = inputs[:]
        for function, operands, expected in self._steps:
            slots.append(function(*(slots[x.slot] if self.owns(x) else x for x in operands)))
            if expected is not None and repr(slots[-1]) != expected:
                return None
        self.latest = slots
        return slots


def _pinned(x: Any) -> Any:
    return x.tape.guard(operator.pos, x) if type(x) is TracedNumber else x


def _arithmetic(function: Any, reflected: bool = False) -> Callable[..., Any]:
    def apply(self: TracedNumber, *others: Any) -> Any:
        if not all(isinstance(other, _NUMBERS) for other in others):
            return NotImplemented
        return self.tape.derive(function, *((*others, self) if reflected else (self, *others)))

    return apply


def _guarded(function: Any) -> Callable[..., Any]:
    return lambda self, *others: self.tape.guard(function, self, *others)


def _comparison(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, other: self.tape.guard(function, self, other) if isinstance(other, _NUMBERS) else NotImplemented


class TracedNumber:
    __slots__ = ("slot", "tape", "value")

    def __init__(self, tape: NumberTape, slot: int, value: Any) -> None:
        self.tape = tape
        self.slot = slot
        self.value = value

    # It passes `isinstance(x, float)` without being one, which C code would read behind the guards' back.
    __class__ = property(lambda self: type(self.value))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(_pinned(self), name)

    def __copy__(self) -> TracedNumber:
        return self

    def __deepcopy__(self, memo: Any) -> TracedNumber:
        # A copy of the tape, as `dataclasses.asdict` would make, is never replayed.
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self.value), (_pinned(self),)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(_pinned(self), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if method == "__call__" and not options and all(isinstance(x, _NUMBERS) for x in operands):
            return self.tape.derive(ufunc, *operands)
        return getattr(ufunc, method)(*map(_pinned, operands), **options)

    __hash__, __repr__, __str__, __format__ = map(_guarded, (hash, repr, str, format))
    __float__, __int__, __bool__, __round__ = map(_guarded, (float, int, bool, round))
    __floor__, __ceil__, __trunc__ = map(_guarded, (math.floor, math.ceil, math.trunc))
    __neg__, __pos__, __abs__ = map(_arithmetic, (operator.neg, operator.pos, abs))


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
    setattr(TracedNumber, f"__{_name}__", _arithmetic(getattr(operator, _name)))
    setattr(TracedNumber, f"__r{_name}__", _arithmetic(getattr(operator, _name), reflected=True))
for _name, _reflected in (("__divmod__", False), ("__rdivmod__", True)):
    setattr(TracedNumber, _name, _arithmetic(divmod, _reflected))
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    setattr(TracedNumber, f"__{_name}__", _comparison(getattr(operator, _name)))

"""Matches a call's arguments to a schema, and brings each into the one form that rules and caches see."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import cache, wraps
from typing import Any, TypeVar

import numpy as np

from opweave.backends import check_device
from opweave.frontend.core.tensor import Face, Tensor
from opweave.frontend.core.traced_number import TracedNumber
from opweave.opset.errors import type_name
from opweave.opset.operator import Operator
from opweave.opset.schema import Argument
from opweave.opset.types.dtypes import as_dtype

Function = TypeVar("Function", bound=Callable[..., Any])
Converter = Callable[[Any], Any]

NUMBERS = (int, float, complex, np.generic)
ARGUMENT_ERRORS = (TypeError, ValueError, IndexError, OverflowError)
_REQUIRED: Any = object()
_PLAIN_NUMBERS: tuple[tuple[Any, type], ...] = (
    (np.bool_, bool),
    (int | np.integer, int),
    (float | np.floating, float),
    (complex | np.complexfloating, complex),
)


def public(function: Function, takes_dim: bool = True) -> Function:
    """Accept `dim=` for `axis=`, and name the function in the errors of its arguments."""

    @wraps(function)
    def named(*args: Any, **kwargs: Any) -> Any:
        if takes_dim and "dim" in kwargs and "axis" not in kwargs:
            kwargs["axis"] = kwargs.pop("dim")
        try:
            return function(*args, **kwargs)
        except ARGUMENT_ERRORS as error:
            raise type(error)(f"{function.__name__}: {error}") from None

    return named  # type: ignore[return-value]


def names_errors(function: Function) -> Function:
    """As `public`, for a function with PyTorch's signature, whose `dim` keeps its name."""
    return public(function, takes_dim=False)


def as_number(value: Any) -> Any:
    if type(value) in (float, int, bool, complex):
        return value
    if type(value) is TracedNumber:
        return value if type(value.value) in (float, int) else value.tape.derive(float, value)
    for kinds, plain in _PLAIN_NUMBERS:
        if isinstance(value, kinds):
            return plain(value)
    # A bfloat16 scalar is not one of NumPy's floats.
    is_bfloat16 = isinstance(value, np.generic) and value.dtype.name == "bfloat16"
    if isinstance(value, Tensor) and value.requires_grad:
        raise TypeError("expected a number, and this tensor requires a gradient, which would be lost; detach it")
    if is_bfloat16 or (isinstance(value, Tensor | np.ndarray | Face) and value.ndim == 0):
        return value.item()
    raise TypeError(f"expected a number, not {type_name(value)}")


def as_integer(value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"expected an integer, not {value!r}") from None


def as_integers(value: Any) -> tuple[int, ...]:
    is_one = not isinstance(value, tuple | list | range) and not getattr(value, "ndim", 0)
    return (as_integer(value),) if is_one else tuple(map(as_integer, value))


def _as_float(value: Any) -> Any:
    return number if type(number := as_number(value)) is TracedNumber else float(number)


def _as_string(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"expected a string, not {value!r}")
    return value


_CONVERTERS: dict[str, Converter] = {
    "Scalar": as_number,
    "float": _as_float,
    "Generator": lambda generator: generator,
    "SymBool": bool,
    "int": as_integer,
    "SymInt": as_integer,
    "bool": bool,
    "ScalarType": as_dtype,
    "Device": check_device,
}


def _converter(op: Operator, declared: Argument, as_tensor: Converter) -> Converter:
    convert = as_tensor if declared.type.base == "Tensor" else _CONVERTERS.get(declared.type.base, _as_string)
    if declared.type.is_list and convert is as_integer:
        # One integer stands for all those of an `int[2]`.
        length = declared.type.length
        return (lambda it: as_integers((it,) * length if type(it) is int else it)) if length > 1 else as_integers
    if declared.type.is_list:
        has_gaps = declared.type.suffixes[0] == "?"
        return lambda values: tuple(None if has_gaps and value is None else convert(value) for value in values)
    if convert is as_tensor and "pointwise" in op.tags:
        return lambda value: as_number(value) if isinstance(value, NUMBERS) else as_tensor(value)
    return convert


@cache
def _parameters(op: Operator, as_tensor: Converter) -> list[tuple[str, Any, bool, Converter]]:
    return [
        (
            it.name,
            _REQUIRED if it.default_text is None else it.default,
            it.type.is_optional,
            _converter(op, it, as_tensor),
        )
        for it in op.schema.arguments
    ]


def bind(op: Operator, args: Sequence[Any], kwargs: Mapping[str, Any], as_tensor: Converter) -> list[Any]:
    """The arguments in the schema's order."""
    if len(args) > op.schema.positional_count:
        raise TypeError(f"too many positional arguments for {op.schema}")
    for name in kwargs:
        if name not in op.argument_names[len(args) :]:
            raise TypeError(f"unexpected argument '{name}' for {op.schema}")
    bound = []
    for position, (name, default, is_optional, convert) in enumerate(_parameters(op, as_tensor)):
        value = args[position] if position < len(args) else kwargs.get(name, default)
        if value is _REQUIRED:
            raise TypeError(f"the argument '{name}' is missing from {op.schema}")
        try:
            bound.append(None if value is None and is_optional else convert(value))
        except TypeError as error:
            raise TypeError(f"argument '{name}': {error}") from None
    return bound


def is_operand(value: Any) -> bool:
    return isinstance(value, Tensor | int | float | complex | np.ndarray | np.generic | list | tuple | Face)

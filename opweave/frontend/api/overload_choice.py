"""Picks an overload by the types of a call's arguments, as PyTorch's `torch.ops.aten.add(...)` does."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from opweave.frontend.core.tensor import Tensor
from opweave.frontend.core.traced_number import TracedNumber
from opweave.opset.schema import Schema, Type

_INTEGERS, _BOOLS = (int, np.integer), (bool, np.bool_)
_REALS = (*_INTEGERS, float, np.floating, TracedNumber)
_NUMBERS = (*_REALS, *_BOOLS, complex, np.complexfloating)
_CLASSES: dict[str, tuple[type, ...]] = {
    "Tensor": (Tensor, np.ndarray),
    "Scalar": _NUMBERS,
    "float": _REALS,
    "int": _INTEGERS,
    "SymInt": _INTEGERS,
    "bool": _BOOLS,
    "str": (str,),
}
_LISTS = (list, tuple, range)


def signature(args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Any, ...]:
    """All that `choose` looks at."""
    values = (*args, *kwargs.values()) if kwargs else args
    return *[frozenset(map(type, it)) if isinstance(it, _LISTS) else type(it) for it in values], *kwargs


def _is_one(value: Any, base: str, exactly: bool) -> bool:
    if base not in _CLASSES:
        return not isinstance(value, (*_NUMBERS, *_LISTS, Tensor))
    if not exactly:
        # A number stands for a tensor, and a tensor of rank 0 for a number.
        is_number = isinstance(value, _NUMBERS) and base in ("Tensor", "bool")
        return is_number or isinstance(value, _CLASSES[base]) or (isinstance(value, Tensor) and base != "str")
    return isinstance(value, _CLASSES[base]) and (base in ("bool", "Scalar") or not isinstance(value, _BOOLS))


def _is_of(value: Any, declared: Type, exactly: bool) -> bool:
    if value is None:
        return declared.is_optional
    if isinstance(value, _LISTS):
        return declared.is_list and all(item is None or _is_one(item, declared.base, exactly) for item in value)
    return (not declared.is_list or declared.length > 0 or not exactly) and _is_one(value, declared.base, exactly)


def _named(schema: Schema, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any] | None:
    """The arguments by name, if their number and their names fit."""
    names = [it.name for it in schema.arguments]
    given = {**dict(zip(names, args)), **kwargs}
    has_all = all(it.name in given or it.default_text is not None for it in schema.arguments)
    return (
        given if has_all and len(args) <= schema.positional_count and kwargs.keys() <= {*names[len(args) :]} else None
    )


def choose(name: str, schemas: Sequence[Schema], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Schema:
    fitting = [(schema, given) for schema in schemas if (given := _named(schema, args, kwargs)) is not None]
    for exactly in (True, False):
        for schema, given in fitting:
            if all(_is_of(given[it.name], it.type, exactly) for it in schema.arguments if it.name in given):
                return schema
    if len(fitting) == 1:
        return fitting[0][0]  # whose own error says what is wrong
    kinds = [type(it).__name__ for it in args] + [f"{key}={type(it).__name__}" for key, it in kwargs.items()]
    listed = "".join(f"\n  {schema}" for schema in schemas)
    raise TypeError(f"no overload of {name} takes ({', '.join(kinds)}); there are:{listed}")

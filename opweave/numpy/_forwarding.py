"""Hands a call to NumPy itself, on the arrays' own memory, and gives its arrays back as ours."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from opweave.frontend.core.tensor import Tensor
from opweave.numpy import _native
from opweave.numpy._array import evaluated, ndarray, owner_of, showing, writing
from opweave.opset.types.tensors import MAX_RANK
from opweave.runtime.settings import active

_CONTAINERS = (list, tuple)
_HOLDERS = frozenset((ndarray, Tensor, np.ndarray, *_CONTAINERS))
_Lent = list[tuple[Any, np.ndarray]]


def by_numpy(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], may_write: bool = True
) -> Any:
    """Unless `may_write`, only `out` is written."""
    lent: _Lent = []
    # Pending work among them may hold the old values of one that is written, which would then have to be copied.
    if may_write or "out" in kwargs:
        unwrapped((*args, *kwargs.values()) if kwargs else args, False, lent)
        if not lent:
            return adopted(function(*args, **kwargs), lent)
        lent.clear()
    out = kwargs.get("out")
    with writing(out[0] if type(out) is tuple else out):
        given = unwrapped(args, may_write, lent)
        named = {name: unwrapped(value, may_write or name == "out", lent) for name, value in kwargs.items()}
        return adopted(function(*given, **named), lent)


def overwriting(function: Callable[..., Any]) -> Callable[..., Any]:
    """Ours for a function that writes to its first argument."""

    def call(*args: Any, **kwargs: Any) -> Any:
        with writing(args[0] if args else None):
            return by_numpy(function, args, kwargs)

    return named_like(call, function)


def unwrapped(value: Any, is_written: bool, lent: _Lent, depth: int = 0) -> Any:
    """With NumPy's arrays in place of ours. `lent` gains each array that was given, beside the one that NumPy gets."""
    kind = type(value)
    if kind is ndarray or kind is Tensor:
        ours = value if kind is ndarray else showing(value)
        lent.append((ours, evaluated(ours, is_written)))
        return lent[-1][1]
    if kind in _CONTAINERS and depth <= MAX_RANK and not _HOLDERS.isdisjoint(map(type, value)):
        items = [unwrapped(item, is_written, lent, depth + 1) for item in value]
        return value if all(map(operator.is_, items, value)) else kind(items)
    if isinstance(value, np.ndarray):
        lent.append((value, value))
    return value


def adopted(result: Any, lent: _Lent) -> Any:
    if isinstance(result, _CONTAINERS) and not _HOLDERS.isdisjoint(map(type, result)):
        items = [adopted(item, lent) for item in result]
        return type(result)(*items) if hasattr(result, "_fields") else type(result)(items)
    if type(result) is not np.ndarray:
        return result
    for given, array in lent:
        if result is array:
            return given
    if result.base is None:
        lent.append((ours := owner_of(result), result))
        return ours
    for given, array in lent:
        if _memory_of(result) is _memory_of(array) or np.may_share_memory(result, array):
            # A view of one of NumPy's own arrays stays NumPy's.
            return given._view(result, array) if type(given) is ndarray else result
    if result.flags.writeable and not isinstance(result.base, np.ndarray):
        return result  # on another object's memory, as from `frombuffer`
    if _is_private(result) and not active.get().tracer:
        return owner_of(result.base)._view(result, result.base)
    (copy := result.copy("K")).flags.writeable = result.flags.writeable
    return owner_of(copy)


def _memory_of(array: np.ndarray) -> Any:
    return array if array.base is None else array.base


def _is_private(view: np.ndarray) -> bool:
    """Whether it shows a temporary of NumPy's that nothing else holds."""
    is_plain = type(view.base) is np.ndarray and view.base.base is None and view.base.dtype == view.dtype
    return is_plain and _holders(view) == _ALONE


def _holders(view: np.ndarray) -> int:
    return sys.getrefcount(view.base)


_ALONE = _holders(np.empty(2)[1:])


def _adopted_natively(result: Any, *pairs: Any) -> Any:
    """The pairs are each argument, and what NumPy got for it."""
    lent: _Lent = []
    stack = list(zip(pairs[::2], pairs[1::2]))
    for given, array in stack:
        if isinstance(array, np.ndarray):
            lent.append((given, array))
        elif type(array) in _CONTAINERS and not _HOLDERS.isdisjoint(map(type, array)):
            stack += zip(given, array)
    return adopted(result, lent)


_native.supply({"adopt": _adopted_natively})


def forwarded(function: Callable[..., Any], only_read: int = 0) -> Callable[..., Any]:
    """It may write to any argument but its first `only_read` positional ones."""

    def call(*args: Any, **kwargs: Any) -> Any:
        return by_numpy(function, args, kwargs, not 0 < len(args) <= only_read)

    return _native.function(function, named_like(call, function), only_read)


def named_like(ours: Any, numpys: Any) -> Any:
    ours.__name__ = ours.__qualname__ = getattr(numpys, "__name__", type(numpys).__name__)
    ours.__doc__, ours.__module__ = numpys.__doc__, f"opweave.{getattr(numpys, '__module__', 'numpy')}"
    return ours

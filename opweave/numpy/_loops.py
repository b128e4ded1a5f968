"""Finds the inner loops of ufuncs, for the native entry to call. See `_native.loops`."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from opweave.numpy import _native
from opweave.numpy._elementwise import LOOPS, SPECIAL_EXPONENTS, has_numpys_power, loop_for
from opweave.numpy._recording import COMPILED, SCALARS
from opweave.runtime.settings import active

_WEAK, _NUMERIC = (int, float, complex), "biufc"
# Of floats by a number, ours have NumPy's bits in a tenth of its time.
_DIVISIONS = (np.remainder, np.floor_divide, np.fmod)
_kept: list[Any] = []


class _Ufunc(ctypes.Structure):
    """What follows the header in NumPy's `PyUFuncObject`."""

    _fields_ = (
        ("counts", ctypes.c_int * 4),
        ("loops", ctypes.POINTER(ctypes.c_size_t)),
        ("data", ctypes.POINTER(ctypes.c_size_t)),
    )


class Loops(dict[Any, Any]):
    """`loops[a][b]` is the record of the loop for two operands, or None. An operand is named by its dtype if it is an
    array, and otherwise by its class."""

    __slots__ = ("_find",)

    def __init__(self, find: Callable[..., Any], depth: int = 2) -> None:
        self._find = find if depth == 1 else lambda kind: Loops(partial(find, kind), depth - 1)

    def __missing__(self, kind: Any) -> Any:
        if not isinstance(kind, np.dtype) and kind not in SCALARS:
            return None
        # The native entry borrows what is found, so it must stay here.
        return self.setdefault(kind, self._find(kind)) if np.dtype(kind).kind in _NUMERIC else None


def _record(function: np.ufunc, name: str, dtypes: Any, settings: Any = None, identity: Any = None) -> Any:
    codes = "".join(it.char for it in dtypes)
    if (signature := f"{codes[:-1]}->{codes[-1]}") not in function.types:
        return None
    ufunc, at = _Ufunc.from_address(id(function) + object.__basicsize__), function.types.index(signature)
    label, dtypes = ctypes.create_string_buffer(name.encode()), [np.dtype(it) for it in (codes + codes[-1])[:3]]
    _kept.append((function, label, dtypes, settings, identity))
    words = [ufunc.loops[at], ufunc.data[at] if ufunc.data else 0, ctypes.addressof(label), function.nin]
    words += [id(settings) if settings else 0, id(identity), *map(id, dtypes), *(it.itemsize for it in dtypes)]
    return np.array(words, np.uintp) if ufunc.loops[at] else None


def _elementwise(function: np.ufunc, may_be_ours: bool, exponent: float | None, *kinds: Any) -> Any:
    may_be_ours = may_be_ours or (function in _DIVISIONS and [type(it) is type for it in kinds] == [False, True])
    kinds = tuple(
        it if type(it) is type and it in _WEAK else np.dtype(np.dtype(it).str) for it in kinds[: function.nin]
    )
    try:
        dtypes = function.resolve_dtypes((*kinds, None))
    except TypeError:
        return None
    if any(it.kind not in _NUMERIC for it in dtypes):
        return None  # NumPy compares two of Python's integers as objects.
    if function is np.power and dtypes[-1].kind != "f":
        return None  # NumPy's operator has rules of its own for these.
    settings = active.get().settings
    if may_be_ours and (ours := loop_for(function, kinds, exponent, settings)) is not function:
        return _record(ours, function.__name__, dtypes[-ours.nargs :], settings)
    return _record(function, function.__name__, dtypes)


@cache
def loops_of(function: np.ufunc, exponent: float | None = None) -> Loops:
    """An `exponent` is built into the loops."""
    return Loops(partial(_elementwise, function, function in LOOPS, exponent))


def _reduction(function: np.ufunc, kinds: str, dtype: Any, _: Any) -> Any:
    if dtype not in COMPILED or dtype.kind not in kinds or dtype == np.float16:
        return None
    if function.resolve_dtypes((None, dtype, None), reduction=True) != (dtype,) * 3:
        return None
    identity = function.identity
    if identity is None:
        limits = (-math.inf, math.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        identity = limits[function is np.minimum]
    return _record(function, "reduce", (dtype,) * 3, identity=dtype.type(identity))


_REDUCED_BY: dict[str, tuple[np.ufunc, str]] = {"sum": (np.add, "iuf"), "mean": (np.add, "f")}
_REDUCED_BY |= {"prod": (np.multiply, "iuf"), "max": (np.maximum, "iuf"), "min": (np.minimum, "iuf")}
_REDUCED_BY |= {"any": (np.logical_or, "b"), "all": (np.logical_and, "b")}
# For NumPy's functions and methods: the native entry, and its table.
REDUCTIONS = {
    getattr(owner, name): ("call_mean" if name == "mean" else "call_reduction", Loops(partial(_reduction, *how)))
    for name, how in _REDUCED_BY.items()
    for owner in (np, np.ndarray)
}
REDUCTIONS |= {np.amax: REDUCTIONS[np.max], np.amin: REDUCTIONS[np.min]}
_NUMPYS_POWER = Loops(partial(_elementwise, np.power, False, None))


class _Powers(dict[Any, Any]):
    """The loops of `x ** exponent`, by an exponent that is a Python number."""

    def __missing__(self, exponent: float) -> Loops:
        if has_numpys_power(exponent):
            return _NUMPYS_POWER
        is_special = exponent in SPECIAL_EXPONENTS
        return self.setdefault(exponent, loops_of(np.power, exponent)) if is_special else loops_of(np.power)


_native.supply({"powers": _Powers({0.5: loops_of(np.sqrt)})})

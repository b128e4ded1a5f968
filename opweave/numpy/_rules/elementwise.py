"""Elementwise functions that are no ufuncs, and copies."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from opweave.frontend.api import complex_parts, creation, functions, manipulation
from opweave.frontend.core.dispatcher import as_tensor
from opweave.frontend.core.tensor import Tensor
from opweave.numpy._recording import broadcast_size_of
from opweave.numpy._rules.table import (
    OURS,
    Array,
    Inexact,
    Operand,
    Promoted,
    as_dtype,
    choose,
    is_readable,
    never,
    require,
    rule,
    with_method,
)


@rule(np.where, layout="elementwise", work=broadcast_size_of, gives="arrays")
def where(condition: Array, x: Operand, y: Operand, /) -> Any:
    return choose(as_tensor(condition).astype(bool, copy=False), x, y)


@rule(np.select, layout="elementwise", gives="arrays")
def select(condlist: list[Array], choicelist: list[Operand], default: Operand = 0) -> Any:
    require(len(condlist) == len(choicelist) > 0 and all(it.dtype.is_bool for it in condlist))
    dtype = next(it.dtype for it in (*choicelist, default) if type(it) is Tensor)
    # To NumPy the default's 0 is an integer, and so beside bools it gives integers.
    require(not dtype.is_bool)
    # NumPy refuses some Python integers among unsigned choices.
    require(dtype.kind != "u" or all(type(it) is Tensor for it in choicelist))
    result = default if type(default) is Tensor else creation.full((), default, dtype=dtype)
    for condition, choice in zip(condlist[::-1], choicelist[::-1]):
        result = choose(condition, choice, result)
    return result


def _clip_work(*args: Any, **named: Any) -> int:
    require(len(args) + ("a_min" in named) + ("a_max" in named) != 2)  # NumPy wants both of these, or neither.
    return broadcast_size_of(*args, *named.values())


@rule(np.clip, layout="elementwise", work=_clip_work)
def clip(a: Promoted, a_min: Operand = None, a_max: Operand = None, *, min: Operand = None, max: Operand = None) -> Any:
    require((a_min is None and a_max is None) or (min is None and max is None))
    return _clipped(a, min if a_min is None else a_min, max if a_max is None else a_max)


@rule(np.ndarray.clip, layout="elementwise")
def _clipped(self: Promoted, min: Operand = None, max: Operand = None) -> Any:
    if is_readable(self) and self.dtype.is_integer:
        # NumPy refuses a bound beyond the far end of the dtype.
        require(not (type(min) is int and min > self.dtype.highest))
        require(not (type(max) is int and max < self.dtype.lowest))
    return functions.clip(self, min, max)


@rule(*with_method("round"), np.around, layout="elementwise")
def round_(a: Array, decimals: int = 0) -> Any:
    require(a.dtype.is_float and type(decimals) is int)
    if decimals == 0:
        return OURS["round"](a)
    require(not a.dtype.is_half and abs(decimals) <= 10)  # Larger powers of ten are not exact.
    scale = 10.0 ** abs(decimals)
    return (a * scale).round() / scale if decimals > 0 else (a / scale).round() * scale


@rule(np.nan_to_num, layout="elementwise")
def nan_to_num(x: Array, *, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None) -> Any:
    require(x.dtype.is_float and all(type(it) in (int, float, type(None)) for it in (nan, posinf, neginf)))
    most = float(x.dtype.limits.max)
    finite = choose(x == math.inf, most if posinf is None else posinf, x)
    return choose(x.isnan(), nan, choose(x == -math.inf, -most if neginf is None else neginf, finite))


@rule(np.isclose, layout="elementwise", work=broadcast_size_of)
def isclose(a: Operand, b: Operand, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Any:
    require(type(rtol) in (int, float) and type(atol) in (int, float) and math.isfinite(rtol + atol))
    a, b = (x.astype(np.float64) if type(x) is Tensor and not x.dtype.is_inexact else x for x in (a, b))
    require(all(x.dtype.bits >= 32 if type(x) is Tensor else math.isfinite(x) for x in (a, b)))
    is_near = abs(a - b) <= atol + rtol * abs(b)
    is_close = (is_near & b.isfinite() if type(b) is Tensor else is_near) | (a == b)
    return is_close | (a.isnan() & b.isnan()) if equal_nan and type(a) is type(b) else is_close


@rule(np.allclose, work=broadcast_size_of)
def allclose(a: Operand, b: Operand, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> bool:
    return bool(isclose(a, b, rtol, atol, equal_nan).all())


@rule(np.sinc, layout="elementwise")
def sinc(x: Inexact) -> Any:
    require(x.dtype.is_float and not x.dtype.is_half)
    angle = choose(x == 0, 1e-20, x * math.pi)
    return angle.sin() / angle


@rule(np.copy, layout="own", gives="arrays")
def copy(a: Array) -> Any:
    return a.clone()


@rule(np.ndarray.copy, layout="own", gives="arrays")
def _row_major_copy(self: Array) -> Any:
    return manipulation.reshape(self, self.shape, copy=True)


@rule(np.ndarray.flatten, layout="own")
def flatten(self: Array) -> Any:
    return manipulation.reshape(self, -1, copy=True)


@rule(np.ndarray.astype, layout="own", gives="arrays")
def astype(self: Array, dtype: Any, *, copy: bool = True) -> Any:
    require(copy or self.dtype.numpy != np.dtype(dtype))
    # NumPy warns that this loses the imaginary parts, and our tensors have one byte order.
    require(not self.dtype.is_complex and np.dtype(dtype).isnative)
    return self.astype(np.dtype(dtype))


@rule(np.full_like, layout="own", work=never, gives="arrays")
def full_like(a: Array, fill_value: Any, dtype: Any = None) -> Any:
    return creation.full_like(a, fill_value, dtype=as_dtype(dtype))


def _like(function: Any) -> Any:
    def like(a: Array, dtype: Any = None) -> Any:
        return function(a, dtype=as_dtype(dtype))

    return like


for _name in ("zeros_like", "ones_like", "empty_like"):
    rule(getattr(np, _name), layout="own", work=never, gives="arrays")(_like(getattr(creation, _name)))


@rule(np.real, layout="view", work=never)
def real(val: Array) -> Any:
    return complex_parts.real(val)


@rule(np.imag, layout="view", work=never)
def imag(val: Array) -> Any:
    return complex_parts.imag(val)


@rule(np.angle, work=never)
def angle(z: Inexact) -> Any:
    return complex_parts.angle(z)

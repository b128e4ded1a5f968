"""The usual case of those functions that NumPy has in Python, where its checks take longer than small work does.

Each takes NumPy's arrays and does the same arithmetic as NumPy, or gives None.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
from numpy.linalg import _umath_linalg

from opweave.numpy._recording import wants_errors
from opweave.runtime.plan.immediate import quietly

_DOUBLE = np.dtype(np.float64)
_ALL = slice(None)


def _is_double(x: Any) -> bool:
    return type(x) is np.ndarray and x.dtype is _DOUBLE


def _norm(x: Any, /) -> Any:
    return np.sqrt(x.dot(x)) if _is_double(x) and x.ndim == 1 and x.flags.c_contiguous else None


def _cross(a: Any, b: Any, /) -> Any:
    if not (_is_double(a) and _is_double(b) and a.shape == b.shape == (3,)):
        return None
    (x, y, z), (u, v, w) = a.tolist(), b.tolist()
    product = [y * w - z * v, z * u - x * w, x * v - y * u]
    return np.array(product) if math.isfinite(sum(product)) and not wants_errors() else None


def _roll(a: Any, shift: Any, /, axis: Any = None) -> Any:
    if type(a) is not np.ndarray or type(shift) is not int or not a.size:
        return None
    axis = 0 if axis is None and a.ndim == 1 else axis
    if type(axis) is not int or not -a.ndim <= axis < a.ndim:
        return None
    result, before, shift = np.empty_like(a), (_ALL,) * (axis % a.ndim), shift % a.shape[axis]
    cut = a.shape[axis] - shift
    result[*before, shift:], result[*before, :shift] = a[*before, :cut], a[*before, cut:]
    return result


def _diff(a: Any, /) -> Any:
    return a[..., 1:] - a[..., :-1] if _is_double(a) and a.ndim else None


def _outer(a: Any, b: Any, /) -> Any:
    return a[:, None] * b if type(a) is type(b) is np.ndarray and a.ndim == b.ndim == 1 else None


def _solution(function: np.ufunc, a: Any, *others: Any) -> Any:
    """LAPACK's refusal comes as NaNs."""
    if not (_is_double(a) and a.ndim == 2 and 0 < len(a) == a.shape[1]):
        return None
    result = quietly().run(function, a, *others)
    return None if math.isnan(result.item(0)) else result


def _inv(a: Any, /) -> Any:
    return _solution(_umath_linalg.inv, a)


def _solve(a: Any, b: Any, /) -> Any:
    is_usual = _is_double(a) and _is_double(b) and b.ndim == 1 and b.shape == a.shape[:1]
    return _solution(_umath_linalg.solve1, a, b) if is_usual else None


def _tried_first(usual: Callable[..., Any], numpys: Callable[..., Any]) -> Callable[..., Any]:
    code = usual.__code__
    least, most = code.co_argcount - len(usual.__defaults__ or ()), code.co_argcount

    @wraps(numpys)
    def call(*args: Any, **kwargs: Any) -> Any:
        is_usual = least <= len(args) <= most - len(kwargs) and (not kwargs or "axis" in kwargs)
        result = usual(*args, **kwargs) if is_usual else None
        return numpys(*args, **kwargs) if result is None else result

    return call


_CASES: dict[Any, Any] = {np.linalg.norm: _norm, np.cross: _cross, np.roll: _roll, np.diff: _diff, np.outer: _outer}
_CASES |= {np.linalg.inv: _inv, np.linalg.solve: _solve}
WITH_USUAL_CASE = {numpys: _tried_first(usual, numpys) for numpys, usual in _CASES.items()}

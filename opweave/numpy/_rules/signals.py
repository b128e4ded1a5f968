"""Differences, interpolation, convolution and polynomials."""

from __future__ import annotations

from typing import Any

import numpy as np

from opweave.frontend.api import creation, differences, manipulation, searching
from opweave.frontend.core.arguments import as_integers
from opweave.frontend.core.dispatcher import call
from opweave.numpy._recording import size_of
from opweave.numpy._rules.binning import picked
from opweave.numpy._rules.table import Array, Promoted, check, choose, require, rule
from opweave.numpy._rules.views import sliding_window_view
from opweave.opset.rules.shape_rules import normal_axes

_HIGHEST_DEGREE = 64


@rule(np.diff)
def diff(a: Array, n: int = 1, axis: int = -1) -> Any:
    return differences.diff(a, n, axis=axis)


def _slope(f: Any, axis: int, spacing: float, edge_order: int) -> Any:
    def part(start: int, stop: int | None) -> Any:
        return call("aten.slice.Tensor", f, axis, start, stop)

    require(f.shape[axis] > edge_order)
    first, last = [part(at, at + 1) for at in range(3)], [part(-at - 1, -at or None) for at in range(3)]
    if edge_order == 1:
        head, tail = (first[1] - first[0]) / spacing, (last[0] - last[1]) / spacing
    else:
        head = -1.5 / spacing * first[0] + 2.0 / spacing * first[1] + -0.5 / spacing * first[2]
        tail = 0.5 / spacing * last[2] + -2.0 / spacing * last[1] + 1.5 / spacing * last[0]
    return manipulation.concat([head, (part(2, None) - part(0, -2)) / (2.0 * spacing), tail], axis)


@rule(np.gradient)
def gradient(f: Array, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    f = f.astype(np.float64) if f.dtype.is_integer else f
    axes = range(f.ndim) if axis is None else normal_axes(as_integers(axis), f.ndim)
    spacings = (varargs or (1.0,)) * (len(axes) if len(varargs) <= 1 else 1)
    require(f.dtype.is_float and not f.dtype.is_half and edge_order in (1, 2) and len(spacings) == len(axes) > 0)
    # One of NumPy's own numbers would widen float32.
    numbers = (int, float, np.float64, np.int64) if f.dtype.bits == 64 else (int, float)
    require(all(type(it) in numbers and it for it in spacings))
    slopes = tuple(_slope(f, place, float(spacing), edge_order) for place, spacing in zip(axes, spacings))
    return slopes[0] if len(slopes) == 1 else slopes


@rule(np.trapezoid)
def trapezoid(y: Array, x: Array = None, dx: float = 1.0, axis: int = -1) -> Any:
    require(type(dx) in (int, float) and y.dtype.is_float and not y.dtype.is_half)
    require(x is None or (x.shape, x.dtype) == (y.shape, y.dtype))
    widths = dx if x is None else differences.diff(x, axis=axis)
    later, earlier = (call("aten.slice.Tensor", y, axis, *bounds) for bounds in ((1, None), (None, -1)))
    return (widths * (later + earlier) / 2.0).sum(axis)


@rule(np.interp, layout="own", work=lambda x, *args, **kwargs: size_of(x))
def interp(x: Array, xp: Array, fp: Array, left: float | None = None, right: float | None = None) -> Any:
    require(xp.ndim == 1 and xp.shape == fp.shape and 1 < xp.size <= x.size)
    require(not any(it.dtype.is_complex for it in (x, xp, fp)))
    require(all(it is None or isinstance(it, int | float) for it in (left, right)))
    x, xp, fp = (it.astype(np.float64, copy=False) for it in (x, xp, fp))
    slopes = (fp[1:] - fp[:-1]) / (xp[1:] - xp[:-1])
    check((xp[:-1] < xp[1:]) & (slopes * (xp[1:] - xp[:-1])).isfinite())
    place = searching.searchsorted(xp[1:-1], x, side="right")
    inside = picked(slopes, place) * (x - picked(xp, place)) + picked(fp, place)
    inside = choose(x >= xp[-1], fp[-1], choose(x < xp[0], fp[0] if left is None else float(left), inside))
    return inside if right is None else choose(x > xp[-1], float(right), inside)


def _correlation(signal: Any, weights: Any, mode: str, before_if_same: int) -> Any:
    """Each window of the padded signal times the weights, of which there are no more than its elements."""
    require(signal.dtype.is_float and not signal.dtype.is_half and mode in ("full", "same", "valid"))
    if mode != "valid":
        check(weights.isfinite())  # The padding's zeros meet them.
        before = weights.size - 1 if mode == "full" else before_if_same
        after = weights.size - 1 - before * (mode == "same")
        signal = call("aten.constant_pad_nd", signal, (before, after))
    return (sliding_window_view(signal, weights.size) * weights).sum(-1)


def _longer(a: Any, v: Any, *args: Any, **kwargs: Any) -> int:
    return max(size_of(a), size_of(v))


@rule(np.convolve, work=_longer)
def convolve(a: Promoted, v: Promoted, mode: str = "full") -> Any:
    require(a.ndim == v.ndim == 1)
    signal, weights = (v, a) if v.size > a.size else (a, v)
    return _correlation(signal, weights[::-1], mode, weights.size // 2)


@rule(np.correlate, work=_longer)
def correlate(a: Promoted, v: Promoted, mode: str = "valid") -> Any:
    require(a.ndim == v.ndim == 1 and v.size <= a.size)
    return _correlation(a, v, mode, v.size // 2)


@rule(np.polyval, layout="elementwise", work=lambda p, x: size_of(x))
def polyval(p: Promoted, x: Promoted) -> Any:
    require(p.ndim == 1 and p.size <= _HIGHEST_DEGREE and not x.dtype.is_bool)
    y = creation.zeros_like(x)
    for coefficient in p:
        y = y * x + coefficient
    return y

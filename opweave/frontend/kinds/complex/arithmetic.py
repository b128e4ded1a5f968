"""Arithmetic and comparison on parts. A real operand comes as one tensor, so that no zero meets an infinity."""

from __future__ import annotations

import math
from typing import Any

from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.kinds.complex.pairs import Parts

Operand = Parts | Tensor


def where(condition: Tensor, x: Any, y: Any) -> Tensor:
    return call("aten.where.self", condition, x, y)


def constant(value: float, like: Tensor) -> Tensor:
    return call("aten.full", (), value, dtype=like.dtype, device=like.device)


def choose(condition: Tensor, z: Parts, w: Parts) -> Parts:
    return Parts(where(condition, z.re, w.re), where(condition, z.im, w.im))


def add(z: Operand, w: Operand, alpha: Operand | int = 1) -> Any:
    w = w if isinstance(alpha, int) else mul(w, alpha)
    if isinstance(z, Tensor):
        return z + w if isinstance(w, Tensor) else Parts(z + w.re, w.im)
    return Parts(z.re + w, z.im) if isinstance(w, Tensor) else Parts(z.re + w.re, z.im + w.im)


def sub(z: Operand, w: Operand, alpha: Operand | int = 1) -> Any:
    w = w if isinstance(alpha, int) else mul(w, alpha)
    if isinstance(z, Tensor):
        return z - w if isinstance(w, Tensor) else Parts(z - w.re, -w.im)
    return Parts(z.re - w, z.im) if isinstance(w, Tensor) else Parts(z.re - w.re, z.im - w.im)


def neg(z: Parts) -> Parts:
    return Parts(-z.re, -z.im)


def mul(z: Operand, w: Operand) -> Any:
    if isinstance(z, Tensor):
        return z * w if isinstance(w, Tensor) else Parts(z * w.re, z * w.im)
    if isinstance(w, Tensor):
        return Parts(z.re * w, z.im * w)
    return Parts(z.re * w.re - z.im * w.im, z.re * w.im + z.im * w.re)


def square(z: Parts) -> Parts:
    return mul(z, z)


def div(z: Operand, w: Operand) -> Parts:
    """Smith's method, which squares nothing. Operands near the ends of the range are scaled first."""
    if isinstance(z, Tensor):
        z = Parts(z, constant(0, z))
    if isinstance(w, Tensor):
        return Parts(z.re / w, z.im / w)
    z_scale, w_scale = safe_scale(z), safe_scale(w)
    (a, b), (c, d) = mul(z, z_scale), mul(w, w_scale)
    is_wide = abs(c) >= abs(d)
    large, small = where(is_wide, c, d), where(is_wide, d, c)
    ratio = where(large == 0, 0, small / large)
    divisor = where(large == 0, 0, large + small * ratio)
    re = where(is_wide, a + b * ratio, a * ratio + b)
    im = where(is_wide, b - a * ratio, b * ratio - a)
    return mul(Parts(re / divisor, im / divisor), w_scale / z_scale)


# These get a real operand as it is, and not as parts.
TAKE_REALS = (add, sub, mul, div)


def divide_rounding(z: Parts, w: Parts, rounding_mode: str | None) -> Parts:
    if rounding_mode is not None:
        raise TypeError(f"rounding is not defined for {z.re.dtype.complex}")
    return div(z, w)


def safe_scale(z: Parts) -> Tensor:
    """A power of four that keeps a sum of the parts from overflowing, or lifts them clear of the subnormals."""
    limits, size = z.re.dtype.limits, abs(z.re).maximum(abs(z.im))
    lift = where(size < float(limits.tiny / limits.eps), float(limits.eps) ** -2, constant(1, size))
    return where(size > float(limits.max) / 4, 0.25, lift)


def reciprocal(z: Parts) -> Parts:
    return div(constant(1, z.re), z)


def absolute(z: Parts) -> Tensor:
    return z.re.hypot(z.im)


def angle(z: Parts) -> Tensor:
    return z.im.atan2(z.re)


def sign(z: Parts) -> Parts:
    z = mul(z, safe_scale(z))
    size = where(isnan(z), math.nan, absolute(z))
    # One infinite part alone gives the direction.
    is_on_an_axis = z.re.isfinite() | z.im.isfinite()
    return Parts(*(where(is_on_an_axis & ((size == 0) | part.isinf()), part.sign(), part / size) for part in z))


def round_even(z: Parts) -> Parts:
    return Parts(z.re.round(), z.im.round())


def equal(z: Parts, w: Parts) -> Tensor:
    return (z.re == w.re) & (z.im == w.im)


def not_equal(z: Parts, w: Parts) -> Tensor:
    return (z.re != w.re) | (z.im != w.im)


def isnan(z: Parts) -> Tensor:
    return z.re.isnan() | z.im.isnan()


def isinf(z: Parts) -> Tensor:
    return z.re.isinf() | z.im.isinf()


def isfinite(z: Parts) -> Tensor:
    return z.re.isfinite() & z.im.isfinite()

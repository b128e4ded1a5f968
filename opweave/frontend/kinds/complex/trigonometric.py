"""Hyperbolic and trigonometric functions on parts, and their inverses, with the care of `exponential`.

The formulas of `tanh` and of the inverses are from Kahan's "Branch cuts for complex elementary functions".
"""

from __future__ import annotations

import math
from collections.abc import Callable

from opweave.frontend.core.tensor import Tensor
from opweave.frontend.kinds.complex import arithmetic
from opweave.frontend.kinds.complex.arithmetic import choose, constant, where
from opweave.frontend.kinds.complex.exponential import cosine_beside, log_of_size, nears_overflow, sqrt
from opweave.frontend.kinds.complex.pairs import Parts


def _times_i(z: Parts) -> Parts:
    return Parts(-z.im, z.re)


def _rotated(function: Callable[[Parts], Parts], z: Parts) -> Parts:
    """`-i f(iz)`, which for an odd function leads between its hyperbolic and its trigonometric form."""
    re, im = function(_times_i(z))
    return Parts(im, -re)


def _product(x: Tensor, y: Tensor, rest: Tensor) -> Tensor:
    """A zero among the first two factors wins over an infinity or a NaN."""
    zero = constant(0, x)
    return where((x == 0) | (y == 0), zero.copysign(x) * zero.copysign(y), x * y * rest)


def _hyperbolic(a: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """`cosh(a)` and `sinh(a)`, both without a common factor, which comes third."""
    is_large = nears_overflow(abs(a))
    root = (abs(a) * 0.5).exp()
    half = root * 0.5
    return where(is_large, half, a.cosh()), where(is_large, half.copysign(a), a.sinh()), where(is_large, root, 1)


def sinh(z: Parts) -> Parts:
    even, odd, rest = _hyperbolic(z.re)
    return Parts(_product(odd, cosine_beside(*z), rest), _product(even, z.im.sin(), rest))


def cosh(z: Parts) -> Parts:
    even, odd, rest = _hyperbolic(z.re)
    return Parts(even * cosine_beside(*z) * rest, _product(odd, z.im.sin(), rest))


def tanh(z: Parts) -> Parts:
    a, b = z
    t, s = b.tan(), a.sinh()
    secant_squared = 1 + t * t
    divisor = 1 + secant_squared * s * s
    usual = Parts(secant_squared * (1 + s * s).sqrt() * s / divisor, t / divisor)
    decay = (-abs(a)).exp()
    tail = where(a.isinf(), decay.copysign(b), 4 * t / secant_squared * decay * decay)
    is_saturated = a.isinf() | ((abs(a) > 2 - math.log(a.dtype.limits.eps) / 2) & b.isfinite())
    re, im = choose(is_saturated, Parts(constant(1, a).copysign(a), tail), usual)
    return Parts(where(a == 0, a, re), where(b == 0, b, im))


def sin(z: Parts) -> Parts:
    return _rotated(sinh, z)


def cos(z: Parts) -> Parts:
    return cosh(_times_i(z))


def tan(z: Parts) -> Parts:
    return _rotated(tanh, z)


def _dwarfs_one(z: Parts) -> Tensor:
    limit = 4 / float(z.re.dtype.limits.eps)
    return (abs(z.re) > limit) | (abs(z.im) > limit)


def _roots(z: Parts) -> tuple[Parts, Parts, Tensor]:
    """`sqrt(1 - z)`, `sqrt(1 + z)`, and the imaginary part of `asin(z)`."""
    below, above = sqrt(Parts(1 - z.re, -z.im)), sqrt(Parts(1 + z.re, z.im))
    height = (below.re * above.im - above.re * below.im).asinh()
    return below, above, where(_dwarfs_one(z), log_of_size(z) + math.log(2), height).copysign(z.im)


def asin(z: Parts) -> Parts:
    below, above, im = _roots(z)
    re = z.re.atan2(where(_dwarfs_one(z), abs(z.im), below.re * above.re - below.im * above.im))
    return Parts(where(z.re == 0, z.re, re), im)


def acos(z: Parts) -> Parts:
    below, above, im = _roots(z)
    re = where(_dwarfs_one(z), abs(z.im).atan2(z.re), 2 * below.re.atan2(above.re))
    return Parts(where(z.re == 0, math.pi / 2, re), -im)


def asinh(z: Parts) -> Parts:
    return _rotated(asin, z)


def acosh(z: Parts) -> Parts:
    re, im = acos(z)
    return Parts(abs(im), re.copysign(z.im))


def atanh(z: Parts) -> Parts:
    a, b = abs(z.re), z.im
    re = (4 * a / ((1 - a).square() + b * b)).log1p() * 0.25
    # Beside the poles the square of `b` may underflow.
    re = where((a == 1) & (abs(b) < float(b.dtype.limits.eps)), (math.log(2) - abs(b).log()) * 0.5, re)
    im = (2 * b).atan2((1 - a) * (1 + a) - b * b) * 0.5
    is_infinite = arithmetic.isinf(z)
    far = Parts(where(is_infinite, 0, arithmetic.reciprocal(z).re), where(b.isnan(), b, math.pi / 2))
    re, im = choose(is_infinite | (_dwarfs_one(z) & ~arithmetic.isnan(z)), far, Parts(re, im))
    return Parts(where(a == 0, a, re).copysign(z.re), im.copysign(b))


def atan(z: Parts) -> Parts:
    return _rotated(atanh, z)

"""Exponentials, logarithms, roots and powers on parts.

No intermediate value overflows where the result does not. Infinities, NaNs and the signs of zeros are the Array API's.
"""

from __future__ import annotations

import math
from typing import Any

from opweave.frontend.core.tensor import Tensor
from opweave.frontend.kinds.complex import arithmetic
from opweave.frontend.kinds.complex.arithmetic import Operand, absolute, angle, choose, constant, mul, safe_scale, where
from opweave.frontend.kinds.complex.pairs import Parts

# Up to here an integer power is a product, which is exact for small integers.
_LARGEST_MULTIPLIED_POWER = 100


def nears_overflow(x: Tensor) -> Tensor:
    """Whether `exp(x)` must be applied as two factors."""
    return x > math.log(x.dtype.limits.max) - 1


def cosine_beside(a: Tensor, b: Tensor) -> Tensor:
    """`cos(b)` as a factor of `exp(a)`. An infinite or zero size stays so even if the angle is not defined."""
    return where(a.isinf() & ~b.isfinite(), 1, b.cos())


def exp(z: Parts) -> Parts:
    a, b = z
    is_large = nears_overflow(a)
    size = where(is_large, a * 0.5, a).exp()
    rest = where(is_large, size, 1)
    sine = where((a == -math.inf) & ~b.isfinite(), 0, b.sin())
    return Parts(cosine_beside(a, b) * size * rest, where(b == 0, b, sine * size * rest))


def expm1(z: Parts) -> Parts:
    a, b = z
    re, im = exp(z)
    near_zero = a.expm1() * b.cos() - 2 * (b * 0.5).sin().square() + 0
    return Parts(where(abs(a) < 1, near_zero, re - 1), im)


def sigmoid(z: Parts) -> Parts:
    is_negative = z.re < 0
    small = exp(choose(is_negative, z, arithmetic.neg(z)))
    above = Parts(where(is_negative, small.re, 1), where(is_negative, small.im, 0))
    return arithmetic.div(above, Parts(small.re + 1, small.im))


def log_of_size(z: Parts) -> Tensor:
    scale = safe_scale(z)
    return absolute(mul(z, scale)).log() - scale.log()


def log(z: Parts) -> Parts:
    large, small = abs(z.re).maximum(abs(z.im)), abs(z.re).minimum(abs(z.im))
    # Near the unit circle, rounding the size would leave no digits of its logarithm.
    near_one = ((large - 1) * (large + 1) + small * small).log1p() * 0.5
    return Parts(where((large > 0.5) & (large < 2), near_one, log_of_size(z)), angle(z))


def log2(z: Parts) -> Parts:
    return Parts(*(part / math.log(2) for part in log(z)))


def log10(z: Parts) -> Parts:
    return Parts(*(part / math.log(10) for part in log(z)))


def log1p(z: Parts) -> Parts:
    a, b = z
    re, im = log(Parts(a + 1, b))
    near_zero = (a * (a + 2) + b * b).log1p() * 0.5
    return Parts(where((abs(a) < 0.5) & (abs(b) < 0.5), near_zero, re), im)


def sqrt(z: Parts) -> Parts:
    a, b = z
    scale = safe_scale(z)
    scaled = mul(z, scale)
    large = ((abs(scaled.re) + absolute(scaled)) * 0.5).sqrt() / scale.sqrt()
    small = where(large == 0, 0, abs(b) / (2 * large))
    re, im = where(a < 0, small, large), where(a < 0, large, small)
    return Parts(where(b.isinf(), math.inf, re), where(b.isinf(), b, im.copysign(b)))


def rsqrt(z: Parts) -> Parts:
    return arithmetic.reciprocal(sqrt(z))


def is_simple_power(x: Any) -> bool:
    """By comparisons alone, so that `jit` records once for all the other floats."""
    return isinstance(x, int | float) and (x == 0.5 or (x % 1 == 0 and abs(x) <= _LARGEST_MULTIPLIED_POWER))


def power(z: Parts, w: Operand | float) -> Parts:
    """An exponent that comes as a number is a simple one."""
    if isinstance(w, int | float):
        return sqrt(z) if w == 0.5 else integer_power(z, int(w))
    re, im = exp(mul(log(z), w))
    c, is_zeroth = (w.re, (w.re == 0) & (w.im == 0)) if isinstance(w, Parts) else (w, w == 0)
    vanishes = (z.re == 0) & (z.im == 0) & (c > 0)
    return Parts(where(is_zeroth, 1, where(vanishes, 0, re)), where(is_zeroth | vanishes, 0, im))


def integer_power(z: Parts, count: int) -> Parts:
    if count < 0:
        return integer_power(arithmetic.reciprocal(z), -count)
    if count == 0:
        return Parts(constant(1, z.re).expand(z.re.shape), constant(0, z.re))
    result: Any = z
    for bit in f"{count:b}"[1:]:
        result = mul(result, result)
        result = mul(result, z) if bit == "1" else result
    return result

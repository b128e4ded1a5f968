"""pow, as exp(y log|x|). The exponential magnifies errors, so the logarithm is carried as a sum of two floats."""

import math

from opweave.opset.builder import Value
from opweave.opset.prims import copysign, fma, trunc, where
from opweave.opset.rules.math.coefficients import EXPM1, LN2, PRECISE_LOG, TWELFTH
from opweave.opset.rules.math.floats import format_of, polynomial, power_of_two, round_product
from opweave.opset.rules.math.logarithm import decompose


def power(x: Value, y: Value) -> Value:
    bias = format_of(x).bias
    log_high, log_low = _precise_log(abs(x))
    high = y * log_high
    low = fma(y, log_low, fma(y, log_high, -high))
    k, exponent = round_product(high, 1 / math.log(2), bias)
    significand = _exp_of_remainder(high, low, k)

    def extreme_or_negative() -> list[Value]:
        # 2**k may be out of range, but its two halves are not.
        first = (exponent + bias) >> 1
        magnitude = significand * power_of_two(first, x.dtype) * power_of_two(exponent + bias - first, x.dtype)
        magnitude = where(high > bias, math.inf, where(high < -bias, 0.0, magnitude))
        return [_apply_special_cases(x, y, magnitude)]

    is_unusual = (x < 0.0) | ~(abs(k) < bias)
    return x.builder.rarely(is_unusual, extreme_or_negative, [significand * power_of_two(exponent, x.dtype)])[0]


def _precise_log(x: Value) -> tuple[Value, Value]:
    """log(x) as high + low. Each `*_low` below is what rounding took from its namesake."""
    f, exponent = decompose(x)
    # log(1 + f) = s + s**3 * series, where s = f / (1 + f / 2).
    half_f = f * 0.5
    reciprocal = 1.0 / (half_f + 1.0)
    s = f * reciprocal
    s_low = fma(-s, half_f, f - s) * reciprocal

    square = s * s
    cube = square * s
    cube_low = fma(fma(s, s, -square), s, fma(square, s, -cube))

    twelfth, twelfth_low = TWELFTH[x.dtype]
    series, series_low = _add_small_product(s.like(twelfth), square, polynomial(square, PRECISE_LOG[x.dtype]))
    log_f, low = _add_small_product(s, cube, series)
    low = fma(cube, series_low + twelfth_low, fma(cube_low, series, low))
    # The slope of the logarithm in s is 1 / (1 - s**2 / 4).
    low = fma(s_low, polynomial(square, (1.0, 1 / 4, 1 / 16)), low)

    ln2, ln2_low = LN2[x.dtype]
    high = fma(exponent, ln2, log_f)
    return high, fma(exponent, ln2_low, fma(exponent, ln2, -high) + log_f + low)


def _add_small_product(base: Value, a: Value, b: Value) -> tuple[Value, Value]:
    """`base + a * b` and its rounding error, for a product well below `base`."""
    total = fma(a, b, base)
    return total, fma(a, b, base - total)


def _exp_of_remainder(high: Value, low: Value, k: Value) -> Value:
    """exp(high + low - k log(2)), within half an ULP before its last rounding, so that exact powers come out exact."""
    ln2, ln2_low = LN2[high.dtype]
    r_high, r_low = fma(k, -ln2, high), fma(k, -ln2_low, low)
    r = r_high + r_low
    head = r_high + 1.0
    head_low = (1.0 - head) + r_high
    return head + fma(r * r, polynomial(r, EXPM1[high.dtype]), r_low + head_low)


def _apply_special_cases(x: Value, y: Value, magnitude: Value) -> Value:
    """The rules of C99 for a negative base, and for the cases where y log|x| is NaN but the power is 1."""
    is_integer = trunc(y) == y
    is_odd = is_integer & (trunc(y * 0.5) != y * 0.5)
    signed = where(is_odd, copysign(magnitude, x), magnitude)
    is_complex = (x < 0.0) & (x > -math.inf) & ~is_integer
    is_one = (y == 0.0) | (x == 1.0) | ((x == -1.0) & (abs(y) == math.inf))
    return where(is_one, 1.0, where(is_complex, math.nan, signed))

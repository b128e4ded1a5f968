"""exp and expm1."""

import math

from opweave.opset.builder import Value
from opweave.opset.prims import fma, where
from opweave.opset.rules.math.coefficients import EXP, EXPM1, LN2
from opweave.opset.rules.math.floats import (
    at_least,
    at_most,
    bits_of,
    format_of,
    polynomial,
    power_of_two,
    round_product,
)


def exp(x: Value) -> Value:
    """exp(x) = exp(r) * 2**k * 2**k. Two equal factors reach the subnormals and infinity with no special case."""
    bias = format_of(x).bias
    limit = 1.5 * bias * math.log(2)
    r, factor = reduce_by_ln2(at_least(at_most(x, limit), -limit), multiple=2)
    # A product that underflows takes x86 a hundred cycles. With the least normal number added, it rounds the same way.
    lift = where(x < (0.999 - bias) * math.log(2), x.like(2.0 ** (1 - bias)), 0)
    lifted = fma(polynomial(r, (1.0, *EXP[x.dtype])) * factor, factor, lift)
    return (bits_of(lifted) - bits_of(lift)).bitcast(x.dtype)


def softmax_weight(x: Value) -> Value:
    """exp(x) for x <= 0, but 0 in place of a subnormal, which would slow down every product that it is a factor of."""
    r, half_scale = reduce_by_ln2(at_least(x, (1 - format_of(x).bias) * math.log(2)), exponent_offset=-1)
    return polynomial(r, [2 * term for term in (1.0, 1.0, *EXPM1[x.dtype])]) * half_scale


def expm1(x: Value) -> Value:
    """expm1(x) = 2**k expm1(r) + (2**k - 1), computed at half its size because 2**k alone can overflow."""
    form = format_of(x)
    clamped = at_least(at_most(x, (form.bias + 1.25) * math.log(2)), -(form.fraction_bits + 4) * math.log(2))
    r, half_scale = reduce_by_ln2(clamped, exponent_offset=-1)
    expm1_r = fma(r * r, polynomial(r, EXPM1[x.dtype]), r)
    half = fma(half_scale, expm1_r, half_scale - 0.5)
    # Halving would cost a subnormal its last bit, and the sum would cost -0 its sign.
    return where(abs(x) < 2.0 ** -(form.fraction_bits + 2), x, half + half)


def reduce_by_ln2(x: Value, multiple: int = 1, exponent_offset: int = 0) -> tuple[Value, Value]:
    """The smallest r with `x = k * multiple * log(2) + r`, and `2**(k + exponent_offset)`."""
    k, exponent = round_product(x, 1 / (multiple * math.log(2)), format_of(x).bias + exponent_offset)
    r = x
    for part in LN2[x.dtype]:
        r = fma(k, -multiple * part, r)
    return r, power_of_two(exponent, x.dtype)

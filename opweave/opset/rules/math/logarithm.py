"""log, log2, log10 and log1p. Each writes its argument as `(1 + f) * 2**exponent`, with 1 + f within sqrt(2) of 1."""

import math

from opweave.opset.builder import Value
from opweave.opset.prims import copysign, fma, where
from opweave.opset.rules.math.coefficients import LOG, LOG10_2
from opweave.opset.rules.math.floats import bits_of, format_of, polynomial
from opweave.opset.types.dtypes import float32, int32


def log(x: Value) -> Value:
    f, exponent = decompose(x)
    return fma(exponent, math.log(2), _log1p_near_zero(f))


def log2(x: Value) -> Value:
    f, exponent = decompose(x)
    return fma(_log1p_near_zero(f), 1 / math.log(2), exponent)


def log10(x: Value) -> Value:
    f, exponent = decompose(x)
    # Two parts make the powers of ten exact.
    high, low = LOG10_2[x.dtype]
    return fma(exponent, high, fma(exponent, low, _log1p_near_zero(f) * math.log10(math.e)))


def log1p(x: Value) -> Value:
    return copysign(log1p_scaled(x), x)


def log1p_scaled(x: Value, doublings: Value | None = None) -> Value:
    """log((1 + x) * 2**doublings). A zero may lose its sign."""
    form = format_of(x)
    total = x + 1.0
    significand, total_exponent = _split_normal(total)
    # The sum has lost the low bits of x, so f is taken from x itself, scaled by 2**-exponent.
    scale = (bits_of(significand) - bits_of(total) + form.bits_of_power(0)).bitcast(x.dtype)
    # That scale underflows for a huge sum, where the low bits of x do not matter.
    f, exponent = x.builder.rarely(
        _is_outside(total, 1 - form.bias, form.bias - 1),
        lambda: (significand - 1.0, _exponent_or_logarithm(total, total_exponent)),
        (fma(x, scale, scale - 1.0), total_exponent),
    )
    if doublings is not None:
        exponent = exponent + doublings
    return fma(exponent, math.log(2), _log1p_near_zero(f))


def decompose(x: Value) -> tuple[Value, Value]:
    """f and the exponent. Unless x is positive and finite, f is some finite number and the exponent is log(x)."""
    form = format_of(x)

    def subnormal_or_special() -> tuple[Value, Value]:
        significand, exponent = _split_normal(x * 2.0**form.fraction_bits)
        return significand, _exponent_or_logarithm(x, exponent - form.fraction_bits)

    is_unusual = _is_outside(x, 1 - form.bias, form.bias + 1)
    significand, exponent = x.builder.rarely(is_unusual, subnormal_or_special, _split_normal(x))
    return significand - 1.0, exponent


def _split_normal(x: Value) -> tuple[Value, Value]:
    """The significand 1 + f and the exponent of a positive normal number."""
    form = format_of(x)
    fraction_mask = (1 << form.fraction_bits) - 1
    root_half = form.bits_of_power(-1) + int((math.sqrt(2) - 1) * 2**form.fraction_bits)
    distance = bits_of(x) - root_half
    significand = ((distance & fraction_mask) + root_half).bitcast(x.dtype)
    if x.dtype is float32:
        return significand, (distance.bitcast(int32) >> form.fraction_bits).to(float32)
    # AVX2 has no signed shift or conversion at 64 bits. Make the exponent the low bits of a float instead.
    biased = (distance + form.bits_of_power(0)) >> form.fraction_bits
    shifted = (biased | form.bits_of_power(form.fraction_bits)).bitcast(x.dtype)
    return significand, shifted - (2.0**form.fraction_bits + form.bias)


def _is_outside(x: Value, low_exponent: int, high_exponent: int) -> Value:
    """Whether `2**low_exponent <= x < 2**high_exponent` fails, in one comparison."""
    low, high = map(format_of(x).bits_of_power, (low_exponent, high_exponent))
    return bits_of(x) - low >= high - low


def _exponent_or_logarithm(x: Value, exponent: Value) -> Value:
    return where(x > 0.0, where(x < math.inf, exponent, x), where(x == 0.0, -math.inf, x.like(math.nan)))


def _log1p_near_zero(f: Value) -> Value:
    if f.dtype is float32:
        return fma(f * f, polynomial(f, LOG[float32]), f)
    # At this precision a division is cheaper than the terms it saves: log1p(f) = 2 atanh(s), and 2 s = f - s f.
    s = f / (f + 2.0)
    square = s * s
    series = polynomial(square, [2 * coefficient for coefficient in LOG[f.dtype]])
    return fma(s, fma(square, series, -f), f)

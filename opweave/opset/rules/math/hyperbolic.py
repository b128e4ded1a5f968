"""sinh, cosh and tanh."""

import math

from opweave.opset.builder import Value
from opweave.opset.prims import copysign, fma
from opweave.opset.rules.math.coefficients import COSH, COTH, SINH
from opweave.opset.rules.math.exponential import reduce_by_ln2
from opweave.opset.rules.math.floats import at_most, bits_of, format_of, polynomial, power_of_two, round_product


def sinh(x: Value) -> Value:
    r, half_sinh, half_cosh = _reduce(abs(x))
    return copysign(_add_remainder(r, half_sinh, half_cosh), x)


def cosh(x: Value) -> Value:
    r, half_sinh, half_cosh = _reduce(abs(x))
    return _add_remainder(r, half_cosh, half_sinh)


def tanh(x: Value) -> Value:
    """With 2 |x| = k log(2) + 2 r and c = r coth(r), exp(2 |x|) is 2**k (c + r) / (c - r)."""
    form = format_of(x)
    magnitude = at_most(abs(x), (form.fraction_bits + 5) * math.log(2) / 2)
    k, exponent = round_product(magnitude, 2 / math.log(2), form.bias - 1)
    # One part of log(2) is enough: tanh flattens faster than the error grows with k.
    r = fma(k, -math.log(2) / 2, magnitude)
    c = polynomial(r * r, (1.0, *COTH[x.dtype]))
    numerator = fma(power_of_two(exponent, x.dtype) - 0.5, c + r, r)
    return copysign(numerator / (numerator + (c - r)), x)


def _reduce(x: Value) -> tuple[Value, Value, Value]:
    """For x = a + r with a = k log(2): r, sinh(a) / 2 and cosh(a) / 2. Halving avoids an early overflow."""
    form = format_of(x)
    r, rising = reduce_by_ln2(at_most(x, (form.bias + 2.25) * math.log(2)), exponent_offset=-2)
    # 2**(-k - 2), by negating the exponent field. It stops falling once it is too small to matter.
    capped = at_most(rising, 2.0**form.fraction_bits)
    falling = (2 * form.bits_of_power(-2) - bits_of(capped)).bitcast(x.dtype)
    return r, rising - falling, rising + falling


def _add_remainder(r: Value, half_value: Value, half_slope: Value) -> Value:
    """f(a + r) = f(a) cosh(r) + f'(a) sinh(r), which holds for both sinh and cosh."""
    square = r * r
    twice_sinh = r * polynomial(square, [2 * coefficient for coefficient in (1.0, *SINH[r.dtype])])
    twice_cosh_excess = square * polynomial(square, [2 * coefficient for coefficient in COSH[r.dtype]])
    return fma(half_value, 2.0, fma(half_slope, twice_sinh, half_value * twice_cosh_excess))

"""erf and erfc."""

from opweave.opset.builder import Value
from opweave.opset.prims import copysign, fma, where
from opweave.opset.rules.math.coefficients import ERF, ERFC, EXP2M1
from opweave.opset.rules.math.exponential import exp
from opweave.opset.rules.math.floats import at_most, format_of, polynomial, power_of_two, round_product
from opweave.opset.types.dtypes import float32, float64

# Here erf has rounded to 1, and the fit ends.
_SATURATED = {float32: 4.0, float64: 6.0}
# Here erfc has rounded to 0, and its fit ends.
_VANISHED = {float32: 10.5, float64: 28.0}


def erf(x: Value) -> Value:
    """erf(x) = 1 - 2**(x P(x)). Evaluated in the manner of expm1, this one formula is accurate near 0 as well."""
    magnitude = at_most(abs(x), _SATURATED[x.dtype])
    rate = polynomial(magnitude, ERF[x.dtype])
    k, exponent = round_product(magnitude, rate, format_of(x).bias)
    r = fma(magnitude, rate, -k)
    scale = power_of_two(exponent, x.dtype)
    # This is -erf(|x|).
    return copysign(fma(scale * r, polynomial(r, EXP2M1[x.dtype]), scale - 1.0), x)


def erfc(x: Value) -> Value:
    """erfc(x) = exp(-x**2) (1 + P(q)) / (1 + 2x), which keeps its relative accuracy where 1 - erf(x) has none."""
    magnitude = at_most(abs(x), _VANISHED[x.dtype])
    # q = (x - 3) / (x + 3), corrected for the rounding of its parts.
    scale = 1.0 / (magnitude + 3.0)
    q = (magnitude - 3.0) * scale
    q = fma(fma(q, -magnitude, fma(q + 1.0, -3.0, magnitude)), scale, q)
    flattened = polynomial(q, ERFC[x.dtype])
    square = magnitude * magnitude
    # exp would magnify the rounding of the square, so what was lost is put back.
    flattened = fma(flattened + 1.0, fma(-magnitude, magnitude, square), flattened)
    # One step of Newton's method, on a residual that 1 + P and 1 + 2x enter unrounded.
    inverse = 1.0 / fma(magnitude, 2.0, 1.0)
    ratio = fma(flattened, inverse, inverse)
    ratio = fma(fma(ratio, -2.0 * magnitude, 1.0) + (flattened - ratio), inverse, ratio)
    tail = ratio * exp(-square)
    return where(x < 0, 2.0 - tail, tail)

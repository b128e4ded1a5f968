"""erf."""

from opweave.opset.builder import Value
from opweave.opset.dtypes import float32, float64
from opweave.opset.math.coefficients import ERF, EXP2M1
from opweave.opset.math.floats import at_most, format_of, polynomial, power_of_two, round_product
from opweave.opset.prims import copysign, fma

# Here erf has rounded to 1, and the fit ends.
_SATURATED = {float32: 4.0, float64: 6.0}


def erf(x: Value) -> Value:
    """erf(x) = 1 - 2**(x P(x)). Evaluated in the manner of expm1, this one formula is accurate near 0 as well."""
    magnitude = at_most(abs(x), _SATURATED[x.dtype])
    rate = polynomial(magnitude, ERF[x.dtype])
    k, exponent = round_product(magnitude, rate, format_of(x).bias)
    r = fma(magnitude, rate, -k)
    scale = power_of_two(exponent, x.dtype)
    # This is -erf(|x|).
    return copysign(fma(scale * r, polynomial(r, EXP2M1[x.dtype]), scale - 1.0), x)

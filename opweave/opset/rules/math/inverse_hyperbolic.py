"""asinh, acosh and atanh, each as log1p of an expression that does not cancel."""

import math

from opweave.opset.builder import Value
from opweave.opset.prims import copysign, fma, sqrt, where
from opweave.opset.rules.math.floats import format_of
from opweave.opset.rules.math.logarithm import log1p_scaled


def asinh(x: Value) -> Value:
    magnitude = abs(x)
    excess = fma(magnitude, magnitude / (sqrt(fma(x, x, 1.0)) + 1.0), magnitude)
    return copysign(_log1p_or_log_of_twice(excess, magnitude), x)


def acosh(x: Value) -> Value:
    above_one = x - 1.0
    excess = above_one + sqrt(fma(above_one, above_one, above_one + above_one))
    return where(x < 1.0, math.nan, _log1p_or_log_of_twice(excess, x))


def atanh(x: Value) -> Value:
    magnitude = abs(x)
    return copysign(log1p_scaled((magnitude + magnitude) / (1.0 - magnitude)) * 0.5, x)


def _log1p_or_log_of_twice(excess: Value, x: Value) -> Value:
    """log1p(excess), but log(2 x) where x is so large that the two agree and `excess` may have overflowed."""
    is_large = x > 2.0 ** format_of(x).fraction_bits
    return log1p_scaled(where(is_large, x, excess), doublings=where(is_large, 1.0, x.like(0.0)))

"""asin, acos, atan and atan2."""

import math

from opweave.opset.builder import Value
from opweave.opset.prims import copysign, fma, sqrt, where
from opweave.opset.rules.math.coefficients import ASIN, ATAN
from opweave.opset.rules.math.floats import polynomial


def asin(x: Value) -> Value:
    is_folded, angle = _folded_asin(abs(x))
    return copysign(where(is_folded, fma(angle, -2.0, math.pi / 2), angle), x)


def acos(x: Value) -> Value:
    is_folded, angle = _folded_asin(abs(x))
    angle = copysign(angle, x)
    return where(is_folded, fma(angle, 2.0, where(x < 0.0, math.pi, x.like(0.0))), math.pi / 2 - angle)


def atan(x: Value) -> Value:
    magnitude = abs(x)
    is_steep = magnitude > 1.0
    slope = where(is_steep, 1.0 / magnitude, magnitude)
    return copysign(_first_quadrant_angle(slope, is_steep), x)


def atan2(y: Value, x: Value) -> Value:
    rise, run = abs(y), abs(x)
    is_steep = rise > run
    slope = where(is_steep, run, rise) / where(is_steep, rise, run)
    # C99 reads 0 / 0 as 0 and inf / inf as 1.
    slope = where(rise == run, where(run == 0.0, run, 1.0), slope)
    angle = _first_quadrant_angle(slope, is_steep)
    return copysign(where(copysign(1.0, x) < 0.0, math.pi - angle, angle), y)


def _folded_asin(x: Value) -> tuple[Value, Value]:
    """Whether x is above 1/2, and then acos(x) / 2 = asin(sqrt((1 - x) / 2)), but otherwise asin(x)."""
    is_folded = x > 0.5
    square = where(is_folded, fma(x, -0.5, 0.5), x * x)
    r = where(is_folded, sqrt(square), x)
    return is_folded, fma(r * square, polynomial(square, ASIN[x.dtype]), r)


def _first_quadrant_angle(slope: Value, is_steep: Value) -> Value:
    """The angle for a slope in [0, 1], which a steep line measures against the vertical."""
    square = slope * slope
    angle = fma(slope * square, polynomial(square, ATAN[slope.dtype]), slope)
    return where(is_steep, math.pi / 2 - angle, angle)

"""Decompositions of the pointwise operators. Their operands arrive promoted and broadcast."""

import math

from opweave.opset import prims
from opweave.opset.builder import Operand, Value, elementwise
from opweave.opset.prims import where
from opweave.opset.rules.math.fixed_powers import three_halves_power, whole_power
from opweave.opset.types import dtypes


def _scaled(y: Value, alpha: Operand) -> Value:
    if not isinstance(alpha, Value):
        return y if alpha == 1 else mul(y, y.like(alpha))
    return mul(y, alpha)


def add(x: Value, y: Value, alpha: Operand) -> Value:
    return x | _scaled(y, alpha) if x.dtype.is_bool else x + _scaled(y, alpha)


def sub(x: Value, y: Value, alpha: Operand) -> Value:
    return x - _scaled(y, alpha)


def mul(x: Value, y: Value) -> Value:
    return x & y if x.dtype.is_bool else x * y


def square(x: Value) -> Value:
    return x * x


def reciprocal(x: Value) -> Value:
    return 1 / x


def rsqrt(x: Value) -> Value:
    return 1 / prims.sqrt(x)


def absolute(x: Value) -> Value:
    return abs(x) if x.dtype.is_signed else x


def sign(x: Value) -> Value:
    # The last branch is zero or NaN; the addition drops the sign of a zero, as NumPy does.
    return where(x > 0, 1, where(x < 0, -1, x + 0))


def _past_floor(remainder: Value, y: Value) -> Value:
    """Whether truncating division stopped one above the floor."""
    return (remainder != 0) & ((remainder < 0) ^ (y < 0))


def _down_to_floor(remainder: Value, y: Value) -> Value:
    """The same for signed integers, as -1 or 0."""
    return where(remainder == 0, 0, (remainder ^ y) >> (y.dtype.bits - 1))


def remainder(x: Value, y: Value) -> Value:
    truncated = prims.rem(x, y)
    if not x.dtype.is_float:
        return truncated + (_down_to_floor(truncated, y) & y) if x.dtype.is_signed else truncated
    return prims.copysign(where(_past_floor(truncated, y), truncated + y, truncated), y)


def floor_divide(x: Value, y: Value) -> Value:
    if not x.dtype.is_float:
        return x / y + _down_to_floor(prims.rem(x, y), y) if x.dtype.is_signed else x / y
    truncated = prims.rem(x, y)
    correction = _past_floor(truncated, y).to(x.dtype)
    # Python's way: taking the remainder off first leaves a quotient within rounding of an integer.
    quotient = (x - truncated) / y - correction
    floored = prims.floor(quotient)
    floored = where(quotient - floored > 0.5, floored + 1, floored)
    return where(y == 0, x / y, where(quotient == 0, prims.copysign(0, x / y), floored))


def divide_rounding(x: Value, y: Value, rounding_mode: str | None) -> Value:
    if rounding_mode == "floor":
        return floor_divide(x, y)
    return trunc(x / y) if rounding_mode == "trunc" else x / y


_LARGEST_WHOLE_POWER = 12


def power(x: Value, exponent: Operand) -> Value:
    if isinstance(exponent, Value):
        return prims.power(x, exponent) if x.dtype.is_float else _integer_power(x, exponent)
    if exponent == 1:
        return x
    if exponent in (2, 3):
        return x * x if exponent == 2 else x * x * x
    if exponent == 0:
        return x.like(1)
    if x.dtype.is_float and exponent == -1:
        return 1 / x
    if exponent in (0.5, -0.5):
        # pow differs from sqrt at -inf and at -0.
        root = where(x == -math.inf, math.inf, prims.sqrt(x) + 0)
        return root if exponent > 0 else 1 / root
    if exponent in (1.5, -1.5):
        return three_halves_power(x, exponent < 0)
    if x.dtype.is_float:
        is_small = float(exponent).is_integer() and abs(exponent) <= _LARGEST_WHOLE_POWER
        return whole_power(x, int(exponent)) if is_small else prims.power(x, x.like(exponent))
    if exponent < 0:
        return _integer_power(x, x.like(exponent))
    half = power(x, exponent // 2)
    return half * half * x if exponent % 2 else half * half


def _integer_power(x: Value, exponent: Value) -> Value:
    result, factor, bits = x.like(1), x, exponent
    for _ in range(x.dtype.bits):
        result = where((bits & 1) != 0, result * factor, result)
        factor, bits = factor * factor, bits >> 1
    return where((exponent < 0) & (abs(x) != 1), 0, result) if x.dtype.is_signed else result


def _rounding(primitive: str, x: Value) -> Value:
    return elementwise(primitive, x) if x.dtype.is_float else x


def floor(x: Value) -> Value:
    return _rounding("floor", x)


def ceil(x: Value) -> Value:
    return _rounding("ceil", x)


def trunc(x: Value) -> Value:
    return _rounding("trunc", x)


def round_even(x: Value) -> Value:
    return _rounding("round", x)


def clamp(x: Value, lowest: Value | None, highest: Value | None) -> Value:
    x = x if lowest is None else prims.maximum(x, lowest)
    return x if highest is None else prims.minimum(x, highest)


def greater(x: Value, y: Value) -> Value:
    return x > y


def greater_equal(x: Value, y: Value) -> Value:
    return x >= y


def isnan(x: Value) -> Value:
    return x != x


def isinf(x: Value) -> Value:
    return abs(x) == math.inf if x.dtype.is_float else x != x


def isfinite(x: Value) -> Value:
    return abs(x) < math.inf if x.dtype.is_float else x == x


def signbit(x: Value) -> Value:
    return (x.bitcast(dtypes.integer(x.dtype.bits, signed=True)) if x.dtype.is_float else x) < 0


def logaddexp(x: Value, y: Value) -> Value:
    # Equal infinities have no difference.
    gap = where(x == y, 0, abs(x - y))
    return prims.maximum(x, y) + prims.log1p(prims.exp(-gap))


def nextafter(x: Value, y: Value) -> Value:
    # Floats of one sign are ordered by size as their bits are. A half steps in its own bits, and compares widened.
    a, b = x.to(x.dtype.working), y.to(x.dtype.working)
    bits, target = (value.bitcast(dtypes.integer(x.dtype.bits, signed=False)) for value in (x, y))
    smallest = (target & (1 << x.dtype.bits - 1)) | 1
    moved = where(a == 0, smallest, where((a < b) ^ (a < 0), bits + 1, bits - 1)).bitcast(x.dtype)
    return where((a != a) | (b != b), math.nan, where(a == b, y, moved))


def relu(x: Value) -> Value:
    return where(x < 0, 0, x)


def leaky_relu(x: Value, negative_slope: Operand) -> Value:
    return where(x > 0, x, x * negative_slope)


def elu(x: Value, alpha: Operand, scale: Operand, input_scale: Operand) -> Value:
    return _scaled(where(x > 0, x, _scaled(elementwise("expm1", _scaled(x, input_scale)), alpha)), scale)


def multiply_add(x: Value, y: Value, z: Value) -> Value:
    return prims.fma(x, y, z) if x.dtype.is_float else x * y + z


def sigmoid(x: Value) -> Value:
    # exp(-|x|) cannot overflow, so the far negative tail keeps its digits.
    small = prims.exp(-abs(x))
    return where(x < 0, small, 1) / (1 + small)


def gelu(x: Value, approximate: str) -> Value:
    if approximate == "tanh":
        return 0.5 * x * (1 + prims.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return 0.5 * x * (1 + prims.erf(x * math.sqrt(0.5)))

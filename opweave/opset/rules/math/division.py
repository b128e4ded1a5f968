"""Integer division and the remainder of floats, in the float instructions that every CPU has vectors of."""

from collections.abc import Callable

from opweave.opset.builder import Value
from opweave.opset.prims import copysign, fma, trunc, where
from opweave.opset.rules.math.floats import FORMATS, format_of
from opweave.opset.types.dtypes import float32, float64

_EXACT_BITS = 50


class Divisor:
    """An integer, and all that a division by it can work out beforehand. Dividing by 0 gives 0, and leaves 0."""

    def __init__(self, y: Value) -> None:
        dtype = float32 if y.dtype.bits <= 16 else float64
        self.y = y
        # A little too large, so that no product with it falls short of a whole quotient.
        self.inverse = where(y == 0, 0, (1 + 2.0 ** (1 - FORMATS[dtype].fraction_bits)) / abs(y.to(dtype)))
        self.sign = y >> (y.dtype.bits - 1) if y.dtype.is_signed else None
        self.unless_zero = -(y != 0).to(y.dtype)

    def quotient(self, x: Value) -> Value:
        """Below 2**50, the excess cannot reach the next whole number."""
        near = x.to(self.inverse.dtype)
        usual = (near * self.inverse).to(x.dtype)
        # The sign comes last, so that the lowest integer over -1 wraps.
        usual = usual if self.sign is None else (usual ^ self.sign) - self.sign
        if x.dtype.bits == 64:
            return x.builder.rarely(abs(near) >= 2.0**_EXACT_BITS, lambda: [x / self.y], [usual])[0]
        return usual

    def remainder(self, x: Value, quotient: Value) -> Value:
        return (x - quotient * self.y) & self.unless_zero


def remainder(x: Value, y: Value, in_full: Callable[[Value, Value], Value]) -> Value:
    """Of floats. `in_full` is given the sizes of the operands, where one step of long division is not enough."""
    size, divisor = abs(x), abs(y)
    times = size / divisor
    is_large = ~(times < 2.0 ** format_of(x).fraction_bits)
    [rest] = x.builder.rarely(is_large, lambda: [in_full(size, divisor)], [division_step(size, divisor, times)])
    return copysign(rest, x)


def division_step(x: Value, y: Value, times: Value) -> Value:
    """Exact if `times = x / y` has no more whole bits than a float. Rounding can make it one too large."""
    rest = fma(-trunc(times), y, x)
    return where(x < y, x, where(rest < 0, rest + y, rest))

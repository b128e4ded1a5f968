"""Facts about the floating-point formats, and the steps that most of the functions share."""

from collections.abc import Sequence
from dataclasses import dataclass

from opweave.opset.builder import Operand, Value
from opweave.opset.prims import fma, where
from opweave.opset.types.dtypes import DType, bfloat16, float16, float32, float64, uint16, uint32, uint64


@dataclass(frozen=True)
class Format:
    unsigned: DType  # the integer of the same width
    fraction_bits: int
    bias: int

    def bits_of_power(self, exponent: int) -> int:
        """The encoding of `2**exponent`."""
        return (exponent + self.bias) << self.fraction_bits

    @property
    def infinity(self) -> int:
        return self.bits_of_power(self.bias + 1)


FORMATS = {
    float16: Format(uint16, 10, 15),
    bfloat16: Format(uint16, 7, 127),
    float32: Format(uint32, 23, 127),
    float64: Format(uint64, 52, 1023),
}


def format_of(x: Value) -> Format:
    return FORMATS[x.dtype]


def bits_of(x: Value) -> Value:
    return x.bitcast(format_of(x).unsigned)


def at_most(x: Value, limit: float) -> Value:
    """One instruction, unlike `prims.minimum`. A NaN stays."""
    return where(x > limit, limit, x)


def at_least(x: Value, limit: float) -> Value:
    """One instruction, unlike `prims.maximum`. A NaN stays."""
    return where(x < limit, limit, x)


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Horner's rule, with the lowest power first."""
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total


def round_product(x: Value, factor: Operand, offset: int = 0) -> tuple[Value, Value]:
    """The integer k nearest `x * factor`: as a float, and as an unsigned integer whose low bits are `k + offset`."""
    # Floats of this size are one apart, so the addition does the rounding.
    shifter = 1.5 * 2.0 ** format_of(x).fraction_bits + offset
    shifted = fma(x, factor, shifter)
    return shifted - shifter, bits_of(shifted)


def power_of_two(biased_exponent: Value, dtype: DType) -> Value:
    """The float whose exponent field is the low bits of `biased_exponent`. A field of 0 gives 0."""
    return (biased_exponent << FORMATS[dtype].fraction_bits).bitcast(dtype)


def negate_if_odd(x: Value, count: Value) -> Value:
    return (bits_of(x) ^ (count << (x.dtype.bits - 1))).bitcast(x.dtype)

"""Conversions from and to float16 and bfloat16, in integer and wider float instructions.

LLVM's own become calls into a library that is not there, on any CPU that lacks the instruction.
"""

from opweave.opset.builder import Value
from opweave.opset.prims import minimum, where
from opweave.opset.rules.math.floats import FORMATS, bits_of, format_of
from opweave.opset.types.dtypes import DType, float16, float32, float64, int32, uint16, uint32

_SIGN = 0x8000


def convert(x: Value, dtype: DType) -> Value:
    """`x.to(dtype)`, where either dtype is a half."""
    if x.dtype.is_half:
        x = _widen(x)
    if not dtype.is_half:
        return x.to(dtype)
    if x.dtype.is_float:
        return _narrow(x, dtype)
    # An integer that float32 would round is infinite in float16, but in bfloat16 it would round twice.
    return _narrow(x.to(float32) if dtype is float16 or x.dtype.bits <= 16 else _to_odd(x), dtype)


def _to_odd(x: Value) -> Value:
    """An integer as a float64 that rounds as it does: the bits that may not fit become one, set if any of them is."""
    if x.dtype.bits < 64:
        return x.to(float64)
    low = (1 << 11) - 1
    sticky = (x | ((x & low) + low)) & ~low
    return where(abs(x.to(float64)) < 2.0**53, x, sticky).to(float64)


def _widen(x: Value) -> Value:
    half, wide = format_of(x), FORMATS[float32]
    bits, shift = bits_of(x).to(uint32), wide.fraction_bits - half.fraction_bits
    if half.bias == wide.bias:
        return (bits << shift).bitcast(float32)
    size = bits & (_SIGN - 1)
    moved = size << shift
    normal = where(size >= half.infinity, moved | wide.infinity, moved + wide.bits_of_power(-half.bias))
    subnormal = size.bitcast(int32).to(float32) * 2.0 ** (1 - half.bias - half.fraction_bits)
    unsigned = where(size < half.bits_of_power(1 - half.bias), bits_of(subnormal), normal)
    return (unsigned | ((bits & _SIGN) << 16)).bitcast(float32)


def _narrow(x: Value, dtype: DType) -> Value:
    """To the nearest, and ties to even."""
    half, wide = FORMATS[dtype], format_of(x)
    size, shift = bits_of(abs(x)), wide.fraction_bits - half.fraction_bits
    # A carry out of the fraction raises the exponent, as far as infinity.
    rounded = size + ((1 << shift - 1) - 1 - wide.bits_of_power(-half.bias)) + ((size >> shift) & 1)
    unsigned = rounded >> shift
    if half.bias != wide.bias:
        # Floats of this size are as far apart as the half's subnormals, so the addition does the rounding.
        exponent = 1 - half.bias + shift
        subnormal = bits_of(abs(x) + 2.0**exponent) - wide.bits_of_power(exponent)
        unsigned = where(abs(x) < 2.0 ** (1 - half.bias), subnormal, minimum(unsigned, half.infinity))
    unsigned = where(x != x, half.infinity | 1 << half.fraction_bits - 1, unsigned)
    return (unsigned | ((bits_of(x) >> x.dtype.bits - 16) & _SIGN)).to(uint16).bitcast(dtype)

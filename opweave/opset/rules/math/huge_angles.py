"""Payne-Hanek reduction: the exact place of a huge angle within its turn, in 128-bit fixed point."""

from itertools import pairwise

from opweave.opset.builder import Value
from opweave.opset.prims import copysign, fma, lookup
from opweave.opset.rules.math.coefficients import PI, TURNS_PER_RADIAN
from opweave.opset.rules.math.floats import bits_of, format_of
from opweave.opset.types.dtypes import float64, int64, uint64


def reduce_huge_angle(x: Value, steps_per_turn: int, add_half_step: bool) -> tuple[Value, Value]:
    """The remainder of x after the nearest whole number of steps, and an integer that is odd if that number is.

    Only a positive x may have a half step added.
    """
    high, low = _fraction_of_turn(abs(x).to(float64))
    step_bits = 65 - steps_per_turn.bit_length()
    half_step = 1 << (step_bits - 1)
    if add_half_step:
        high = high + half_step
    steps = (high + half_step) >> step_bits
    r = _to_radians((high - (steps << step_bits)).bitcast(int64), low).to(x.dtype)
    # x - x is NaN for an infinity, and otherwise 0.
    return fma(r, copysign(1.0, x), x - x), steps.to(format_of(x).unsigned)


def _fraction_of_turn(x: Value) -> tuple[Value, Value]:
    """The first two words after the binary point of x / (2 pi), for a float64 of at least 2**-12."""
    form = format_of(x)
    leading_one = 1 << form.fraction_bits
    significand = (bits_of(x) & (leading_one - 1)) | leading_one
    # The bits of the table before this one contribute only whole turns.
    first_bit = (bits_of(x) >> form.fraction_bits) - (form.bias + form.fraction_bits - 64)
    first_word, shift = (first_bit >> 6).bitcast(int64), first_bit & 63
    words = [lookup(TURNS_PER_RADIAN, first_word + offset, uint64) for offset in range(4)]
    top, middle, bottom = ((word << shift) | (after >> (64 - shift)) for word, after in pairwise(words))

    middle_product = significand * middle
    low = middle_product + _high_word_of_product(significand, bottom)
    carry = (low < middle_product).to(uint64)
    return significand * top + _high_word_of_product(significand, middle) + carry, low


def _high_word_of_product(a: Value, b: Value) -> Value:
    mask = 2**32 - 1
    a_high, a_low, b_high, b_low = a >> 32, a & mask, b >> 32, b & mask
    cross = a_high * b_low + ((a_low * b_low) >> 32)
    other_cross = a_low * b_high + (cross & mask)
    return a_high * b_high + (cross >> 32) + (other_cross >> 32)


def _to_radians(high: Value, low: Value) -> Value:
    """`high * 2**-64 + low * 2**-128` turns, where `high` is signed."""
    # Three pieces of at most 53 bits convert exactly. The unit is 2**-64 turns.
    top = (high & -(2**11)).to(float64)
    middle = (((high & (2**11 - 1)) << 42) | (low >> 22).bitcast(int64)).to(float64) * 2.0**-42
    bottom = (low & (2**22 - 1)).bitcast(int64).to(float64)
    head = top + middle
    tail = fma(bottom, 2.0**-64, (top - head) + middle)
    unit, unit_low, _ = (part * 2.0**-63 for part in PI[float64])
    return fma(head, unit, fma(tail, unit, head * unit_low))

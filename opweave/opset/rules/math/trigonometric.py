"""sin, cos and tan. Each writes its argument as a whole number of half or quarter turns, plus a remainder r."""

import math

from opweave.opset.builder import Value
from opweave.opset.prims import fma, where
from opweave.opset.rules.math.coefficients import COT, PI, SIN
from opweave.opset.rules.math.floats import at_least, at_most, negate_if_odd, polynomial, round_product
from opweave.opset.rules.math.huge_angles import reduce_huge_angle
from opweave.opset.types.dtypes import float32, float64

# Up to here, three parts of pi leave an accurate remainder, within the range that the polynomials are fitted to.
_HUGE = {float32: 2.0**17, float64: 2.0**36}


def sin(x: Value) -> Value:
    return _sine(*_reduce(x, steps_per_turn=2))


def cos(x: Value) -> Value:
    return _sine(*_reduce(abs(x), steps_per_turn=2, add_half_step=True))


def tan(x: Value) -> Value:
    r, quarter_turns = _reduce(x, steps_per_turn=4)
    r_cot_r = polynomial(r * r, (1.0, *COT[x.dtype]))
    is_even = (quarter_turns & 1) == 0
    return where(is_even, r, -r_cot_r) / where(is_even, r_cot_r, r)


def _sine(r: Value, half_turns: Value) -> Value:
    square = r * r
    # Adding 0 makes a zero product positive, so that r = -0 keeps its sign below.
    correction = fma(square, polynomial(square, SIN[r.dtype]), 0.0)
    # Rounding errors can carry a peak just past 1.
    sine = at_least(at_most(fma(r, correction, r), 1.0), -1.0)
    return negate_if_odd(sine, half_turns)


def _reduce(x: Value, steps_per_turn: int, add_half_step: bool = False) -> tuple[Value, Value]:
    """The remainder of x after the nearest whole number of steps, and an integer that is odd if that number is."""
    step_in_pi = 2 / steps_per_turn
    steps_per_radian = 1 / (step_in_pi * math.pi)
    if add_half_step:
        steps, count = round_product(fma(x, steps_per_radian, 0.5), 1.0)
        steps = steps - 0.5
    else:
        steps, count = round_product(x, steps_per_radian)
    r = x
    for part in PI[x.dtype]:
        r = fma(steps, -step_in_pi * part, r)
    # With a half step the caller passes a magnitude.
    is_huge = (x if add_half_step else abs(x)) > _HUGE[x.dtype]
    r, count = x.builder.rarely(is_huge, lambda: reduce_huge_angle(x, steps_per_turn, add_half_step), (r, count))
    return r, count

"""Floats to a power that is known when compiling, by products that carry what each has rounded off. Within 1 ULP."""

import math
from typing import NamedTuple

from opweave.opset.builder import Value
from opweave.opset.prims import copysign, fma, sqrt, where


class _Precise(NamedTuple):
    high: Value
    low: Value | None = None


def _cross_terms(a: _Precise, b: _Precise) -> Value | None:
    if a is b:
        return None if a.low is None else (a.high + a.high) * a.low
    assert a.low is not None, "a power has been rounded"
    return a.low * b.high if b.low is None else fma(a.high, b.low, a.low * b.high)


def _times(a: _Precise, b: _Precise) -> _Precise:
    high, cross = a.high * b.high, _cross_terms(a, b)
    lost = fma(a.high, b.high, -high)
    return _Precise(high, lost if cross is None else lost + cross)


def _factors(base: _Precise, count: int) -> tuple[_Precise, _Precise]:
    """The last product on the way to `base ** count`."""
    rest = count - 1 if count % 2 else count // 2
    part = base if rest == 1 else _times(*_factors(base, rest))
    return part, base if count % 2 else part


def _finished(a: Value, b: Value, correction: Value | None) -> Value:
    """`a * b`, corrected unless something has overflowed or is NaN."""
    plain = a * b
    if correction is None:
        return plain
    refined = fma(a, b, correction)
    return where(abs(refined) < math.inf, copysign(refined, plain), plain)


def whole_power(x: Value, exponent: int) -> Value:
    """For an exponent of at least 2 either way."""
    base = _Precise(x) if exponent > 0 else _Precise(inverse := 1 / x, fma(-inverse, x, 1) * inverse)
    a, b = _factors(base, abs(exponent))
    return _finished(a.high, b.high, _cross_terms(a, b))


def three_halves_power(x: Value, is_inverse: bool) -> Value:
    base = 1 / x if is_inverse else x
    # pow differs from sqrt at -inf.
    base = where(base == -math.inf, math.inf, base) if not is_inverse else where(x == 0, math.inf, base)
    root = sqrt(base)
    excess = fma(-root, root, base) * 0.5
    if is_inverse:
        excess = fma(fma(-base, x, 1) * 1.5, base, excess)
    return _finished(base, root, excess * root)

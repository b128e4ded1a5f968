"""`x * y + z` with one rounding, on whole arrays. NumPy has no such function, and expanded math is mostly this."""

from __future__ import annotations

import math
from fractions import Fraction

import numpy as np

# Between these, no step of the float64 method overflows or underflows.
_TINY, _HUGE = 2.0**-450, 2.0**450
_SPLITTER = 2.0**27 + 1
_BELOW_FLOAT32_TIES = 2**28 - 1


def fma(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    shape = np.broadcast_shapes(x.shape, y.shape, z.shape)
    operands = np.broadcast_arrays(*np.atleast_1d(x, y, z))
    with np.errstate(all="ignore"):
        return (_of_float32 if x.dtype == np.float32 else _of_float64)(*operands).reshape(shape)


def _of_float32(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    """The product is exact in float64. Rounding the sum twice is wrong only if the first rounding lands on a tie."""
    product = np.multiply(x, y, dtype=np.float64)
    total = product + z
    ties = np.nonzero(total.view(np.int64) & _BELOW_FLOAT32_TIES == 0)
    total[ties] = _sum_rounded_to_odd(product[ties], z[ties].astype(np.float64))
    return total.astype(np.float32)


def _of_float64(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Boldo and Melquiond's emulation, and fractions for the few elements that are out of its range."""
    product = x * y
    (x_high, x_low), (y_high, y_low) = _halves(x), _halves(y)
    product_error = x_high * y_high - product + x_high * y_low + x_low * y_high + x_low * y_low
    total, total_error = _two_sum(z, product)
    result = total + _sum_rounded_to_odd(total_error, product_error)

    is_plain = ~np.isfinite(x) | ~np.isfinite(y) | (x == 0) | (y == 0)
    result = np.where(is_plain, product + z, np.where(np.isfinite(z), result, z))
    smaller, larger = np.minimum(abs(x), abs(y)), np.maximum(abs(x), abs(y))
    extreme = ~is_plain & np.isfinite(z) & ((smaller < _TINY) | (larger > _HUGE) | (abs(z) > _HUGE**2))
    result[extreme] = list(map(_by_fractions, x[extreme].tolist(), y[extreme].tolist(), z[extreme].tolist()))
    return result


def _halves(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    scaled = x * _SPLITTER
    high = scaled - (scaled - x)
    return high, x - high


def _two_sum(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    total = a + b
    b_kept = total - a
    return total, (a - (total - b_kept)) + (b - b_kept)


def _sum_rounded_to_odd(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """An inexact sum gets an odd last bit, so that a later rounding still sees which side of a tie it was on."""
    total, error = _two_sum(a, b)
    moves = (abs(error) > 0) & (total.view(np.int64) & 1 == 0)
    return np.where(moves, np.nextafter(total, np.copysign(np.inf, error)), total)


def _by_fractions(x: float, y: float, z: float) -> float:
    exact = Fraction(x) * Fraction(y) + Fraction(z)
    try:
        return float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf

"""Floating-point results in each of PTX's rounding modes."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from opweave.testing.ptx.types import RAW, Type

MODES = ("rn", "rz", "rm", "rp")
TO_INTEGER: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "rn": np.rint,
    "rz": np.trunc,
    "rm": np.floor,
    "rp": np.ceil,
    "rna": lambda x: np.trunc(x + np.copysign(0.5, x)),
}

# Bits of precision, and the largest exponent.
_FORMATS = {"f16": (11, 15), "bf16": (8, 127), "tf32": (11, 127), "f32": (24, 127), "f64": (53, 1023)}


def largest(type: Type) -> float:
    precision, top = _FORMATS[type.element.name]
    return math.ldexp(2 - 2.0 ** (1 - precision), top)


def narrow(x: np.ndarray, type: Type, mode: str) -> np.ndarray:
    """Rounds float64 to a narrower type."""
    if mode == "rn" and type.element.name in ("f32", "f16"):
        return x.astype(type.dtype)
    precision, top = _FORMATS[type.element.name]
    last_place = np.maximum(np.frexp(x)[1], 2 - top) - precision
    rounded = np.ldexp(TO_INTEGER[mode](np.ldexp(x, -last_place)), last_place)
    limit = np.where(_rounds_inwards(x, mode) & np.isfinite(x), largest(type), np.inf)
    return np.where(abs(rounded) > largest(type), np.copysign(limit, x), rounded).astype(type.dtype)


def rounded_sum(a: np.ndarray, b: np.ndarray, type: Type, mode: str) -> np.ndarray:
    """The exact sum of two float64 arrays, rounded once."""
    total = a + b
    b_kept = total - a
    error = (a - (total - b_kept)) + (b - b_kept)
    if mode == "rm":
        total = np.where(total == 0, -(-a - b), total)
    if type.bits == 64:
        return redirect(total, error, mode)
    # An odd last bit tells the next rounding that something was lost.
    moves = (abs(error) > 0) & (total.view(np.int64) & 1 == 0)
    return narrow(np.where(moves, np.nextafter(total, np.copysign(np.inf, error)), total), type, mode)


def redirect(nearest: np.ndarray, error: np.ndarray, mode: str) -> np.ndarray:
    """Turns the float64 nearest to a value into its rounding in `mode`, given the sign of value - nearest."""
    if mode == "rn":
        return nearest
    goal = {"rz": 0.0, "rm": -np.inf, "rp": np.inf}[mode]
    moves = np.where(goal > nearest, error > 0, (goal < nearest) & (error < 0))
    return np.where(moves, np.nextafter(nearest, goal), nearest)


def error_signs(operation: str, nearest: np.ndarray, *operands: np.ndarray) -> np.ndarray:
    """The sign of exact - nearest for a float64 `fma`, `div` or `sqrt`. Slow, and only directed roundings need it."""

    def sign(result: float, *values: float) -> float:
        if not all(map(math.isfinite, values)) or math.isnan(result) or (operation == "div" and values[1] == 0):
            return 0
        if math.isinf(result):
            return -result
        r, a, *rest = map(Fraction, (result, *values))
        error = (
            a - r * r if operation == "sqrt" else a / rest[0] - r if operation == "div" else a * rest[0] + rest[1] - r
        )
        return (error > 0) - (error < 0)

    return np.vectorize(sign, [float])(nearest, *operands)


def flush(x: np.ndarray) -> np.ndarray:
    """Subnormal numbers become zeros of the same sign."""
    smallest = 2.0**-14 if x.dtype == np.float16 else 2.0**-1022 if x.dtype == np.float64 else 2.0**-126
    return np.where(abs(x) < smallest, np.copysign(np.zeros(1, x.dtype), x), x)


def saturate(x: np.ndarray) -> np.ndarray:
    return np.where(x > 0, np.minimum(x, np.ones(1, x.dtype)), np.zeros(1, x.dtype))


def rectify(x: np.ndarray) -> np.ndarray:
    return np.where(x <= 0, np.zeros(1, x.dtype), x)


def canonical(x: np.ndarray) -> np.ndarray:
    """Below double precision, a NaN result has every bit set but the sign."""
    bits = 8 * x.itemsize
    if bits == 64 or not (is_nan := np.isnan(x)).any():
        return x
    return np.where(is_nan, 2 ** (bits - 1) - 1, x.view(RAW[bits])).view(x.dtype)


def _rounds_inwards(x: np.ndarray, mode: str) -> np.ndarray | bool:
    return x > 0 if mode == "rm" else x < 0 if mode == "rp" else mode == "rz"

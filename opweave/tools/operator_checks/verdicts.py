"""How a check ends when it does not pass, and when two results count as the same."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from opweave.opset.types.dtypes import as_dtype

# Of an element's own size plus the result's scale. A half is computed in float32, so it only rounds once.
_EPSILONS, _HALF_EPSILONS = 64, 1


class Failed(AssertionError):
    pass


class Skipped(Exception):
    """The check needs something that is missing here, such as PyTorch."""


class NotApplicable(Exception):
    """The operator has nothing for the check to look at."""


def is_inexact(array: np.ndarray) -> bool:
    return array.dtype.kind not in "biu"


def widened(array: np.ndarray) -> np.ndarray:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def is_close(found: np.ndarray, expected: np.ndarray, exactly: bool = False) -> np.ndarray:
    """For each element. All NaNs are the same."""
    if not is_inexact(found):
        return found == expected
    dtype = as_dtype(found.dtype)
    found, expected = widened(found), widened(expected)
    same = (found == expected) | (np.isnan(found) & np.isnan(expected))
    if exactly:
        return same
    is_finite = np.isfinite(expected)
    scale = max(float(np.median(abs(expected[is_finite]))), 1) if is_finite.any() else 1
    margin = (_HALF_EPSILONS if dtype.is_half else _EPSILONS) * float(dtype.limits.eps) * (abs(expected) + scale)
    return same | (is_finite & (abs(found - expected) <= margin))


def type_text(result: Any) -> str:
    """The same for a tensor and an array."""
    return f"{result.dtype}{list(result.shape)}" if hasattr(result, "shape") else type(result).__name__


def require_types(found: Sequence[Any], expected: Sequence[Any], what: object) -> None:
    ours, theirs = (", ".join(map(type_text, results)) for results in (found, expected))
    if ours != theirs:
        raise Failed(f"{what}: gives {ours}, not {theirs}")


def require_values(found: Sequence[Any], *answers: Sequence[Any], what: object, exactly: bool = False) -> None:
    """Each element must be close to that of one of the answers, which are alike but for rounding."""
    _require(partial(is_close, exactly=exactly), found, answers, what)


def require_near(found: Sequence[Any], answer: Sequence[Any], what: object, epsilons: int, least: float = 0) -> None:
    """Within so many epsilons of the largest element or of `least`, so that a tiny result cannot pass as zero."""

    def is_near(given: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        if not is_inexact(given):
            return given == wanted
        limits, given, wanted = as_dtype(given.dtype).limits, widened(given), widened(wanted)
        scale = abs(wanted[np.isfinite(wanted)]).max(initial=least)
        margin = epsilons * float(limits.eps) * scale + float(limits.smallest_subnormal)
        return is_close(given, wanted, exactly=True) | (abs(given - wanted) <= margin)

    _require(is_near, found, [answer], what)


def _require(agrees: Callable[..., np.ndarray], found: Sequence[Any], answers: Sequence[Any], what: object) -> None:
    for answer in answers:
        require_types(found, answer, what)
    for number, (given, *wanted) in enumerate(zip(found, *answers)):
        if given is None:
            continue
        given, wanted = np.asarray(given), list(map(np.asarray, wanted))
        wrong = ~np.any([agrees(given, it) for it in wanted], axis=0)
        if wrong.any():
            at = tuple(map(int, np.argwhere(wrong)[0]))
            raise Failed(
                f"{what}: result {number} has {given[at]!s} at {list(at)}, not {wanted[0][at]!s}; "
                f"{wrong.sum()} of {wrong.size} elements differ"
            )

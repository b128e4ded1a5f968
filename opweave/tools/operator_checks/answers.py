"""Holds an operator's results to its oracle's, also in dtypes that the oracle lacks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from opweave.opset.operator import Operator
from opweave.tools.operator_checks.oracles import Oracle
from opweave.tools.operator_checks.running import Results
from opweave.tools.operator_checks.samples import Sample
from opweave.tools.operator_checks.verdicts import is_inexact, require_types, require_values, widened


def has_fixed_values(op: Operator) -> bool:
    return op.tags.isdisjoint(("random", "uninitialized"))


def require_repeated(sample: Sample, found: Results, earlier: Results, exactly: bool = False) -> None:
    """Both are our own results, so even random numbers must agree."""
    if "uninitialized" in sample.op.tags:
        require_types(found, earlier, sample)
    else:
        require_values(found, earlier, what=sample, exactly=exactly)


def require_same(sample: Sample, found: Results, *answers: Results) -> None:
    if has_fixed_values(sample.op):
        require_values(found, *answers, what=sample)
    else:
        require_types(found, answers[0], sample)


def answer_if_any(oracle: Oracle, sample: Sample) -> Results | None:
    try:
        return oracle(sample)
    except Exception:
        return None


def in_dtypes_of(found: Results, answer: Results) -> Results:
    def cast(given: Any, wanted: Any) -> Any:
        return (
            wanted.astype(given.dtype) if isinstance(given, np.ndarray) and isinstance(wanted, np.ndarray) else wanted
        )

    return [*map(cast, found, answer), *answer[len(found) :]]


def require_right(oracle: Oracle, sample: Sample, found: Results, dtype: np.dtype[Any]) -> bool:
    """Whether the oracle has an answer to compare with. `dtype` is that of the sample's tensors that name none.

    The oracle's answer in 64 bits counts too: its own rounding may be worse than ours, or it may lack the dtype.
    """

    def wider(change: Callable[[np.ndarray], np.ndarray]) -> Results | None:
        answer = answer_if_any(oracle, sample.changed(lambda array: change(array) if array.dtype == dtype else array))
        return answer and in_dtypes_of(found, answer)

    own = answer_if_any(oracle, sample)
    if is_inexact(np.empty(0, dtype)):
        answers = [own, wider(widened)]
    else:
        answers = [own or wider(lambda array: array.astype(np.int64)) or wider(widened)]
    if known := [answer for answer in answers if answer is not None]:
        require_same(sample, found, *known)
    return bool(known)

"""The checks that every operator gets, from its entry's `samples`, `errors` and `oracle`."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from opweave.opset import dtypes
from opweave.opset.dtypes import DType
from opweave.opset.operator import Operator
from opweave.runtime.settings import context
from opweave.tools.operator_checks.checks import CHECKS, Check, each_dtype
from opweave.tools.operator_checks.samples import usual_dtype
from opweave.tools.operator_checks.verdicts import Failed, NotApplicable, Skipped

__all__ = ["CHECKS", "Failed", "NotApplicable", "Skipped", "Trial", "trials"]


class Trial(NamedTuple):
    """One check of one operator, with `dtype` for the tensors whose samples name none."""

    check: Check
    op: Operator
    dtype: DType

    @property
    def name(self) -> str:
        return f"dtype {self.dtype}" if self.check is each_dtype else self.check.__name__

    def run(self, device: str = "cpu") -> None:
        """Returns on a pass. It raises `Failed`, `Skipped`, `NotApplicable` or what the operator raises."""
        with context(device=device, default_dtype=dtypes.float32), np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            self.check(self.op, self.dtype)


def trials(op: Operator) -> Iterator[Trial]:
    usual = usual_dtype(op)
    for check in CHECKS:
        chosen = [dtype for dtype in dtypes.ALL if dtype is not usual] if check is each_dtype else [usual]
        yield from (Trial(check, op, dtype) for dtype in chosen)

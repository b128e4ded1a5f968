"""The checks that every operator gets, from its entry's `samples`, `errors` and `oracle`."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from opweave.frontend.core.keys import PLAIN
from opweave.opset.operator import Operator
from opweave.opset.types import dtypes
from opweave.opset.types.dtypes import DType
from opweave.runtime.blocks import context
from opweave.tools.operator_checks.calls import CHECKS, Check, each_dtype
from opweave.tools.operator_checks.samples import specs_of, usual_dtype
from opweave.tools.operator_checks.verdicts import Failed, NotApplicable, Skipped

__all__ = ["CHECKS", "Failed", "NotApplicable", "Skipped", "Trial", "lacking", "trials"]


class Outcome(NamedTuple):
    result: str
    why: str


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

    def outcome(self, device: str = "cpu") -> Outcome:
        try:
            self.run(device)
        except NotApplicable as reason:
            return Outcome("n/a", str(reason))
        except Skipped as reason:
            return Outcome("skipped", str(reason))
        except Exception as error:
            text = str(error) if isinstance(error, Failed) else f"{type(error).__name__}: {error}"
            return Outcome("failed", " ".join([text, *getattr(error, "__notes__", ())]))
        return Outcome("passed", "")


def lacking(op: Operator) -> dict[str, str]:
    """The rules that an operator might have and does not, each with what follows from that."""
    is_computed = op.is_recorded or op.external is not None
    has_flops = op.flops or op.composite or not op.origin or op.tags & {"pointwise", "reduction", "view", "moves"}
    rules = {
        "shape": (op.shape or not is_computed, "it cannot be called"),
        "decomposition": (
            is_computed or op.composite or PLAIN in op.kernels,
            f"it runs only where it has a kernel: {', '.join(op.kernels) or 'nowhere'}",
        ),
        "batching": (op.batching or op.composite or not op.origin, "vmap raises on it"),
        "derivative": (op.derivative or op.composite or not op.origin, "a gradient through it raises"),
        "flops": (has_flops, "FlopCounter raises on it"),
        "samples": (any(True for _ in specs_of(op)) or "write" in op.tags, "nothing is checked"),
        "oracle": (op.oracle or op.schema.namespace in ("aten", "prims"), "its values are compared only with its own"),
    }
    return {name: consequence for name, (is_there, consequence) in rules.items() if not is_there}


def trials(op: Operator) -> Iterator[Trial]:
    usual = usual_dtype(op)
    for check in CHECKS:
        chosen = [dtype for dtype in dtypes.ALL if dtype is not usual] if check is each_dtype else [usual]
        yield from (Trial(check, op, dtype) for dtype in chosen)

"""The check of an operator's derivatives."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from opweave.frontend.core.dispatcher import asarray, dispatch
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.transforms.autograd import gradcheck as differences
from opweave.opset.operator import Operator
from opweave.opset.types import dtypes
from opweave.opset.types.dtypes import DType
from opweave.tools.operator_checks.running import calling, computed, flattened
from opweave.tools.operator_checks.samples import Sample, sample_from, specs_of
from opweave.tools.operator_checks.verdicts import Failed, NotApplicable, is_inexact

# Ways to bring a sample into an operator's domain.
_SHIFTS = (lambda x: x, lambda x: abs(x) / 4, lambda x: abs(x) + 1)


def _widened(array: np.ndarray, shift: Any) -> np.ndarray:
    if not is_inexact(array):
        return array
    return np.asarray(shift(array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)))


def _is_smooth(arrays: list[Any]) -> bool:
    floats = [it for it in arrays if isinstance(it, np.ndarray) and is_inexact(it)]
    return bool(floats) and all(it.real.dtype == np.float64 and np.isfinite(it).all() for it in floats)


def _smooth_samples(op: Operator) -> Iterator[Sample]:
    """In float64, and with finite results. Values that are listed one by one may lie on kinks, but for a matrix's."""
    for spec in specs_of(op):
        given = sample_from(op, spec, dtypes.float64)
        listed = (it for name, it in spec.items() if isinstance(it, dict) and "values" in it and "dtype" not in it)
        if any(listed) and not op.external:
            continue
        shifted = (given.changed(partial(_widened, shift=shift)) for shift in _SHIFTS)
        if sample := next((it for it in shifted if _is_smooth(it.arrays) and _is_smooth(*computed([it]))), None):
            yield sample


def _results(sample: Sample, *tensors: Tensor) -> list[Any]:
    op, given = sample.op, iter(tensors)
    arguments = sample.mapped(lambda array: next(given))
    if "hermitian" in op.tags:
        arguments["self"] = (arguments["self"] + arguments["self"].mT.conj()) / 2
    with calling(sample):
        results = flattened(dispatch(op, (), arguments))
    if "gives_statistics" in op.tags:
        return results[:1]
    # The vectors of a factorisation may have any phase.
    return [abs(it) if op.external and len(results) > 1 and it.dtype.is_complex else it for it in results]


def has_derivative(op: Operator) -> bool:
    return op.derivative != "none" and bool(op.derivative or op.composite or op.kernels)


def gradcheck(op: Operator, dtype: DType) -> None:
    """In reverse and in forward mode, its derivatives agree with finite differences."""
    if not has_derivative(op):
        raise NotApplicable("it has no derivative")
    if "uninitialized" in op.tags or not (samples := list(_smooth_samples(op))):
        raise NotApplicable("no sample takes float64 to finite float64")
    for sample in samples:
        try:
            differences.gradcheck(partial(_results, sample), list(map(asarray, sample.arrays)))
        except NotImplementedError as error:
            if "has no derivative at" not in str(error):
                raise
        except differences.GradcheckError as error:
            raise Failed(f"{sample}: {error}") from None

"""The complex key's fallback, which finds the kernel or the family of an operator."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

from opweave.frontend.core.dispatcher import check_dtype, run_kernel
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.kinds.complex import moves, pointwise, reductions
from opweave.frontend.kinds.complex.externals import run_external
from opweave.opset.operator import Operator
from opweave.opset.types.dtypes import DType


def fallback(op: Operator, arguments: Sequence[Any]) -> Any:
    kernel = _kernel_for(op)
    if kernel is None:
        raise TypeError(f"{op}: not defined for {_culprit(arguments)}")
    if op.accepts != "any" and not op.is_recorded:
        check_dtype(op, arguments)
    return run_kernel(op, kernel, arguments)


@cache
def _kernel_for(op: Operator) -> Callable[..., Any] | None:
    if kernel := moves.KERNELS.get(op.name) or reductions.KERNELS.get(op.name):
        return kernel
    if op.name in pointwise.RULES:
        return partial(pointwise.apply, op)
    if op.name in reductions.LINEAR:
        return partial(reductions.linear, op)
    if op.name in reductions.BILINEAR:
        return partial(reductions.bilinear, op)
    if op.is_view:
        return partial(moves.view, op)
    return partial(run_external, op) if op.external else op.composite


def _culprit(arguments: Sequence[Any]) -> str:
    items = (item for value in arguments for item in (value if type(value) is tuple else (value,)))
    found = (item.dtype if type(item) is Tensor else item for item in items)
    return next((it.name for it in found if type(it) is DType and it.is_complex), "complex numbers")

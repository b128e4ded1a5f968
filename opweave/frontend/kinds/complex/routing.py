"""The complex key's fallback, for the operators whose entries name no rule."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from opweave.frontend.core.dispatcher import check_dtype, decompose, run_kernel
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.kinds.complex.external import run_external
from opweave.frontend.kinds.complex.moves import strided_view
from opweave.opset.operator import Operator
from opweave.opset.types.dtypes import DType


def fallback(op: Operator, arguments: Sequence[Any]) -> Any:
    if op.is_view:
        return run_kernel(op, strided_view, (op, *arguments))
    if not (op.external or op.composite):
        raise TypeError(f"{op}: not defined for {_culprit(arguments)}")
    if op.accepts != "any":
        check_dtype(op, arguments)
    return decompose(op, arguments) if op.composite else run_kernel(op, run_external, (op, *arguments))


def _culprit(arguments: Sequence[Any]) -> str:
    items = (item for value in arguments for item in (value if type(value) is tuple else (value,)))
    found = (item.dtype if type(item) is Tensor else item for item in items)
    return next((it.name for it in found if type(it) is DType and it.is_complex), "complex numbers")

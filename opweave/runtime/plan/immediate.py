"""Runs operators on NumPy arrays, with the values that a kernel would give and no plan.

An operator's entry names NumPy's own loop where that has the same bits. Any other pointwise operator is compiled once,
for all sizes and strides, to a ufunc. Both small calls and graphs that have not paid for a compile run on these.
"""

from __future__ import annotations

import contextvars
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from opweave.opset.builder import Builder, Out, Value
from opweave.opset.operator import Operator
from opweave.opset.rules.shape_rules import promotable
from opweave.opset.types import dtypes
from opweave.opset.types.dtypes import DType
from opweave.opset.types.tensors import ScalarType, TensorType
from opweave.runtime.plan.ufuncs import compiled_ufunc
from opweave.runtime.settings import Execution

# Takes the schema's arguments, with arrays for tensors.
Form = Callable[..., Any]

_ignoring = contextvars.Context()
_ignoring.run(np.seterr, all="ignore")
# `quietly().run(f, ...)` gives infinities and NaNs with no warning, as a kernel does, at a tenth of `errstate`'s cost.
quietly = _ignoring.copy


def has_form(op: Operator, arguments: Sequence[Any], dtype: DType) -> bool:
    """`arguments` has types in place of tensors and run-time numbers."""
    operands = [it for given in arguments for it in (given if type(given) is tuple else (given,))]
    if op.origin or dtype.is_half or any(type(it) is TensorType and it.dtype.is_half for it in operands):
        return False
    return op.immediate is not None or ("pointwise" in op.tags and op.decomposition is not None)


def form_of(op: Operator, arguments: Sequence[Any], dtype: DType, execution: Execution) -> Form:
    """For a call that `has_form`. The form serves all calls with the same dtypes, ranks and options."""
    if op.immediate is not None:
        return partial(op.immediate, dtype.numpy)
    types = _operand_dtypes(op, arguments, dtype)
    has_numpys_bits = op.numpy and len(types) == op.schema.positional_count
    function = getattr(np, str(op.numpy)) if has_numpys_bits else ufunc_of(op, arguments, dtype, execution)
    if list(types) == [0]:
        return lambda x, *constants, only=types[0].numpy: function(np.asarray(x, only))
    return lambda *values: function(*[np.asarray(values[at], it.numpy) for at, it in types.items()])


def _operand_dtypes(op: Operator, arguments: Sequence[Any], dtype: DType) -> dict[int, DType]:
    common = op.computes_in(promotable(arguments[at] for at in op.promoted_arguments), dtype)
    places = [at for at, given in enumerate(arguments) if isinstance(given, TensorType | ScalarType)]
    return {at: dtypes.bool_ if op.argument_names[at] == "condition" else common for at in places}


def ufunc_of(op: Operator, arguments: Sequence[Any], dtype: DType, execution: Execution) -> np.ufunc:
    """A pointwise operator's own code. It takes the tensors and run-time numbers, and has the rest built in."""
    types = _operand_dtypes(op, arguments, dtype)
    constants = [None if at in types else given for at, given in enumerate(arguments)]

    def rule(builder: Builder, *operands: Value) -> Value:
        filled = dict(enumerate(constants)) | dict(zip(types, operands))
        return op.decompose(Out(builder, dtype, operands[0].shape), list(filled.values()), lambda x: False)

    return compiled_ufunc(f"{op} {list(types)} {constants}", tuple(types.values()), dtype, rule, execution)

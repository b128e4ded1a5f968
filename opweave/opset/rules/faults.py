"""The rules of `opweave.fault_if`, which refuses values of a tensor when something that depends on them is read."""

from __future__ import annotations

from typing import TYPE_CHECKING

from opweave.opset.builder import Out, Value
from opweave.opset.types import dtypes
from opweave.opset.types.tensors import Defaults, Inferred, TensorType, tensor_type

if TYPE_CHECKING:
    from opweave.opset.operator import Operator


def fault_shape(op: Operator, defaults: Defaults, condition: TensorType, message: str) -> Inferred:
    if condition.dtype is not dtypes.bool_ or condition.ndim:
        raise ValueError(f"needs one bool, not {condition}")
    return Inferred(tensor_type(dtypes.int64, (), condition.device))


def fault(out: Out, condition: Value, message: str) -> Value:
    return condition.to(out.dtype)


def fault_message(found: int, condition: TensorType, message: str) -> str:
    return message

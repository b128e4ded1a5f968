"""PyTorch's overload of the same name, as an oracle."""

from __future__ import annotations

from importlib import import_module
from typing import Any

import numpy as np

from opweave.opset.schema import Argument
from opweave.opset.types import dtypes
from opweave.tools.operator_checks.running import Results, flattened
from opweave.tools.operator_checks.samples import Sample

# By name, so that type checking the package neither needs PyTorch nor reads it.
torch = import_module("torch")
# For a tensor, that is. The others get a tensor of rank 0, which promotes alike beside any of a higher rank.
_TAKE_NUMBERS = ("add", "sub", "mul", "div", "floor_divide")


def to_torch(array: np.ndarray) -> Any:
    if array.dtype.name == "bfloat16":
        return to_torch(array.view(np.int16)).view(torch.bfloat16)
    return torch.tensor(array.copy()).clone(memory_format=torch.contiguous_format)


def from_torch(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    if value.dtype is torch.bfloat16:
        return from_torch(value.detach().view(torch.int16)).view(dtypes.bfloat16.numpy)
    return value.numpy(force=True).copy()


def _argument(name: str, declared: Argument, value: Any) -> Any:
    if value is None:
        return None
    if declared.type.base in ("ScalarType", "MemoryFormat", "Layout"):
        return getattr(torch, str(value))
    if declared.type.base == "Tensor" and isinstance(value, int | float | complex) and name not in _TAKE_NUMBERS:
        return torch.tensor(value)
    return value


def answer(sample: Sample) -> Results:
    divides_by_size = sample.op.name == "aten.native_batch_norm_backward" or "dot_product" in sample.op.name
    if divides_by_size and not sample.arrays[0].size:
        raise ValueError("PyTorch would divide by zero, which ends the process")
    schema, given = sample.op.schema, sample.mapped(to_torch)
    overload = getattr(getattr(getattr(torch.ops, schema.namespace), schema.name), schema.overload or "default")
    named = {it.name: _argument(schema.name, it, given[it.name]) for it in schema.arguments if it.name in given}
    return list(map(from_torch, flattened(overload(**named))))

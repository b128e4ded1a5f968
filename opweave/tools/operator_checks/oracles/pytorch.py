"""PyTorch's overload of the same name, as an oracle."""

from __future__ import annotations

from collections.abc import Callable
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
    return list(map(from_torch, _results(sample, to_torch)))


def gradients(sample: Sample, weigh: Callable[[Any], np.ndarray]) -> Results:
    """Of each float tensor, given `weigh(shape)` as the gradient of each float result."""
    if sample.arguments.get("include_self") is False and sample.arguments["reduce"] in ("amax", "amin"):
        raise ValueError("PyTorch shares a tie's gradient with an element that takes no part")
    if sample.op.name in ("aten.linalg_eigvalsh", "aten.linalg_svdvals"):
        raise ValueError("the gradient of one of several equal values depends on which vectors LAPACK picks")
    leaves = []

    def tracked(array: np.ndarray) -> Any:
        if (x := to_torch(array)).is_floating_point():
            leaves.append(x.requires_grad_())
        return x.clone()

    results = _results(sample, tracked)[: 1 if "gives_statistics" in sample.op.tags else None]
    outputs = [it for it in results if isinstance(it, torch.Tensor) and it.is_floating_point()]
    # Outside its domain a function has no gradient to agree on.
    weights = [torch.tensor(weigh(tuple(it.shape)), dtype=it.dtype).masked_fill(it.isnan(), np.nan) for it in outputs]
    return list(map(from_torch, torch.autograd.grad(outputs, leaves, weights, materialize_grads=True)))


def _results(sample: Sample, make_tensor: Callable[[np.ndarray], Any]) -> Results:
    divides_by_size = sample.op.name == "aten.native_batch_norm_backward" or "dot_product" in sample.op.name
    if divides_by_size and not sample.arrays[0].size:
        raise ValueError("PyTorch would divide by zero, which ends the process")
    schema, given = sample.op.schema, sample.mapped(make_tensor)
    overload = getattr(getattr(getattr(torch.ops, schema.namespace), schema.name), schema.overload or "default")
    named = {it.name: _argument(schema.name, it, given[it.name]) for it in schema.arguments if it.name in given}
    return flattened(overload(**named))

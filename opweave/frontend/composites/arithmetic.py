"""Formulas of a few pointwise calls."""

from __future__ import annotations

from functools import partial
from typing import Any

from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor
from opweave.opset.types import promotion
from opweave.opset.types.dtypes import DType
from opweave.opset.types.promotion import Promotable
from opweave.runtime.settings import active

fma = partial(call, "opweave.fma")
exp2 = partial(call, "aten.pow.Tensor_Tensor", 2.0)


def _widened(*tensors: Tensor) -> tuple[DType, list[Any]]:
    """The dtype that the tensors promote to, and each in the dtype that it is computed in."""
    operands = [Promotable(x.dtype, x.ndim) for x in tensors]
    dtype = promotion.common_dtype(operands, active.get().settings.defaults.floating)
    return dtype, [x.astype(dtype.working, copy=False) for x in tensors]


def addcmul(x: Tensor, first: Tensor, second: Tensor, value: float) -> Tensor:
    dtype, (x, first, second) = _widened(x, first, second)
    return (x + first * (value if dtype.is_inexact else int(value)) * second).astype(dtype, copy=False)


def addcdiv(x: Tensor, first: Tensor, second: Tensor, value: float) -> Tensor:
    if not (first.dtype.is_inexact or second.dtype.is_inexact):
        raise TypeError(f"cannot divide {first.dtype} by {second.dtype}; one of them must be a float")
    dtype, (x, first, second) = _widened(x, first, second)
    return (x + first * value / second).astype(dtype, copy=False)


def lerp(start: Tensor, end: Tensor, weight: Any) -> Tensor:
    """From the nearer end, so that weights of 0 and 1 give the ends exactly."""
    if start.dtype is not end.dtype and start.ndim and end.ndim:
        raise TypeError(f"the ends must have one dtype, not {start.dtype} and {end.dtype}")
    dtype, (start, end) = _widened(start, end)
    if isinstance(weight, Tensor):
        weight = weight.astype(start.dtype, copy=False)
    else:
        weight = call("aten.full", (), weight, dtype=start.dtype, device=start.device)
    gap = end - start
    between = call("aten.where.self", abs(weight) < 0.5, start + weight * gap, end - gap * (1 - weight))
    return between.astype(dtype, copy=False)


def nan_to_num(x: Tensor, nan: float | None, posinf: float | None, neginf: float | None) -> Tensor:
    if x.dtype.is_complex:
        return call("aten.complex", *(nan_to_num(part, nan, posinf, neginf) for part in (x.real, x.imag)))
    if not x.dtype.is_float:
        return call("aten.clone", x)
    largest = float(x.dtype.limits.max)
    infinite = call("aten.isinf", x)
    finite = call("aten.where.self", call("aten.isnan", x), 0.0 if nan is None else nan, x)
    finite = call("aten.where.self", infinite & (x > 0), largest if posinf is None else posinf, finite)
    return call("aten.where.self", infinite & (x < 0), -largest if neginf is None else neginf, finite)


def masked_fill(x: Tensor, mask: Tensor, value: Any) -> Tensor:
    if not isinstance(value, Tensor):
        value = call("aten.full", (), value, dtype=x.dtype, device=x.device)
    elif value.ndim:
        raise ValueError(f"the value must have no dimensions, and its shape is {value.shape}")
    return call("aten.where.self", mask, value.astype(x.dtype, copy=False), x).contiguous()

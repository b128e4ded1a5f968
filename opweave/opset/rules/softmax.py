"""The rules of the operators that sum exponentials. Each takes the largest element off first, so none overflows."""

from __future__ import annotations

from typing import TYPE_CHECKING

from opweave.opset import prims
from opweave.opset.builder import Out, Value, elementwise
from opweave.opset.rules import pointwise, shape_rules
from opweave.opset.rules.decompositions import Axes
from opweave.opset.types.dtypes import DType
from opweave.opset.types.strides import Ints
from opweave.opset.types.tensors import Defaults, Inferred, TensorType, tensor_type

if TYPE_CHECKING:
    from opweave.opset.operator import Operator


def softmax_shape(op: Operator, defaults: Defaults, x: TensorType, dim: int, half_to_float: bool) -> Inferred:
    if not x.dtype.is_float:
        raise TypeError(f"not defined for {x.dtype}")
    if half_to_float:
        raise ValueError(f"half_to_float does not apply to {x.dtype}")
    return Inferred(tensor_type(x.dtype, x.shape, x.device), {"dim": shape_rules.normal_axis(dim, max(x.ndim, 1))})


def safe_softmax_shape(op: Operator, defaults: Defaults, x: TensorType, dim: int, dtype: DType | None) -> Inferred:
    return softmax_shape(op, defaults, tensor_type(dtype or x.dtype, x.shape, x.device), dim, False)


def _along(kind: str, x: Value, dim: int) -> Value:
    return prims.reduce(kind, x, [dim]) if x.shape else x


def _below_peak(x: Value, dim: int) -> Value:
    return x - prims.broadcast(_along("max", x, dim), x.shape)


def softmax(out: Out, x: Value, dim: int, half_to_float: bool) -> Value:
    weights = prims.exp(_below_peak(x, dim))
    return weights / prims.broadcast(_along("add", weights, dim), x.shape)


def floors(dtype: DType) -> tuple[float, float]:
    """The least peak and the least total of a safe softmax. Only a row of minus infinities is below them."""
    return float(dtype.limits.min), float(dtype.limits.tiny)


def safe_softmax(out: Out, x: Value, dim: int, dtype: object) -> Value:
    x, (least_peak, least_total) = x.to(out.dtype), floors(out.dtype)
    weights = prims.exp(x - prims.broadcast(prims.maximum(_along("max", x, dim), least_peak), x.shape))
    return weights / prims.broadcast(prims.maximum(_along("add", weights, dim), least_total), x.shape)


def log_softmax(out: Out, x: Value, dim: int, half_to_float: bool) -> Value:
    shifted = _below_peak(x, dim)
    return shifted - prims.broadcast(elementwise("log", _along("add", prims.exp(shifted), dim)), x.shape)


def logsumexp_shape(op: Operator, defaults: Defaults, x: TensorType, dim: Ints, keepdim: bool) -> Inferred:
    return shape_rules.mean(op, defaults, x, dim, keepdim, None)


def logsumexp(out: Out, x: Value, dim: Axes, keepdim: bool) -> Value:
    x = x.to(out.dtype)
    peak = prims.reduce("max", x, dim)
    # Taking an infinity off itself would give NaN.
    shift = prims.where(pointwise.isfinite(peak), peak, 0)
    sums = prims.reduce("add", prims.exp(x - prims.broadcast(shift, x.shape)), dim)
    return prims.reshape(elementwise("log", sums) + shift, out.shape)

"""The kernels that work entry by entry. What is not stored stays zero, even beside an infinity or a NaN."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.kinds.sparse.indexes import picked, wide
from opweave.frontend.kinds.sparse.matrices import densified, is_sparse, matrix, pattern_of, refusal, values_of
from opweave.frontend.kinds.sparse.pattern import merged
from opweave.opset.rules.shape_rules import broadcast_shapes, normal_axes
from opweave.opset.types.dtypes import DType
from opweave.opset.types.strides import Ints


def _on_values(name: str, x: Tensor, *rest: Any) -> Tensor:
    return matrix(pattern_of(x), call(name, values_of(x), *rest))


def _keeping_zeros(names: str) -> list[Callable[..., Tensor]]:
    return [partial(_on_values, f"aten.{name}") for name in names.split()]


alias, detach, neg, absolute, sign, square, sqrt = _keeping_zeros("alias detach neg abs sign square sqrt")
floor, ceil, trunc, round_even, relu, isnan, isinf = _keeping_zeros("floor ceil trunc round relu isnan isinf")
sin, tan, asin, atan, sinh, tanh, asinh, atanh = _keeping_zeros("sin tan asin atan sinh tanh asinh atanh")
expm1, log1p, erf = _keeping_zeros("expm1 log1p erf")


def clone(x: Tensor, memory_format: str | None) -> Tensor:
    return _on_values("aten.clone", x)


def to_copy(x: Tensor, dtype: DType | None, layout: str | None, device: str | None, *rest: Any) -> Tensor:
    if layout:
        raise refusal("a sparse tensor cannot change its layout")
    return matrix(pattern_of(x), values_of(x).astype(dtype or x.dtype)).to_device(device or x.device)


def permute(x: Tensor, dims: Ints) -> Tensor:
    if len(normal_axes(dims, 2)) != 2:
        raise ValueError(f"{dims} is no order of two axes")
    return matrix(pattern_of(x).T if dims[0] % 2 else pattern_of(x), values_of(x))


def _combined(operation: Callable[..., Tensor], a: Tensor, b: Tensor, in_both: bool) -> Tensor:
    if a.shape != b.shape:
        raise ValueError(f"sparse operands do not broadcast, and the shapes are {a.shape} and {b.shape}")
    if pattern_of(a) == pattern_of(b):
        return matrix(pattern_of(a), operation(values_of(a), values_of(b)))
    pattern, left, right = merged(pattern_of(a), pattern_of(b), in_both)
    return matrix(pattern, operation(picked(values_of(a), left), picked(values_of(b), right)))


def _additive(name: str, a: Any, b: Any, alpha: float) -> Tensor:
    operation = partial(call, name, alpha=alpha)
    if is_sparse(a) and is_sparse(b):
        return _combined(operation, a, b, in_both=False)
    if getattr(a, "shape", ()) != getattr(b, "shape", ()):
        raise refusal("a sparse tensor plus a number, or a dense tensor of another shape, would be dense")
    return operation(*(densified(x) if is_sparse(x) else x for x in (a, b)))


add, sub = partial(_additive, "aten.add.Tensor"), partial(_additive, "aten.sub.Tensor")


def _at_entries(x: Tensor, other: Any) -> Any:
    """A number or a dense tensor, broadcast to the sparse `x` and read where that has entries."""
    if not getattr(other, "ndim", 0):
        return other
    if broadcast_shapes(x.shape, other.shape) != x.shape:
        raise ValueError(f"a sparse operand does not broadcast, and the shapes are {x.shape} and {other.shape}")
    pattern, (height, width) = pattern_of(x), (1, *other.shape)[-2:]
    return picked(other.flatten(), wide(pattern.rows) * (width * (height > 1)) + pattern.columns * (width > 1))


def mul(a: Any, b: Any) -> Tensor:
    if is_sparse(a) and is_sparse(b):
        return _combined(partial(call, "aten.mul.Tensor"), a, b, in_both=True)
    x, other = (a, b) if is_sparse(a) else (b, a)
    return _on_values("aten.mul.Tensor", x, _at_entries(x, other))


def div(a: Any, b: Any) -> Tensor:
    if is_sparse(b):
        raise refusal("not defined for a sparse divisor")
    return _on_values("aten.div.Tensor", a, _at_entries(a, b))


def power(x: Any, exponent: Any) -> Tensor:
    if type(exponent) is Tensor or not exponent > 0:
        raise refusal("a sparse tensor can be raised only to a positive number")
    return _on_values("aten.pow.Tensor_Tensor", x, exponent)

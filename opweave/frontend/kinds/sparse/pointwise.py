"""The rules that work entry by entry. What is not stored stays zero, even beside an infinity or a NaN."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.core.wrappers import inner
from opweave.frontend.kinds.sparse.indexing import picked, wide
from opweave.frontend.kinds.sparse.matrices import SPARSE, densified, is_sparse, matrix, pattern_of
from opweave.frontend.kinds.sparse.pattern import merged
from opweave.opset.operator import Operator
from opweave.opset.rules.shape_rules import broadcast_shapes, normal_axes
from opweave.opset.types.dtypes import DType
from opweave.opset.types.strides import Ints


def on_values(op: Operator, x: Tensor, *rest: Any) -> Tensor:
    """An operator that gives zero for zero."""
    return matrix(pattern_of(x), call(op.name, inner(x), *rest))


def clone(op: Operator, x: Tensor, memory_format: str | None) -> Tensor:
    return on_values(op, x)


def to_copy(op: Operator, x: Tensor, dtype: DType | None, layout: str | None, device: str | None, *rest: Any) -> Tensor:
    if layout:
        raise SPARSE.error("a sparse tensor cannot change its layout")
    return matrix(pattern_of(x), inner(x).astype(dtype or x.dtype)).to_device(device or x.device)


def permute(op: Operator, x: Tensor, dims: Ints) -> Tensor:
    if len(normal_axes(dims, 2)) != 2:
        raise ValueError(f"{dims} is no order of two axes")
    return matrix(pattern_of(x).T if dims[0] % 2 else pattern_of(x), inner(x))


def _combined(operation: Callable[..., Tensor], a: Tensor, b: Tensor, in_both: bool) -> Tensor:
    if a.shape != b.shape:
        raise ValueError(f"sparse operands do not broadcast, and the shapes are {a.shape} and {b.shape}")
    if pattern_of(a) == pattern_of(b):
        return matrix(pattern_of(a), operation(inner(a), inner(b)))
    pattern, left, right = merged(pattern_of(a), pattern_of(b), in_both)
    return matrix(pattern, operation(picked(inner(a), left), picked(inner(b), right)))


def additive(op: Operator, a: Any, b: Any, alpha: float) -> Tensor:
    operation = partial(call, op.name, alpha=alpha)
    if is_sparse(a) and is_sparse(b):
        return _combined(operation, a, b, in_both=False)
    if getattr(a, "shape", ()) != getattr(b, "shape", ()):
        raise SPARSE.error("a sparse tensor plus a number, or a dense tensor of another shape, would be dense")
    return operation(*(densified(x) if is_sparse(x) else x for x in (a, b)))


def _at_entries(x: Tensor, other: Any) -> Any:
    """A number or a dense tensor, broadcast to the sparse `x` and read where that has entries."""
    if not getattr(other, "ndim", 0):
        return other
    if broadcast_shapes(x.shape, other.shape) != x.shape:
        raise ValueError(f"a sparse operand does not broadcast, and the shapes are {x.shape} and {other.shape}")
    pattern, (height, width) = pattern_of(x), (1, *other.shape)[-2:]
    return picked(other.flatten(), wide(pattern.rows) * (width * (height > 1)) + pattern.columns * (width > 1))


def mul(op: Operator, a: Any, b: Any) -> Tensor:
    if is_sparse(a) and is_sparse(b):
        return _combined(partial(call, op.name), a, b, in_both=True)
    x, other = (a, b) if is_sparse(a) else (b, a)
    return on_values(op, x, _at_entries(x, other))


def div(op: Operator, a: Any, b: Any) -> Tensor:
    if is_sparse(b):
        raise SPARSE.error("not defined for a sparse divisor")
    return on_values(op, a, _at_entries(a, b))


def power(op: Operator, x: Any, exponent: Any) -> Tensor:
    if type(exponent) is Tensor or not exponent > 0:
        raise SPARSE.error("a sparse tensor can be raised only to a positive number")
    return on_values(op, x, exponent)

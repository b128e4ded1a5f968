"""Products with a sparse factor, sampled products, and the sums that are products with ones."""

from __future__ import annotations

import math
from typing import Any

from opweave.frontend.api.creation import ones, zeros
from opweave.frontend.api.manipulation import moveaxis
from opweave.frontend.core.arguments import names_errors
from opweave.frontend.core.dispatcher import as_tensor, call
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.core.wrappers import inner
from opweave.frontend.kinds.calls import check_inner_size
from opweave.frontend.kinds.sparse.indexing import picked
from opweave.frontend.kinds.sparse.matrices import SPARSE, is_sparse, matrix, pattern_of
from opweave.frontend.kinds.sparse.pattern import Pattern
from opweave.frontend.transforms.autograd.custom import Function
from opweave.frontend.transforms.autograd.formulas.products import conj
from opweave.opset.operator import Operator
from opweave.opset.rules.shape_rules import normal_axes
from opweave.opset.types import dtypes
from opweave.opset.types.dtypes import DType
from opweave.opset.types.strides import Ints


def product(pattern: Pattern, values: Tensor, x: Tensor) -> Tensor:
    """The matrix times the vector or matrix `x`."""
    if values.requires_grad or x.requires_grad:
        return _Product.apply(pattern, values, x)
    return _untracked_product(pattern, values, x)


def _untracked_product(pattern: Pattern, values: Tensor, x: Tensor) -> Tensor:
    dtype = dtypes.promote(values.dtype, x.dtype)
    if not values.size:
        return zeros((pattern.shape[0], *x.shape[1:]), dtype=dtype, device=x.device)
    *weights, x = (each.astype(dtype.working, copy=False) for each in (*pattern.weights(values), x))
    return pattern.layout().product(weights, x, x.shape[1:]).astype(dtype, copy=False)


def sampled(pattern: Pattern, a: Tensor, b: Tensor) -> Tensor:
    """The values of `a @ b.T` at the pattern's entries."""
    if a.requires_grad or b.requires_grad:
        return _Sampled.apply(pattern, a, b)
    return _untracked_sampled(pattern, a, b)


def _untracked_sampled(pattern: Pattern, a: Tensor, b: Tensor) -> Tensor:
    return call("opweave.contract", picked(a, pattern.rows), picked(b, pattern.columns), [1])


class _Product(Function):
    """The gradients of this and of `_Sampled` are again these two, and not the scatters of their parts."""

    @staticmethod
    def forward(context: Any, pattern: Pattern, values: Tensor, x: Tensor) -> Tensor:
        context.pattern = pattern
        context.save_for_backward(values, x)
        return _untracked_product(pattern, values, x)

    @staticmethod
    def backward(context: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        pattern, (_, of_values, of_x) = context.pattern, context.needs_input_grad
        values, x = map(conj, context.saved_tensors)
        factors = (each if each.ndim == 2 else each[:, None] for each in (grad, x))
        return (
            None,
            sampled(pattern, *factors) if of_values else None,
            product(pattern.T, values, grad) if of_x else None,
        )


class _Sampled(Function):
    @staticmethod
    def forward(context: Any, pattern: Pattern, a: Tensor, b: Tensor) -> Tensor:
        context.pattern = pattern
        context.save_for_backward(a, b)
        return _untracked_sampled(pattern, a, b)

    @staticmethod
    def backward(context: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        pattern, (_, of_a, of_b) = context.pattern, context.needs_input_grad
        a, b = map(conj, context.saved_tensors)
        return None, product(pattern, grad, b) if of_a else None, product(pattern.T, grad, a) if of_b else None


def matmul(op: Operator, a: Tensor, b: Tensor) -> Tensor:
    if is_sparse(a) and is_sparse(b):
        raise SPARSE.error("not defined for two sparse tensors")
    check_inner_size(a, b)
    if a.device != b.device:
        raise ValueError(f"the operands are on different devices, {a.device} and {b.device}")
    if is_sparse(a):
        return _along(pattern_of(a), inner(a), b, max(b.ndim - 2, 0))
    return _along(pattern_of(b).T, inner(b), a, a.ndim - 1)


def _along(pattern: Pattern, values: Tensor, x: Tensor, axis: int) -> Tensor:
    """The matrix applied to one axis of `x`."""
    if axis == 0 and x.ndim <= 2:
        return product(pattern, values, x)
    length, *others = (x := moveaxis(x, axis, 0)).shape
    result = product(pattern, values, x.reshape(length, math.prod(others)))
    return moveaxis(result.reshape(pattern.shape[0], *others), 0, axis)


@names_errors
def sampled_matmul(pattern: Tensor, a: Any, b: Any) -> Tensor:
    """`a @ b`, computed only where the sparse matrix `pattern` has entries. Its values play no part."""
    entries, a, b = pattern_of(pattern), as_tensor(a), as_tensor(b)
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[0] or (a.shape[0], b.shape[1]) != pattern.shape:
        raise ValueError(f"the shapes {a.shape} and {b.shape} have no product of shape {pattern.shape}")
    return matrix(entries, sampled(entries, a, b.mT))


def total(op: Operator, x: Tensor, dim: Ints | None, keepdim: bool, dtype: DType | None) -> Tensor:
    axes, values = normal_axes(dim, 2) if dim else (0, 1), inner(x)
    if len(axes) == 2:
        sums = values.sum(dtype=dtype)
    else:
        pattern = pattern_of(x) if 1 in axes else pattern_of(x).T
        dtype = values[:0].sum(dtype=dtype).dtype
        sums = product(pattern, values.astype(dtype, copy=False), ones(pattern.shape[1], dtype=dtype, device=x.device))
    return sums.reshape([1 if axis in axes else extent for axis, extent in enumerate(x.shape)]) if keepdim else sums

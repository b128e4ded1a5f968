"""Gradients of matrix products and other contractions, which are linear in each operand."""

from __future__ import annotations

import math

from opweave.frontend.composites.operands import widened
from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor
from opweave.opset.rules.shape_rules import broadcast_shapes
from opweave.opset.types.strides import Ints
from opweave.opset.types.tensors import TensorType


def conj(x: Tensor) -> Tensor:
    return x.conj() if x.dtype.is_complex else x


def _rows(x: Tensor) -> Tensor:
    return x if x.ndim == 2 else x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def _laid_out(a: Tensor, b: Tensor, wanted: TensorType) -> Tensor:
    """`a @ b`, by columns if `wanted` is stored so. The gradient of a transposed weight then needs no copy."""
    if a.dtype.is_half and wanted.shape[:-2] != broadcast_shapes(a.shape[:-2], b.shape[:-2]):
        a, b = widened(a), widened(b)  # the batch is still to be summed
    if wanted.ndim > 1 and wanted.strides[-2] == 1 != wanted.strides[-1]:
        return (b.mT @ a.mT).mT
    return a @ b


def left(grad: Tensor, a: TensorType, b: Tensor) -> Tensor:
    b = conj(b)
    if b.ndim == 1:
        return grad[..., None] * b
    if a.ndim == 1:
        return _laid_out(b, grad[..., None], a)[..., 0]
    return _laid_out(grad, b.mT, a)


def right(grad: Tensor, a: Tensor, b: TensorType) -> Tensor:
    a = conj(a)
    if a.ndim == 1:
        return grad * a if b.ndim == 1 else a[:, None] * grad[..., None, :]
    if b.ndim == 1:
        return grad.reshape(grad.size) @ _rows(a)
    if b.ndim == 2:
        # One long product, and not one for each of a batch that are then added up.
        a, grad = _rows(a), _rows(grad)
    return _laid_out(a.mT, grad, b)


def contract(grad: Tensor, own: Ints, other: Tensor, dim: Ints) -> Tensor:
    shape = broadcast_shapes(own, other.shape)
    axes, padded = {axis % len(shape) for axis in dim}, (1,) * (len(shape) - len(own)) + own
    grad = grad.reshape([1 if axis in axes else extent for axis, extent in enumerate(shape)])
    repeated = [axis for axis, extent in enumerate(shape) if padded[axis] != extent]
    return call("opweave.contract", grad.expand(shape), conj(other), repeated).reshape(own)

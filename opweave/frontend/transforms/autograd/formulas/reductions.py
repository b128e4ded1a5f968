"""Gradients of reductions and scans."""

from __future__ import annotations

import math
from typing import Any

from opweave.frontend.composites.operands import widened
from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.transforms.autograd.formulas import moves, where
from opweave.frontend.transforms.autograd.variables import zeros
from opweave.opset.types.strides import Ints


def _axes(shape: Ints, dim: Any) -> Ints:
    """To ATen no axes means all of them."""
    given = (dim,) if isinstance(dim, int) else dim
    return tuple(sorted(axis % len(shape) for axis in given)) if given and shape else tuple(range(len(shape)))


def count(shape: Ints, dim: Any) -> int:
    return math.prod(shape[axis] for axis in _axes(shape, dim))


def unreduced(x: Tensor, shape: Ints, dim: Any) -> Tensor:
    """A result with an axis of size 1 for each that was reduced."""
    axes = _axes(shape, dim)
    kept = tuple(1 if axis in axes else extent for axis, extent in enumerate(shape))
    return x if x.shape == kept or not x.ndim else x.reshape(kept)


def spread(grad: Tensor, shape: Ints, dim: Any) -> Tensor:
    return call("aten.expand", unreduced(grad, shape, dim), shape)


def extreme(grad: Tensor, x: Tensor, dim: Any, result: Tensor) -> Tensor:
    """Elements that tie share the gradient."""
    is_chosen = (x == unreduced(result, x.shape, dim)) | x.isnan()
    ties = is_chosen.sum(_axes(x.shape, dim), keepdims=True)
    return where(is_chosen, unreduced(widened(grad), x.shape, dim) / ties, 0)


def chosen(grad: Tensor, shape: Ints, dim: int, positions: Tensor) -> Tensor:
    if not shape:
        return grad
    along = call("opweave.iota", (shape[dim], *[1] * (len(shape) - 1 - dim % len(shape))), device=grad.device)
    return where(along == unreduced(positions, shape, dim), unreduced(grad, shape, dim), 0)


def variance(grad: Tensor, x: Tensor, dim: Any, correction: float | None) -> Tensor:
    x, freedom = widened(x), count(x.shape, dim) - (1 if correction is None else correction)
    centred = x - x.mean(_axes(x.shape, dim), keepdims=True)
    return unreduced(widened(grad), x.shape, dim) * (2 / freedom if freedom > 0 else math.inf) * centred


def deviation(grad: Tensor, x: Tensor, dim: Any, correction: float | None, result: Tensor) -> Tensor:
    return variance(where(result == 0, 0, widened(grad) / (widened(result) * 2)), x, dim, correction)


def logsumexp(grad: Tensor, x: Tensor, dim: Any, result: Tensor) -> Tensor:
    # A result that was rounded to a half is too coarse for an exponent.
    result = call("aten.logsumexp", widened(x), dim) if result.dtype.is_half else result
    return unreduced(widened(grad), x.shape, dim) * (x - unreduced(result, x.shape, dim)).exp().conj()


def softmax(grad: Tensor, result: Tensor, dim: int) -> Tensor:
    grad, result = widened(grad), widened(result)
    return result * (grad - call("aten.sum.dim_IntList", grad * result, dim, True))


def log_softmax(grad: Tensor, result: Tensor, dim: int) -> Tensor:
    grad = widened(grad)
    return grad - widened(result).exp() * call("aten.sum.dim_IntList", grad, dim, True)


def norm(grad: Tensor, x: Tensor, order: float, dim: Any, result: Tensor) -> Tensor | None:
    """Where the norm has a kink at zero, the gradient is zero."""
    if order == 0:
        return None
    x = x.astype(result.dtype.working.complex if x.dtype.is_complex else result.dtype.working, copy=False)
    if math.isinf(order):
        return extreme(grad, abs(x), dim, result) * x.sign()
    result = call("aten.linalg_vector_norm", x, order, dim) if result.dtype.is_half else result
    grad, result = (unreduced(widened(it), x.shape, dim) for it in (grad, result))
    if order == 1:
        return grad * x.sign()
    length = where(result == 0, 1, result)
    slope = x / length if order == 2 else x.sign() * (where(x == 0, 1, abs(x)) / length) ** (order - 1)
    return grad * where(result == 0, 0, slope)


def _shifted(x: Tensor, by: int, fill: int) -> Tensor:
    """Along the last axis: towards the end, or with a negative count towards the start."""
    return call("aten.constant_pad_nd", x, (by, -by), fill)


def _before(x: Tensor) -> Tensor:
    """The product of the earlier elements of each row. Nothing is divided, so zeros do no harm."""
    return _shifted(x, 1, 1).cumprod(-1)


def product(grad: Tensor, x: Tensor, dim: Any) -> Tensor | None:
    if not x.size:
        return None
    axes = _axes(x.shape, dim)
    order = (*(axis for axis in range(x.ndim) if axis not in axes), *axes)
    permuted = call("aten.permute", widened(x), order)
    rows = permuted.reshape(-1, count(x.shape, dim))
    others = (_before(rows) * _before(rows.flip(-1)).flip(-1)).reshape(permuted.shape)
    return unreduced(grad, x.shape, dim) * moves.permute(others, order).conj()


def running_sum(name: str, grad: Tensor, dim: int) -> Tensor:
    return call(name, grad.flip(dim), dim).flip(dim) if grad.ndim else grad


def running_product(grad: Tensor, x: Tensor, dim: int) -> Tensor:
    """`sums[i] = grad[i] + x[i + 1] * sums[i + 1]`, solved by doubling the reach in each round."""
    if not x.ndim or not x.size:
        return grad if x.size else zeros(x)
    sums, x = widened(grad).swapaxes(dim, -1), widened(x).conj().swapaxes(dim, -1)
    factors, reach = _shifted(x, -1, 0), 1
    while reach < x.shape[-1]:
        sums, factors = sums + factors * _shifted(sums, -reach, 0), factors * _shifted(factors, -reach, 0)
        reach *= 2
    return (sums * _before(x)).swapaxes(dim, -1)

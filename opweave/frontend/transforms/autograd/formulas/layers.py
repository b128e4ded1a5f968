"""Gradients of normalisations, by ATen's operators for them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from opweave.frontend.composites.layers.norms import moments
from opweave.frontend.composites.operands import widened
from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor, is_wrapped
from opweave.opset.types.strides import Ints


def _statistics(x: Tensor, axes: Ints, eps: float, saved: Sequence[Tensor]) -> Sequence[Tensor]:
    """The saved ones are constants, which will not do for a second derivative, and may be rounded to halves."""
    if not is_wrapped(x) and not saved[0].dtype.is_half:
        return saved
    _, mean, variance = moments(widened(x), axes)
    return mean.reshape(saved[0].shape), (variance + eps).rsqrt().reshape(saved[1].shape)


def layer_norm(grad: Tensor, x: Tensor, shape: Ints, weight: Any, eps: float, saved: Any, wanted: Any) -> Any:
    mean, rstd = _statistics(x, tuple(range(x.ndim - len(shape), x.ndim)), eps, saved)
    return call("aten.native_layer_norm_backward", grad, x, shape, mean, rstd, weight, None, wanted)


def batch_norm(grad: Tensor, x: Tensor, weight: Any, eps: float, saved: Any, wanted: Any) -> Any:
    mean, rstd = _statistics(x, (0, *range(2, x.ndim)), eps, saved)
    return call("aten.native_batch_norm_backward", grad, x, weight, None, None, mean, rstd, True, eps, wanted)


def convolution(grad: Tensor, x: Tensor, weight: Tensor, wanted: Any, *geometry: Any) -> Any:
    if grad.dtype.is_complex:
        x, weight = x.conj(), weight.conj()
    return call("aten.convolution_backward", grad, x, weight, None, *geometry, wanted)

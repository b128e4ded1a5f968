"""Batch, layer and group normalisation, and their gradients."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TypeAlias

from opweave.frontend.composites.operands import check_shape, rounded_like, widened
from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor
from opweave.opset.types.strides import Ints

Maybe: TypeAlias = Tensor | None
Normalised: TypeAlias = tuple[Tensor, Tensor, Tensor]
Gradients: TypeAlias = tuple[Maybe, ...]


def moments(x: Tensor, axes: Sequence[int]) -> Normalised:
    """`x` less its mean, the mean, and the variance. Two passes keep the digits of a small spread."""
    mean = x.mean(axes, keepdims=True)
    centred = x - mean
    return centred, mean, centred.square().mean(axes, keepdims=True)


def _affine(x: Tensor, weight: Maybe, bias: Maybe, shape: Ints) -> Tensor:
    x = x if weight is None else x * widened(weight).reshape(shape)
    return x if bias is None else x + widened(bias).reshape(shape)


def _saved(x: Tensor, parameters: Sequence[Maybe], *statistics: Tensor) -> list[Tensor]:
    """As in PyTorch, the statistics of halves stay float32 on a GPU, and where a parameter is float32."""
    given = (parameter.dtype for parameter in parameters if parameter is not None)
    dtype = x.dtype.working if x.device.startswith("cuda") or x.dtype.working in given else x.dtype
    return [statistic.astype(dtype, copy=False) for statistic in statistics]


def _input_gradient(slope: Tensor, unit: Tensor, rstd: Tensor, axes: Sequence[int]) -> Tensor:
    """Through `unit = (x - mean) * rstd`, given the gradient `slope` of `unit`."""
    return (slope - slope.mean(axes, keepdims=True) - unit * (slope * unit).mean(axes, keepdims=True)) * rstd


def _wanted(mask: Sequence[bool], x: Tensor, weight: Maybe, *gradients: Tensor) -> Gradients:
    """Those that are left out are never computed."""
    if len(mask) != 3:
        raise ValueError(f"output_mask needs 3 entries, not {len(mask)}")
    models = (x, *[x if weight is None else weight] * 2)
    return tuple(rounded_like(it, model) if is_on else None for it, model, is_on in zip(gradients, models, mask))


def _channels(x: Tensor, **parameters: Maybe) -> tuple[Ints, Ints]:
    """The axes that a batch norm folds, and the shape in which a value for each channel meets `x`."""
    if x.ndim < 2:
        raise ValueError(f"expected a batch and channels, not the shape {x.shape}")
    check_shape(x.shape[1:2], **parameters)
    return (0, *range(2, x.ndim)), (x.shape[1], *[1] * (x.ndim - 2))


def batch_norm_no_training(
    x: Tensor, weight: Maybe, bias: Maybe, mean: Tensor, variance: Tensor, momentum: float, eps: float
) -> Normalised:
    _, shape = _channels(x, weight=weight, bias=bias, running_mean=mean, running_var=variance)
    scale = _affine((widened(variance) + eps).rsqrt(), weight, None, mean.shape)
    shift = _affine(-widened(mean) * scale, None, bias, mean.shape)
    nothing = (call("aten.full", 0, 0.0, dtype=x.dtype.working, device=x.device) for _ in range(2))
    saved_mean, saved_rstd = _saved(x, (weight, bias, mean), *nothing)
    return rounded_like(_affine(widened(x), scale, shift, shape), x), saved_mean, saved_rstd


def _batch_statistics(x: Tensor, weight: Maybe, bias: Maybe, eps: float) -> tuple[Tensor, ...]:
    """The result, and for each channel the mean, the variance and the reciprocal of the deviation."""
    axes, shape = _channels(x, weight=weight, bias=bias)
    centred, mean, variance = moments(widened(x), axes)
    mean, variance = mean.reshape(shape[:1]), variance.reshape(shape[:1])
    rstd = (variance + eps).rsqrt()
    return rounded_like(_affine(centred, _affine(rstd, weight, None, shape[:1]), bias, shape), x), mean, variance, rstd


def batch_norm_no_stats(
    x: Tensor, weight: Maybe, bias: Maybe, training: bool, momentum: float, eps: float
) -> tuple[Tensor, ...]:
    if not training:
        raise ValueError("needs running statistics unless it is training")
    result, mean, _, rstd = _batch_statistics(x, weight, bias, eps)
    return result, *_saved(x, (weight, bias), mean, rstd)


def batch_norm_functional(
    x: Tensor, weight: Maybe, bias: Maybe, means: Tensor, variances: Tensor, training: bool, momentum: float, eps: float
) -> tuple[Tensor, ...]:
    if not training:
        results = batch_norm_no_training(x, weight, bias, means, variances, momentum, eps)
        return *results, means.clone(), variances.clone()
    _channels(x, running_mean=means, running_var=variances)
    result, mean, variance, rstd = _batch_statistics(x, weight, bias, eps)
    count = math.prod(x.shape[2:], start=x.shape[0])

    def moved(running: Tensor, towards: Tensor) -> Tensor:
        if not count:
            return running.clone()
        return rounded_like(towards * momentum + widened(running) * (1 - momentum), running)

    unbiased = variance * count / (count - 1)
    return result, *_saved(x, (weight, bias, means), mean, rstd), moved(means, mean), moved(variances, unbiased)


def batch_norm(
    x: Tensor, weight: Maybe, bias: Maybe, means: Maybe, variances: Maybe, training: bool, momentum: float, eps: float
) -> tuple[Tensor, ...]:
    if means is None and variances is None:
        return call("aten._native_batch_norm_legit.no_stats", x, weight, bias, training, momentum, eps)
    if means is None or variances is None:
        raise ValueError("running_mean and running_var go together")
    if not training:
        return call("aten._native_batch_norm_legit_no_training", x, weight, bias, means, variances, momentum, eps)
    results = call("aten._native_batch_norm_legit_functional", x, weight, bias, means, variances, True, momentum, eps)
    means.copy_(results[3])
    variances.copy_(results[4])
    return results[:3]


def batch_norm_backward(
    grad: Tensor,
    x: Tensor,
    weight: Maybe,
    running_mean: Maybe,
    running_var: Maybe,
    saved_mean: Maybe,
    saved_rstd: Maybe,
    training: bool,
    eps: float,
    mask: Sequence[bool],
) -> Gradients:
    mean, spread = (saved_mean, saved_rstd) if training else (running_mean, running_var)
    if mean is None or spread is None:
        raise ValueError(f"needs the {'saved' if training else 'running'} statistics")
    axes, shape = _channels(x, weight=weight, mean=mean, spread=spread)
    check_shape(x.shape, gradient=grad)
    grad, rstd = widened(grad), widened(spread) if training else (widened(spread) + eps).rsqrt()
    centred = widened(x) - widened(mean).reshape(shape)
    # The two sums are all that the three gradients need, and share one pass.
    of_bias, of_weight = grad.sum(axes), (grad * centred).sum(axes) * rstd
    if training:
        count = math.prod(x.shape[2:], start=x.shape[0])
        grad = grad - _affine(centred, of_weight * rstd / count, of_bias / count, shape)
    of_input = _affine(grad, _affine(rstd, weight, None, rstd.shape), None, shape)
    return _wanted(mask, x, weight, of_input, of_weight, of_bias)


def last_axes(x: Tensor, shape: Ints, **parameters: Maybe) -> range:
    if not shape or x.shape[-len(shape) :] != shape:
        raise ValueError(f"the shape {x.shape} does not end in the normalized shape {shape}")
    check_shape(shape, **parameters)
    return range(x.ndim - len(shape), x.ndim)


def layer_norm(x: Tensor, shape: Ints, weight: Maybe, bias: Maybe, eps: float) -> tuple[Tensor, ...]:
    centred, mean, variance = moments(widened(x), last_axes(x, shape, weight=weight, bias=bias))
    rstd = (variance + eps).rsqrt()
    return rounded_like(_affine(centred * rstd, weight, bias, shape), x), *_saved(x, (weight, bias), mean, rstd)


def layer_norm_backward(
    grad: Tensor, x: Tensor, shape: Ints, mean: Tensor, rstd: Tensor, weight: Maybe, bias: Maybe, mask: Sequence[bool]
) -> Gradients:
    axes = last_axes(x, shape, weight=weight, bias=bias)
    check_shape(x.shape, gradient=grad)
    rows = range(axes.start)
    mean, rstd = (widened(it).reshape(x.shape[: axes.start] + (1,) * len(shape)) for it in (mean, rstd))
    grad, unit = widened(grad), (widened(x) - mean) * rstd
    of_input = _input_gradient(_affine(grad, weight, None, shape), unit, rstd, axes)
    return _wanted(mask, x, bias if weight is None else weight, of_input, (grad * unit).sum(rows), grad.sum(rows))


def _groups(x: Tensor, batch: int, channels: int, area: int, groups: int, **parameters: Maybe) -> Ints:
    """The shape of `x` by batch, group, channel in the group, and position."""
    if groups < 1 or channels % groups:
        raise ValueError(f"{channels} channels do not divide into {groups} groups")
    if x.size != batch * channels * area:
        raise ValueError(f"the shape {x.shape} is not {batch} by {channels} by {area}")
    check_shape((channels,), **parameters)
    return batch, groups, channels // groups, area


def group_norm(
    x: Tensor, weight: Maybe, bias: Maybe, batch: int, channels: int, area: int, groups: int, eps: float
) -> tuple[Tensor, ...]:
    shape = _groups(x, batch, channels, area, groups, weight=weight, bias=bias)
    centred, mean, variance = moments(widened(x).reshape(shape), (2, 3))
    rstd = (variance + eps).rsqrt()
    result = rounded_like(_affine(centred * rstd, weight, bias, (*shape[1:3], 1)), x).reshape(x.shape)
    return result, *_saved(x, (weight, bias), mean.reshape(shape[:2]), rstd.reshape(shape[:2]))


def group_norm_backward(
    grad: Tensor,
    x: Tensor,
    mean: Tensor,
    rstd: Tensor,
    weight: Maybe,
    batch: int,
    channels: int,
    area: int,
    groups: int,
    mask: Sequence[bool],
) -> Gradients:
    shape = _groups(x, batch, channels, area, groups, weight=weight)
    check_shape(x.shape, gradient=grad)
    mean, rstd = (widened(it).reshape(batch, groups, 1, 1) for it in (mean, rstd))
    grad, unit = widened(grad).reshape(shape), (widened(x).reshape(shape) - mean) * rstd
    of_input = _input_gradient(_affine(grad, weight, None, (*shape[1:3], 1)), unit, rstd, (2, 3))
    of_weight, of_bias = (it.sum((0, 3)).reshape(channels) for it in (grad * unit, grad))
    return _wanted(mask, x, weight, of_input.reshape(x.shape), of_weight, of_bias)

"""Normalisations."""

from __future__ import annotations

import math
from typing import Any

from opweave.frontend.api.data_types import finfo
from opweave.frontend.api.manipulation import broadcast_arrays
from opweave.frontend.composites.layers.norms import last_axes
from opweave.frontend.composites.operands import as_floats, rounded_like, widened
from opweave.frontend.core.arguments import as_integers, names_errors
from opweave.frontend.core.call_cache import memoised
from opweave.frontend.core.dispatcher import as_tensor, call
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.core.writes import into
from opweave.frontend.transforms.autocast import policies
from opweave.frontend.transforms.autocast.casts import with_policy
from opweave.opset.types.dtypes import promote


def _with_channels(input: Tensor) -> Tensor:
    if (x := as_floats(input)).ndim < 2:
        raise ValueError(f"expected a batch and channels, not the shape {x.shape}")
    return x


@names_errors
def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Each channel normalised by the running statistics, or in training by the batch's, which then update those."""
    x = _with_channels(input)
    if training and math.prod(x.shape[2:], start=x.shape[0]) == 1:
        raise ValueError(f"training needs more than one value for each channel, and the shape is {x.shape}")
    if running_mean is None and running_var is None:
        return call("aten._native_batch_norm_legit.no_stats", x, weight, bias, training, momentum, eps)[0]
    if not training:
        return call(
            "aten._native_batch_norm_legit_no_training", x, weight, bias, running_mean, running_var, momentum, eps
        )[0]
    if not (isinstance(running_mean, Tensor) and isinstance(running_var, Tensor)):
        raise TypeError("training updates running_mean and running_var, so both must be tensors")
    return call("aten._native_batch_norm_legit", x, weight, bias, running_mean, running_var, True, momentum, eps)[0]


@memoised
@names_errors
def group_norm(
    input: Tensor, num_groups: int, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5
) -> Tensor:
    """Each group of channels of each sample brought to mean 0 and variance 1, then each channel scaled and shifted."""
    x = _with_channels(input)
    return call("aten.native_group_norm", x, weight, bias, *x.shape[:2], math.prod(x.shape[2:]), num_groups, eps)[0]


@memoised
@names_errors
def layer_norm(
    input: Tensor, normalized_shape: Any, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5
) -> Tensor:
    """The input brought to mean 0 and variance 1 over its last axes, then scaled and shifted."""
    return call("aten.native_layer_norm", input, normalized_shape, weight, bias, eps)[0]


@memoised
@names_errors
@with_policy(policies.float32)
def rms_norm(input: Tensor, normalized_shape: Any, weight: Tensor | None = None, eps: float | None = None) -> Tensor:
    """The input divided by its root mean square over its last axes, then scaled."""
    wide, weight = widened(x := as_floats(input)), None if weight is None else as_tensor(weight)
    squares = wide.square().mean(last_axes(x, as_integers(normalized_shape), weight=weight), keepdims=True)
    scaled = wide * (squares + (finfo(wide).eps if eps is None else eps)).rsqrt()
    return rounded_like(scaled if weight is None else scaled * weight, x)


def _unit(x: Tensor, p: float, dim: Any, eps: float) -> Tensor:
    return widened(x) / call("aten.linalg_vector_norm", widened(x), p, dim, True).clamp(eps)


@names_errors
def normalize(input: Tensor, p: float = 2.0, dim: Any = 1, eps: float = 1e-12, out: Tensor | None = None) -> Tensor:
    """The input divided by its `p`-norm along `dim`, or by `eps` if that is more."""
    x = as_floats(input)
    result = rounded_like(_unit(x, p, dim, eps), x)
    return result if out is None else into(out, result, "normalize")


@names_errors
@with_policy(policies.float32)
def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between the vectors along `dim`."""
    a, b = broadcast_arrays(as_floats(x1), as_floats(x2))
    cosines = call("aten.sum.dim_IntList", _unit(a, 2, dim, eps) * _unit(b, 2, dim, eps), dim)
    return cosines.astype(promote(a.dtype, b.dtype), copy=False)

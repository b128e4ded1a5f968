"""Layers, as functions of their input and their weights."""

from __future__ import annotations

from typing import Any

from opweave.frontend.arguments import as_integer, as_integers, as_tensor, names_errors
from opweave.frontend.creation import arange
from opweave.frontend.data_types import finfo
from opweave.frontend.dispatcher import call
from opweave.frontend.selecting import take
from opweave.frontend.tensor import Tensor
from opweave.nn._operands import as_floats, as_labels, checked_below
from opweave.opset import dtypes


@names_errors
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input @ weight.T + bias`."""
    weight = as_tensor(weight)
    if weight.ndim not in (1, 2):
        raise ValueError(f"the weight must be a matrix or a vector, and its shape is {weight.shape}")
    product: Any = call("aten.matmul", input, weight.mT if weight.ndim == 2 else weight)
    return product if bias is None else product + as_tensor(bias)


def _last_axes(x: Tensor, normalized_shape: Any, **parameters: Any) -> range:
    shape = as_integers(normalized_shape)
    if not shape or x.shape[-len(shape) :] != shape:
        raise ValueError(f"the shape {x.shape} does not end in the normalized shape {shape}")
    for name, parameter in parameters.items():
        if parameter is not None and (found := as_tensor(parameter).shape) != shape:
            raise ValueError(f"the {name} must have the shape {shape}, not {found}")
    return range(-len(shape), 0)


def _unit_scaled(x: Any, axes: range, weight: Tensor | None, eps: float) -> Any:
    scaled = x * ((x * x).mean(axes, keepdims=True) + eps).rsqrt()
    return scaled if weight is None else scaled * weight


@names_errors
def layer_norm(
    input: Tensor, normalized_shape: Any, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5
) -> Tensor:
    """The input brought to mean 0 and variance 1 over its last axes, then scaled and shifted."""
    x = as_floats(input)
    axes = _last_axes(x, normalized_shape, weight=weight, bias=bias)
    scaled = _unit_scaled(x - x.mean(axes, keepdims=True), axes, weight, eps)
    return scaled if bias is None else scaled + bias


@names_errors
def rms_norm(input: Tensor, normalized_shape: Any, weight: Tensor | None = None, eps: float | None = None) -> Tensor:
    """The input divided by its root mean square over its last axes, then scaled."""
    x = as_floats(input)
    return _unit_scaled(x, _last_axes(x, normalized_shape, weight=weight), weight, finfo(x).eps if eps is None else eps)


@names_errors
def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """The rows of `weight` that `input` names. `padding_idx` and the last two arguments concern only gradients."""
    weight = as_tensor(weight)
    if weight.ndim != 2:
        raise ValueError(f"the weight must be a matrix, and its shape is {weight.shape}")
    rows = weight.shape[0]
    if padding_idx is not None and not -rows <= as_integer(padding_idx) < rows:
        raise ValueError(f"padding_idx {padding_idx} is out of range for {rows} rows")
    if max_norm is not None:
        raise NotImplementedError("embedding: max_norm is not supported")
    return take(weight, checked_below(as_labels(input), rows), axis=0)


@names_errors
def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """A new last axis with a 1 at each label. Without `num_classes` this evaluates the labels, to learn the shape."""
    labels, count = as_labels(tensor), as_integer(num_classes)
    if count == -1 and labels.size:
        count = max(int(labels.max()), 0) + 1
    if count < 1:
        raise ValueError(f"needs a positive number of classes, not {count}")
    return (checked_below(labels, count)[..., None] == arange(count, device=labels.device)).astype(dtypes.int64)

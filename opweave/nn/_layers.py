"""Layers, as functions of their input and their weights."""

from __future__ import annotations

from typing import Any

from opweave.frontend.api.creation import arange
from opweave.frontend.composites.operands import as_labels, checked_below
from opweave.frontend.core.arguments import as_integer, names_errors
from opweave.frontend.core.call_cache import memoised
from opweave.frontend.core.dispatcher import as_tensor, call
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.transforms.autocast import policies
from opweave.frontend.transforms.autocast.casts import with_policy
from opweave.opset.types import dtypes


@memoised
@names_errors
@with_policy(policies.half)
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input @ weight.T + bias`."""
    weight = as_tensor(weight)
    if weight.ndim not in (1, 2):
        raise ValueError(f"the weight must be a matrix or a vector, and its shape is {weight.shape}")
    product: Any = call("aten.matmul", input, weight.mT if weight.ndim == 2 else weight)
    return product if bias is None else product + as_tensor(bias)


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
    skipped = -1 if padding_idx is None else padding_idx % rows
    return call("aten.embedding", weight, input, skipped, scale_grad_by_freq, sparse)


@names_errors
def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """A new last axis with a 1 at each label. Without `num_classes` this evaluates the labels, to learn the shape."""
    labels, count = as_labels(tensor), as_integer(num_classes)
    if count == -1 and labels.size:
        count = max(int(labels.max()), 0) + 1
    if count < 1:
        raise ValueError(f"needs a positive number of classes, not {count}")
    return (checked_below(labels, count)[..., None] == arange(count, device=labels.device)).astype(dtypes.int64)

"""The batching rules of composites whose derivatives are not those of their parts, and so must stay whole."""

from __future__ import annotations

from typing import Any

from opweave.frontend.composites.operands import as_labels, checked_below
from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.transforms.vmap.batch import Batch
from opweave.opset.rules.shape_rules import normal_axes
from opweave.opset.types.strides import Ints


def pooling(batch: Batch, x: Tensor, *options: Any) -> tuple[Tensor, ...]:
    """The examples join the first axis, which holds channels or a batch of its own."""
    if x.ndim < 2:
        raise ValueError(f"needs channels and places, and the shape is {x.shape}")
    results = batch(batch.stacked(x).flatten(0, 1), *options)
    return tuple(it.reshape((batch.size, x.shape[0], *it.shape[1:])) for it in results)


def vector_norm(batch: Batch, x: Tensor, order: Any, dim: Ints | None, keepdim: bool, dtype: Any) -> Tensor:
    rank = max(x.ndim, 1)
    axes = [axis + 1 for axis in normal_axes(dim or range(rank), rank)]
    result = batch(batch.stacked(x, rank), order, axes, keepdim, dtype)
    return result if x.ndim else batch.shaped(result, ())


def embedding(
    batch: Batch, weight: Tensor, indices: Tensor, padding_idx: int, scale_grad_by_freq: bool, sparse: bool
) -> Tensor:
    if weight.ndim != 2:
        raise ValueError(f"the weight must be a matrix, and its shape is {weight.shape}")
    if not (batch.is_mapped(weight) or scale_grad_by_freq):
        return batch(weight, batch.stacked(indices), padding_idx, False, sparse)
    # Each example gets rows of its own in one table, also so that it counts only its own labels.
    labels = checked_below(as_labels(batch.stacked(indices)), weight.shape[0])
    starts = call("opweave.iota", (batch.size, *[1] * indices.ndim), device=weight.device) * weight.shape[0]
    rows = batch(batch.stacked(weight).flatten(0, 1), labels + starts, -1, scale_grad_by_freq, sparse)
    if padding_idx < 0:
        return rows
    return call("aten.where.self", (labels == padding_idx)[..., None], call("aten.detach", rows), rows)


def attention(batch: Batch, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, *options: Any) -> Tensor:
    """Whole, its backward pass needs no more than linear memory."""
    operands = (query, key, value)
    rank, least = max(x.ndim for x in operands), 2 + batch.named(*operands, mask, *options)["enable_gqa"]
    if min(x.ndim for x in operands) < least or (mask is not None and mask.ndim > rank):
        raise ValueError(f"the query, key and value need at least {least} dimensions each, and the mask at most {rank}")
    return batch(*(batch.stacked(x, rank) for x in operands), batch.aligned(mask, rank), *options)

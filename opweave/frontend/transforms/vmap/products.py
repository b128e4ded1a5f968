"""The batching rules of products, convolutions and solvers."""

from __future__ import annotations

from typing import Any

from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.transforms.vmap.batch import Batch
from opweave.frontend.transforms.vmap.rules import leading
from opweave.frontend.transforms.vmap.tensors import moved
from opweave.opset.rules.external.lapack import holds_vectors
from opweave.opset.rules.shape_rules import normal_axes
from opweave.opset.types.strides import Ints


def matmul(batch: Batch, a: Tensor, b: Tensor) -> Tensor:
    shape = batch.result_type(a, b).shape
    # Where one side is shared, the examples are the rows of one product.
    if not batch.is_mapped(b) and b.ndim <= 2:
        return batch(batch.stacked(a), b)
    if not batch.is_mapped(a) and a.ndim <= 2 and b.ndim == 1:
        return batch(batch.stacked(b), a.T)
    left, right = a if a.ndim > 1 else a[None], b if b.ndim > 1 else b[:, None]
    rank = max(left.ndim, right.ndim)
    return batch.shaped(batch(batch.aligned(left, rank), batch.aligned(right, rank)), shape)


def contract(batch: Batch, a: Tensor, b: Tensor, dim: Ints) -> Tensor:
    batch.result_type(a, b, dim)
    rank = max(a.ndim, b.ndim)
    return batch(batch.aligned(a, rank), batch.aligned(b, rank), [axis + 1 for axis in normal_axes(dim, rank)])


def convolution(batch: Batch, x: Tensor, weight: Tensor, bias: Tensor | None, *options: Any) -> Tensor:
    """With shared filters the examples join the input's own batch. Otherwise each is a group of channels."""
    *geometry, groups = options
    if x.ndim < 3 or weight.ndim != x.ndim or (bias is not None and bias.ndim != 1):
        raise ValueError(f"an input of shape {x.shape} does not go with a weight of shape {weight.shape} and its bias")
    if not (batch.is_mapped(weight) or batch.is_mapped(bias)):
        result = batch(batch.stacked(x).flatten(0, 1), weight, bias, *options)
        return result.reshape((batch.size, x.shape[0], *result.shape[1:]))
    if not batch.size:
        assert batch.op.composite is not None
        return batch.op.composite(x, weight, bias, *options)
    channels = moved(batch.stacked(x), 0, 1).flatten(1, 2)
    filters, biases = (None if it is None else batch.stacked(it).flatten(0, 1) for it in (weight, bias))
    result = batch(channels, filters, biases, *geometry, groups * batch.size)
    count, width, *extents = result.shape
    return moved(result.reshape((count, batch.size, width // batch.size, *extents)), 1, 0)


def qr(batch: Batch, a: Tensor, mode: str) -> tuple[Tensor, Tensor]:
    """Without Q, one empty vector stands for it whatever the batch."""
    q, r = leading(batch, a, mode)
    return batch.stacked(q) if mode == "r" else q, r


def solve_triangular(batch: Batch, a: Tensor, b: Tensor, *options: Any) -> Tensor:
    batch.result_type(a, b, *options)
    rank = max(a.ndim, b.ndim)
    return batch(batch.stacked(a, rank), batch.stacked(b, rank), *options)


def solve(batch: Batch, a: Tensor, b: Tensor, left: bool) -> Tensor:
    """Vectors become matrices first, since with a batch axis the shapes could read otherwise."""
    shape = batch.result_type(a, b, left).shape
    b = call("aten.unsqueeze", b, -1) if holds_vectors(a.shape, b.shape) else b
    rank = max(a.ndim, b.ndim)
    return batch.shaped(batch(batch.stacked(a, rank), batch.stacked(b, rank), left), shape)

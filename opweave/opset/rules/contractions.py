"""Sums of products, and the sliding windows that make a convolution one of them. Fused, neither is ever stored."""

from __future__ import annotations

from typing import TYPE_CHECKING

from opweave.opset import prims
from opweave.opset.builder import Out, Value
from opweave.opset.rules.decompositions import Axes
from opweave.opset.rules.shape_rules import broadcast_shapes, common_device, normal_axes
from opweave.opset.types import dtypes, indexing
from opweave.opset.types.expr import Shape
from opweave.opset.types.indexing import Index
from opweave.opset.types.strides import Ints
from opweave.opset.types.tensors import Defaults, Inferred, TensorType, tensor_type

if TYPE_CHECKING:
    from opweave.opset.operator import Operator


def windows_shape(
    op: Operator, defaults: Defaults, x: TensorType, size: Ints, stride: Ints, dilation: Ints
) -> Inferred:
    first = x.ndim - len(size)
    if first < 0 or not len(size) == len(stride) == len(dilation) or min((*size, *stride, *dilation), default=1) < 1:
        raise ValueError(f"cannot slide a window of {size} by {stride} with dilation {dilation} over {x.shape}")
    spans = [(extent - 1) * gap + 1 for extent, gap in zip(size, dilation)]
    if any(span > extent for span, extent in zip(spans, x.shape[first:])):
        raise ValueError(f"a window that spans {tuple(spans)} does not fit in {x.shape[first:]}")
    counts = [(extent - span) // step + 1 for extent, span, step in zip(x.shape[first:], spans, stride)]
    steps = [own * factor for factors in (stride, dilation) for own, factor in zip(x.strides[first:], factors)]
    return Inferred(x.viewed((*x.shape[:first], *counts, *size), (*x.strides[:first], *steps)))


def windows_index(source: Shape, shape: Shape, size: Shape, stride: Ints, dilation: Ints) -> Index:
    first, at = len(source) - len(size), indexing.identity(shape)
    places = zip(at[first:], stride, at[len(source) :], dilation)
    return *at[:first], *(window * step + tap * gap for window, step, tap, gap in places)


def contract_shape(op: Operator, defaults: Defaults, a: TensorType, b: TensorType, dim: Ints) -> Inferred:
    shape = broadcast_shapes(a.shape, b.shape)
    axes = tuple(sorted(normal_axes(dim, len(shape))))
    kept = tuple(extent for axis, extent in enumerate(shape) if axis not in axes)
    return Inferred(tensor_type(dtypes.promote(a.dtype, b.dtype), kept, common_device((a, b), defaults)), {"dim": axes})


def contract(out: Out, a: Value, b: Value, dim: Axes) -> Value:
    rank = len(out.shape) + len(dim)
    extents = zip(*((1,) * (rank - len(x.shape)) + x.shape for x in (a, b)))
    shape = tuple(right if left == 1 else left for left, right in extents)
    a, b = (prims.broadcast(x.to(out.dtype), shape) for x in (a, b))
    return prims.reshape(prims.sum_of_products(a, b, dim), out.shape)


def matmul_shape(op: Operator, defaults: Defaults, a: TensorType, b: TensorType) -> Inferred:
    if not a.ndim or not b.ndim or a.shape[-1] != b.shape[-2:][0]:
        raise ValueError(f"the shapes {a.shape} and {b.shape} have no common inner size")
    shape = broadcast_shapes(a.shape[:-2], b.shape[:-2]) + a.shape[-2:-1] + b.shape[1:][-1:]
    return Inferred(tensor_type(dtypes.promote(a.dtype, b.dtype), shape, common_device((a, b), defaults)))


def matmul(out: Out, a: Value, b: Value) -> Value:
    """Every product over (batch, row, inner, column), summed over inner."""
    rows, inner, columns = (1, *a.shape)[-2], a.shape[-1], b.shape[-1] if len(b.shape) > 1 else 1
    batch = out.shape[: len(out.shape) - (len(a.shape) > 1) - (len(b.shape) > 1)]
    left = prims.reshape(a.to(out.dtype), (*a.shape[:-2], rows, inner, 1))
    right = prims.reshape(b.to(out.dtype), (*b.shape[:-2], 1, inner, columns))
    sums = contract(out._replace(shape=(*batch, rows, columns)), left, right, [len(batch) + 1])
    return prims.reshape(sums, out.shape)

"""The batching rules of views, copies and writes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.core.writes import conformed
from opweave.frontend.transforms.vmap.batch import Batch
from opweave.frontend.transforms.vmap.tensors import batch_first, inverse, permuted
from opweave.opset.rules.shape_rules import normal_axis, strides_like
from opweave.opset.types.strides import Ints
from opweave.opset.types.tensors import Inferred
from opweave.runtime.settings import active


def _inferred(batch: Batch, x: Tensor, *rest: Any) -> Inferred:
    return batch.op.infer(active.get().settings.defaults, x._type, *rest)


def axes(batch: Batch, x: Tensor, *rest: Any) -> Tensor:
    """A view that names the axes that it changes."""
    normal = _inferred(batch, x, *rest).normalised
    shifted = {
        name: given + 1 if isinstance(given, int) else [axis + 1 for axis in given if axis < x.ndim]
        for name in ("dim", "dim1", "dim2")
        if (given := normal.get(name)) is not None
    }
    return batch(batch.stacked(x), *rest, **shifted)


def permute(batch: Batch, x: Tensor, dims: Ints) -> Tensor:
    return batch(batch.stacked(x), (0, *(axis + 1 for axis in _inferred(batch, x, dims).normalised["dims"])))


def expand(batch: Batch, x: Tensor, size: Ints, implicit: bool) -> Tensor:
    return batch(batch.stacked(x, len(size)), (batch.size, *_inferred(batch, x, size, implicit).type.shape), implicit)


def view(batch: Batch, x: Tensor, size: Ints) -> Tensor:
    return batch(batch.stacked(x), (batch.size, *_inferred(batch, x, size).type.shape))


def as_strided(batch: Batch, x: Tensor, size: Ints, stride: Ints, offset: int | None) -> Tensor:
    """An offset is that of the first example, and the others follow as they do in `x`."""
    stack = batch.stacked(x)
    return batch(stack, (batch.size, *size), (stack.stride()[0], *stride), offset)


def strided(batch: Batch, x: Tensor, size: Ints, stride: Ints, offset: int) -> Tensor:
    _inferred(batch, x, size, stride, offset)
    stack = batch.stacked(x)
    layout = (batch.size, *size), (stack.stride()[0], *stride)
    if stack.is_contiguous():
        return batch(stack, *layout, offset)
    return call("aten.as_strided", stack, *layout, call("aten.sym_storage_offset", stack) + offset)


def of_stack(batch: Batch, x: Tensor) -> Any:
    """An operator on one tensor whose axes it does not tell apart, but perhaps for the last."""
    return batch(batch.stacked(x))


def view_as_complex(batch: Batch, x: Tensor) -> Tensor:
    if not x.ndim:
        raise ValueError("needs a last axis of size 2, and the shape is ()")
    return of_stack(batch, x)


def copy(batch: Batch, x: Tensor, *options: Any) -> Tensor:
    order = batch_first(strides_like(x.shape, x.stride(), batch.named(x, *options)["memory_format"]))
    copied = batch(permuted(batch.stacked(x), order), *options, memory_format="contiguous_format")
    return permuted(copied, inverse(order))


def copy_(batch: Batch, target: Tensor, source: Tensor, non_blocking: bool) -> Tensor:
    fitted = conformed(source, source.dtype, target.shape, target.device)
    return batch(batch.stacked(target), batch.aligned(fitted, target.ndim), non_blocking)


def repeat(batch: Batch, x: Tensor, repeats: Ints) -> Tensor:
    batch.result_type(x, repeats)
    return batch(batch.stacked(x, len(repeats)), (1, *repeats))


def cat(batch: Batch, tensors: Sequence[Tensor], dim: int) -> Tensor:
    layout = batch.result_type(tensors, dim)
    # ATen lets an empty vector stand among tensors of any rank.
    pieces = [batch.stacked(x) for x in tensors if x.ndim == layout.ndim]
    return batch(pieces, normal_axis(dim, layout.ndim) + 1).astype(layout.dtype, copy=False)

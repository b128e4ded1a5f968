"""The rules of the operators that make views.

Each has a shape rule, which works on concrete sizes when the call is recorded, and an index rule, which works on
symbolic sizes when it is compiled. An index rule takes the source's shape, the view's shape and the other arguments.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from opweave.opset.rules.shape_rules import normal_axes, normal_axis
from opweave.opset.types import indexing, strides
from opweave.opset.types.expr import Shape, Size, total
from opweave.opset.types.indexing import Index
from opweave.opset.types.strides import Ints
from opweave.opset.types.tensors import Defaults, Inferred, TensorType

if TYPE_CHECKING:
    from opweave.opset.operator import Operator


def _with(values: tuple[Any, ...], axis: int, *replacement: Any) -> tuple[Any, ...]:
    return (*values[:axis], *replacement, *values[axis + 1 :])


def alias_shape(op: Operator, defaults: Defaults, x: TensorType) -> Inferred:
    return Inferred(x)


def alias_index(source: Shape, shape: Shape) -> Index:
    return indexing.identity(shape)


def slice_shape(
    op: Operator, defaults: Defaults, x: TensorType, dim: int, start: int | None, end: int | None, step: int
) -> Inferred:
    dim = normal_axis(dim, x.ndim)
    if step <= 0:
        raise ValueError(f"the step must be positive, not {step}")
    taken = range(x.shape[dim])[start:end:step]
    # A step that is never taken could be anything, even too large for a kernel's integers.
    step = step if len(taken) > 1 else 1
    view = x.viewed(_with(x.shape, dim, len(taken)), _with(x.strides, dim, x.strides[dim] * step))
    normalised = {"dim": dim, "start": taken.start, "end": taken[-1] + 1 if taken else taken.start, "step": step}
    return Inferred(view, normalised, taken.start * x.strides[dim])


def slice_index(source: Shape, shape: Shape, dim: int, start: Size, end: Size, step: Size) -> Index:
    return _with(indexing.identity(shape), dim, start + step * indexing.dim(dim))


def select_shape(op: Operator, defaults: Defaults, x: TensorType, dim: int, index: int) -> Inferred:
    dim = normal_axis(dim, x.ndim)
    if not -x.shape[dim] <= index < x.shape[dim]:
        raise IndexError(f"index {index} is out of range for axis {dim} of size {x.shape[dim]}")
    index %= x.shape[dim]
    view = x.viewed(_with(x.shape, dim), _with(x.strides, dim))
    return Inferred(view, {"dim": dim, "index": index}, index * x.strides[dim])


def select_index(source: Shape, shape: Shape, dim: int, index: Size) -> Index:
    kept = indexing.identity(shape)
    return (*kept[:dim], index, *kept[dim:])


def reverse_shape(op: Operator, defaults: Defaults, x: TensorType, dim: int) -> Inferred:
    dim = normal_axis(dim, x.ndim)
    view = x.viewed(x.shape, _with(x.strides, dim, -x.strides[dim]))
    return Inferred(view, {"dim": dim}, max(x.shape[dim] - 1, 0) * x.strides[dim])


def reverse_index(source: Shape, shape: Shape, dim: int) -> Index:
    return _with(indexing.identity(shape), dim, shape[dim] - 1 - indexing.dim(dim))


def permute_shape(op: Operator, defaults: Defaults, x: TensorType, dims: Ints) -> Inferred:
    if len(dims) != x.ndim:
        raise ValueError(f"the axes {dims} are not a permutation of the dimensions of the shape {x.shape}")
    dims = normal_axes(dims, x.ndim)
    view = x.viewed(tuple(x.shape[axis] for axis in dims), tuple(x.strides[axis] for axis in dims))
    return Inferred(view, {"dims": dims})


def permute_index(source: Shape, shape: Shape, dims: Ints) -> Index:
    return tuple(indexing.dim(dims.index(axis)) for axis in range(len(dims)))


def expand_shape(op: Operator, defaults: Defaults, x: TensorType, size: Ints, implicit: bool) -> Inferred:
    added = len(size) - x.ndim
    if added < 0 or any(wanted not in (extent, -1) and extent != 1 for extent, wanted in zip(x.shape, size[added:])):
        raise ValueError(f"cannot broadcast the shape {x.shape} to {size}")
    shape = size[:added] + tuple(extent if wanted == -1 else wanted for extent, wanted in zip(x.shape, size[added:]))
    return Inferred(x.viewed(shape, strides.broadcast(x.shape, x.strides, shape)), {"size": shape})


def expand_index(source: Shape, shape: Shape, size: Shape, implicit: bool) -> Index:
    return indexing.broadcast(source, shape)


def complete_shape(x: TensorType, size: Ints) -> Ints:
    """`size`, with its one -1 worked out from the number of elements in `x`."""
    known = math.prod(extent for extent in size if extent != -1)
    shape = _with(size, size.index(-1), x.size // known) if -1 in size and known > 0 else size
    if any(extent < 0 for extent in shape) or math.prod(shape) != x.size:
        raise ValueError(f"cannot reshape {x.shape}, of {x.size} elements, to {size}")
    return shape


def view_shape(op: Operator, defaults: Defaults, x: TensorType, size: Ints) -> Inferred:
    shape = complete_shape(x, size)
    steps = strides.reshaped(x.shape, x.strides, shape)
    if steps is None:
        raise ValueError(f"the shape {x.shape} with strides {x.strides} cannot be seen as {shape} without a copy")
    return Inferred(x.viewed(shape, steps), {"size": shape})


def unsqueeze_shape(op: Operator, defaults: Defaults, x: TensorType, dim: int) -> Inferred:
    dim = normal_axis(dim, x.ndim + 1)
    stride = x.shape[dim] * x.strides[dim] if dim < x.ndim else 1
    view = x.viewed((*x.shape[:dim], 1, *x.shape[dim:]), (*x.strides[:dim], stride, *x.strides[dim:]))
    return Inferred(view, {"dim": dim})


def squeeze_shape(op: Operator, defaults: Defaults, x: TensorType, dim: Ints) -> Inferred:
    dim = normal_axes(dim, max(x.ndim, 1))
    kept = [axis for axis, extent in enumerate(x.shape) if extent != 1 or axis not in dim]
    view = x.viewed(tuple(x.shape[axis] for axis in kept), tuple(x.strides[axis] for axis in kept))
    return Inferred(view, {"dim": dim})


def diagonal_shape(op: Operator, defaults: Defaults, x: TensorType, offset: int, dim1: int, dim2: int) -> Inferred:
    dim1, dim2 = normal_axes((dim1, dim2), x.ndim)
    row, column = max(-offset, 0), max(offset, 0)
    length = max(min(x.shape[dim1] - row, x.shape[dim2] - column), 0)
    kept = [axis for axis in range(x.ndim) if axis not in (dim1, dim2)]
    view = x.viewed(
        (*(x.shape[axis] for axis in kept), length),
        (*(x.strides[axis] for axis in kept), x.strides[dim1] + x.strides[dim2]),
    )
    start = row * x.strides[dim1] + column * x.strides[dim2] if length else 0
    return Inferred(view, {"offset": offset if length else 0, "dim1": dim1, "dim2": dim2}, start)


def diagonal_index(source: Shape, shape: Shape, offset: int, dim1: int, dim2: int) -> Index:
    *kept, along = indexing.identity(shape)
    for axis, start in sorted([(dim1, max(-offset, 0)), (dim2, max(offset, 0))]):
        kept.insert(axis, along + start)
    return tuple(kept)


def reshape_index(source: Shape, shape: Shape, argument: object) -> Index:
    return indexing.reshape(source, shape)


def strided_shape(op: Operator, defaults: Defaults, x: TensorType, size: Ints, stride: Ints, offset: int) -> Inferred:
    if not x.is_contiguous or len(size) != len(stride):
        raise ValueError(f"needs a contiguous source, and a stride for each of the sizes {size}")
    lowest, highest = strides.span(size, stride)
    if 0 not in size and not 0 <= offset + lowest <= offset + highest < x.size:
        raise ValueError(f"sizes {size} with strides {stride} from {offset} reach outside {x.size} elements")
    offset = 0 if 0 in size else offset
    return Inferred(x.viewed(size, stride), {"offset": offset}, offset)


def strided_index(source: Shape, shape: Shape, size: Shape, stride: Shape, offset: Size) -> Index:
    position = offset + total(step * component for step, component in zip(stride, indexing.identity(shape)))
    return indexing.unflatten(position, source)

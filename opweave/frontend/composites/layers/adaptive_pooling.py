"""Pooling to a given size. Of `size` bins, bin `i` has every element that touches the `i`-th share of its axis."""

from __future__ import annotations

from functools import partial
from typing import Any

from opweave.frontend.composites.layers.pooling import numbered, peaks
from opweave.frontend.composites.operands import check_shape, check_spatial, per_axis, rounded_like, widened
from opweave.frontend.composites.positions import counting, taken
from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor
from opweave.opset.types.strides import Ints


def _bounds(x: Tensor, extent: int, size: int, trailing: int) -> tuple[Tensor, Tensor]:
    shares = counting(size, x, trailing) * extent
    return shares // size, (shares + (extent + size - 1)) // size


def _bins(x: Tensor, sizes: Ints, repeats: bool) -> Tensor:
    """(..., *extents) as (..., *sizes, *lengths). A short bin is filled with zeros, or `repeats` its last element."""
    first = x.ndim - len(sizes)
    for axis, size in reversed(list(enumerate(sizes, first))):
        before, extent, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
        if not size:
            x = call("aten.slice.Tensor", x, axis, 0, 0).unsqueeze(axis + 1)
        elif extent % size == 0:
            x = x.reshape(*before, size, extent // size, *after)
        elif size % extent == 0:
            x = x.unsqueeze(axis + 1).expand(*before, extent, size // extent, *after).reshape(*before, size, 1, *after)
        else:
            starts, ends = _bounds(x, extent, size, 1)
            positions = starts + counting(-(-extent // size) + 1, x)
            x = taken(x, axis, positions.minimum(ends - 1)) if repeats else taken(x, axis, positions, positions < ends)
    return x.permute(*range(first), *range(first, x.ndim, 2), *range(first + 1, x.ndim, 2))


def _volumes(x: Tensor, sizes: Ints) -> Any:
    """How many elements each bin has."""
    volumes: Any = 1
    for trailing, (extent, size) in enumerate(zip(reversed(x.shape), reversed(sizes))):
        if size and extent % size:
            starts, ends = _bounds(x, extent, size, trailing)
            volumes = volumes * (ends - starts)
        elif size:
            volumes = volumes * (extent // size)
    return volumes


def _checked(rank: int, x: Tensor, sizes: Ints) -> Ints:
    check_spatial(x, rank)
    return per_axis("output_size", sizes, rank, 0)


def _average(rank: int, x: Tensor, sizes: Ints) -> Tensor:
    sizes = _checked(rank, x, sizes)
    return rounded_like(widened(_bins(x, sizes, False)).sum(range(-rank, 0)) / _volumes(x, sizes), x)


def _average_backward(rank: int, grad: Tensor, x: Tensor) -> Tensor:
    """The bins that have an element are that element's own bin, with the two sizes swapped."""
    check_spatial(grad, rank)
    sizes = grad.shape[-rank:]
    check_shape(x.shape[:-rank] + sizes, gradient=grad)
    shares = widened(grad) / _volumes(x, sizes)
    return rounded_like(_bins(shares, x.shape[-rank:], False).sum(range(-rank, 0)), x)


def _maximum(rank: int, x: Tensor, sizes: Ints) -> tuple[Tensor, Tensor]:
    sizes = _checked(rank, x, sizes)
    return peaks(_bins(x, sizes, True), _bins(numbered(x, rank), sizes, True), rank)


average_1d, average_2d, average_3d = (partial(_average, rank) for rank in (1, 2, 3))
average_2d_backward, average_3d_backward = (partial(_average_backward, rank) for rank in (2, 3))
maximum_1d, maximum_2d, maximum_3d = (partial(_maximum, rank) for rank in (1, 2, 3))

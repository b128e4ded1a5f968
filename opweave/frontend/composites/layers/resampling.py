"""Resizes images, one axis at a time, and samples them at the points of a grid."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from opweave.frontend.composites.operands import check_spatial, rounded_like, widened
from opweave.frontend.composites.positions import counting, taken
from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor
from opweave.opset.types import dtypes
from opweave.opset.types.strides import Ints

_BILINEAR, _NEAREST, _BICUBIC = range(3)
_ZEROS, _BORDER, _REFLECTION = range(3)
_CUBIC_SLOPE = -0.75


class _Tap(NamedTuple):
    """A neighbour of the points that are sampled along one axis."""

    position: Tensor  # a whole number, as a float
    weight: Tensor


def _linear_taps(points: Tensor) -> list[_Tap]:
    below = points.floor()
    return [_Tap(below, 1 - (points - below)), _Tap(below + 1, points - below)]


def _cubic_taps(points: Tensor) -> list[_Tap]:
    a = _CUBIC_SLOPE

    def near(gap: Tensor) -> Tensor:
        return ((a + 2) * gap - (a + 3)) * gap * gap + 1

    def far(gap: Tensor) -> Tensor:
        return ((a * gap - 5 * a) * gap + 8 * a) * gap - 4 * a

    below = points.floor()
    gap = points - below
    weights = (far(gap + 1), near(gap), near(1 - gap), far(2 - gap))
    return [_Tap(below + shift, weight) for shift, weight in enumerate(weights, -1)]


def _total(terms: Iterable[Tensor]) -> Tensor:
    return functools.reduce(operator.add, terms)


def _resized_axes(x: Tensor, rank: int, sizes: Ints | None, factors: Any) -> list[tuple[int, int, float]]:
    """Each axis, last first, with its new size and the step in `x` from one new element to the next."""
    if x.ndim != rank + 2:
        raise ValueError(f"expected {rank + 2} dimensions, not the shape {x.shape}")
    check_spatial(x, rank)
    if (sizes is None) == (factors is None) or len(factors if sizes is None else sizes) != rank:
        raise ValueError(f"needs either {rank} sizes or {rank} scale factors, not {sizes} and {factors}")
    if sizes is None:
        sizes = tuple(math.floor(extent * factor) for extent, factor in zip(x.shape[2:], factors))
    if min(sizes) < 1:
        raise ValueError(f"the new sizes must be positive, not {sizes}")
    steps = [1 / factors[at] if factors else x.shape[2 + at] / sizes[at] for at in range(rank)]
    return list(zip(range(2, x.ndim), sizes, steps))[::-1]


def snaps(channels: int, sizes: Sequence[int], is_channels_last: bool) -> bool:
    """Whether PyTorch's nearest mode takes the kernel that ignores the factor of an axis that is kept or doubled."""
    return (len(sizes) == 2 and sum(sizes) <= 128) or (len(sizes) > 1 and channels > 3 and is_channels_last)


def _nearest(shift: float, rank: int, x: Tensor, sizes: Ints | None, factors: Sequence[float] | None) -> Tensor:
    axes = _resized_axes(x, rank, sizes, factors)
    shape = (*x.shape[:2], *(size for _, size, _ in reversed(axes)))
    if not shift and snaps(x.shape[1], shape[2:], x.permute(0, *range(2, x.ndim), 1).is_contiguous()):
        axes = [(at, size, x.shape[at] / size if size / x.shape[at] in (1, 2) else step) for at, size, step in axes]
    if all(size % x.shape[axis] == 0 and step == x.shape[axis] / size for axis, size, step in axes):
        spread = x.reshape(*x.shape[:2], *(it for extent in x.shape[2:] for it in (extent, 1)))
        copies = (it for extent, size in zip(x.shape[2:], shape[2:]) for it in (extent, size // extent))
        repeated = call("aten.clone", spread.expand(*x.shape[:2], *copies), memory_format="contiguous_format")
        return repeated.reshape(shape)
    offsets: Any = 0
    for axis, size, step in axes:
        # PyTorch finds the position in float32, whatever the dtype.
        points = (counting(size, x, x.ndim - 1 - axis).astype(dtypes.float32) + shift) * step
        offsets = offsets + points.astype(dtypes.int64).clamp(None, x.shape[axis] - 1) * math.prod(x.shape[axis + 1 :])
    return taken(x.flatten(2), 2, offsets)


def _interpolated(
    taps: Callable[[Tensor], list[_Tap]], rank: int, x: Tensor, sizes: Ints | None, align_corners: bool, factors: Any
) -> Tensor:
    result = widened(x)
    for axis, size, step in _resized_axes(x, rank, sizes, factors):
        last, points = x.shape[axis] - 1, counting(size, x).astype(result.dtype)
        if align_corners or (taps is _linear_taps and size == last + 1):
            # As in PyTorch, a linear mode copies an axis whose size is kept, whatever the scale factor.
            points = points * (last / max(size - 1, 1))
        else:
            points = (points + 0.5) * step - 0.5
            points = points.clamp(0) if taps is _linear_taps else points
        result = _total(
            taken(result, axis, position.astype(dtypes.int64).clamp(0, last))
            * weight.reshape(size, *[1] * (x.ndim - 1 - axis))
            for position, weight in taps(points)
        )
    return rounded_like(result, x)


nearest_1d, nearest_2d, nearest_3d = (functools.partial(_nearest, 0.0, rank) for rank in (1, 2, 3))
nearest_exact_1d, nearest_exact_2d, nearest_exact_3d = (functools.partial(_nearest, 0.5, rank) for rank in (1, 2, 3))
linear, bilinear, trilinear = (functools.partial(_interpolated, _linear_taps, rank) for rank in (1, 2, 3))
bicubic = functools.partial(_interpolated, _cubic_taps, 2)


def _folded_in(points: Tensor, extent: int, padding_mode: int, align_corners: bool) -> Tensor:
    """Where points outside an axis take their values from."""
    if padding_mode == _REFLECTION:
        start, span = (0, extent - 1) if align_corners else (-0.5, extent)
        along = abs(points - start).fmod(2 * span or 1)
        points = along.minimum(2 * span - along) + start
    # Unlike `clamp`, this has no gradient on the border itself.
    return points if padding_mode == _ZEROS else call("aten.hardtanh", points, 0, extent - 1)


def grid_sampler_2d(x: Tensor, grid: Tensor, mode: int, padding_mode: int, align_corners: bool) -> Tensor:
    if x.ndim != 4 or grid.ndim != 4 or grid.shape[0] != x.shape[0] or grid.shape[3] != 2 or 0 in x.shape[2:]:
        raise ValueError(f"expected images and a grid of pairs for each, not the shapes {x.shape} and {grid.shape}")
    if grid.dtype is not x.dtype:
        raise TypeError(f"the input and the grid must have one dtype, not {x.dtype} and {grid.dtype}")
    if mode not in range(3) or padding_mode not in range(3):
        raise ValueError(f"the modes must be 0, 1 or 2, not {mode} and {padding_mode}")
    batch, channels, height, width = x.shape

    def taps(coordinates: Tensor, extent: int) -> list[_Tap]:
        fold = functools.partial(_folded_in, extent=extent, padding_mode=padding_mode, align_corners=align_corners)
        points = widened(coordinates)[:, None] + 1
        points = points * ((extent - 1) / 2) if align_corners else points * (extent / 2) - 0.5
        if mode == _BICUBIC:
            return [_Tap(fold(position), weight) for position, weight in _cubic_taps(points)]
        if mode == _NEAREST:
            return [_Tap(fold(points).round(), call("aten.full", (), 1, dtype=points.dtype, device=x.device))]
        return _linear_taps(fold(points))

    def pixels(row: Tensor, column: Tensor) -> Tensor:
        is_inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
        places = row.astype(dtypes.int64) * width + column.astype(dtypes.int64)
        offsets = call("aten.where.self", is_inside, places, -x.size).expand(batch, channels, *grid.shape[1:3])
        return widened(call("opweave.gather", x, offsets, (channels * height * width, height * width, 0, 0), 0))

    rows, columns = taps(grid[..., 1], height), taps(grid[..., 0], width)
    lines = (_total(pixels(row.position, it.position) * it.weight for it in columns) * row.weight for row in rows)
    return rounded_like(_total(lines), x)

"""Convolution in any number of dimensions, as sums of products over sliding windows."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

from opweave.frontend.composites.operands import per_axis, widened
from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor

Ints = Sequence[int]


class _Geometry(NamedTuple):
    stride: Ints
    padding: Ints
    dilation: Ints
    groups: int


def padded(x: Tensor, ends: Sequence[tuple[int, int]], value: float = 0) -> Tensor:
    """`x` with as many elements added before and after each of its last axes. A negative count takes them off."""
    first = x.ndim - len(ends)
    shape = (*x.shape[:first], *(extent + sum(pair) for extent, pair in zip(x.shape[first:], ends)))
    kept = x[
        (
            ...,
            *(slice(max(-before, 0), max(extent + after, 0)) for extent, (before, after) in zip(x.shape[first:], ends)),
        )
    ]
    if kept.shape == shape:
        return kept
    result = call("aten.full", shape, value, dtype=x.dtype, device=x.device)
    starts = [max(before, 0) for before, _ in ends]
    result[(..., *(slice(start, start + extent) for start, extent in zip(starts, kept.shape[first:])))] = kept
    return result


def _grouped(x: Tensor, axis: int, groups: int) -> Tensor:
    return call("aten.view", x, (*x.shape[:axis], groups, x.shape[axis] // groups, *x.shape[axis + 1 :]))


def _windows(x: Tensor, size: Ints, geometry: _Geometry) -> Tensor:
    """(batch, group, 1, channel, *places, *taps)"""
    x = _grouped(padded(x, [(it, it) for it in geometry.padding]), 1, geometry.groups)
    return call("opweave.windows", x[:, :, None], size, geometry.stride, geometry.dilation)


def _contracted(a: Tensor, b: Tensor, axes: Ints) -> Tensor:
    """Halves are widened last, so that they are padded as they are and a GPU can give them to its tensor cores."""
    return call("opweave.contract", widened(a), widened(b), axes)


def _forward(x: Tensor, weight: Tensor, geometry: _Geometry) -> Tensor:
    rank = x.ndim - 2
    filters = _grouped(weight, 0, geometry.groups)[(slice(None),) * 3 + (None,) * rank]
    windows = _windows(x, weight.shape[2:], geometry)
    sums = _contracted(filters, windows, (3, *range(-rank, 0)))
    return sums.reshape((x.shape[0], weight.shape[0], *sums.shape[3:]))


def _weight_gradient(gradient: Tensor, x: Tensor, size: Ints, geometry: _Geometry) -> Tensor:
    rank = x.ndim - 2
    windows = _windows(x, size, geometry)[(slice(None),) * 4 + tuple(map(slice, gradient.shape[2:]))]
    factors = _grouped(gradient, 1, geometry.groups)[(slice(None),) * 3 + (None, ...) + (None,) * rank]
    sums = _contracted(factors, windows, (0, *range(4, 4 + rank)))
    return sums.reshape((gradient.shape[1], *sums.shape[2:]))


class _Phase(NamedTuple):
    """Along one axis of a transposed convolution, the places that the same taps reach."""

    places: slice
    taps: slice  # last first
    ends: tuple[int, int]  # the padding that makes it a plain convolution
    dilation: int


def _phases(source: int, result: int, size: int, stride: int, padding: int, dilation: int) -> list[_Phase]:
    phases = []
    shared = math.gcd(stride, dilation)
    for first in range(min(stride, result)):
        if taps := [tap for tap in range(size) if (first + padding - tap * dilation) % stride == 0]:
            start = (first + padding - taps[-1] * dilation) // stride
            needed = len(range(first, result, stride)) + (len(taps) - 1) * (dilation // shared)
            chosen = slice(taps[-1], None, -(stride // shared))
            phases.append(
                _Phase(slice(first, None, stride), chosen, (-start, start + needed - source), dilation // shared)
            )
    return phases


def _all_phases(x: Tensor, swapped: Tensor, extents: Ints, geometry: _Geometry) -> Tensor:
    """Where every phase has as many taps, they are the output channels of one convolution, and are then interleaved."""
    rank, strides = x.ndim - 2, geometry.stride
    taps = [size // step for size, step in zip(swapped.shape[3:], strides)]
    filters = swapped.reshape((*swapped.shape[:3], *itertools.chain(*zip(taps, strides))))
    filters = filters[(..., *[slice(None, None, -1), slice(None)] * rank)]
    filters = call("aten.permute", filters, (0, 1, *range(4, filters.ndim, 2), 2, *range(3, filters.ndim, 2)))
    channels = swapped.shape[0] * swapped.shape[1]
    filters = filters.contiguous().reshape((channels * math.prod(strides), swapped.shape[2], *taps))
    sums = _forward(x, filters, _Geometry((1,) * rank, [count - 1 for count in taps], (1,) * rank, geometry.groups))
    rounds = sums.shape[2:]
    order = itertools.chain(*((2 + rank + axis, 2 + axis) for axis in range(rank)))
    whole = call("aten.permute", sums.reshape((x.shape[0], channels, *strides, *rounds)), (0, 1, *order))
    whole = whole.reshape((x.shape[0], channels, *map(operator.mul, rounds, strides)))
    ends = [(-cut, wanted + cut - extent) for cut, wanted, extent in zip(geometry.padding, extents, whole.shape[2:])]
    return padded(whole, ends).contiguous()


def _transposed(x: Tensor, weight: Tensor, extents: Ints, geometry: _Geometry) -> Tensor:
    """A plain convolution for each phase of the stride, so that no zeros are inserted and multiplied."""
    groups, rank = geometry.groups, x.ndim - 2
    shape = (x.shape[0], weight.shape[1] * groups, *extents)
    swapped = _grouped(weight, 0, groups).swapaxes(1, 2)
    is_even = not any(size % step for size, step in zip(weight.shape[2:], geometry.stride))
    if is_even and max(geometry.dilation) == 1 < max(geometry.stride):
        return _all_phases(x, swapped, extents, geometry)
    result = call("aten.full", shape, 0, dtype=x.dtype.working, device=x.device)
    for phases in itertools.product(*map(_phases, x.shape[2:], extents, weight.shape[2:], *geometry[:3])):
        places, taps, ends, dilation = zip(*phases)
        filters = swapped[(..., *taps)].contiguous()
        filters = filters.reshape((shape[1], *filters.shape[2:]))
        piece = _forward(padded(x, ends), filters, _Geometry((1,) * rank, (0,) * rank, dilation, groups))
        if piece.shape == shape:
            return piece
        result[(..., *places)] = piece
    return result


def _checked(
    x: Tensor, weight: Tensor, stride: Ints, padding: Ints, dilation: Ints, transposed: bool, groups: int
) -> _Geometry:
    rank = weight.ndim - 2
    if rank < 1 or x.ndim != weight.ndim or 0 in weight.shape[2:]:
        raise ValueError(f"an input of shape {x.shape} does not go with a weight of shape {weight.shape}")
    if x.dtype is not weight.dtype:
        raise TypeError(f"the input is {x.dtype}, and the weight is {weight.dtype}")
    channels = weight.shape[0] if transposed else weight.shape[1] * groups
    if groups < 1 or weight.shape[0] % groups or x.shape[1] != channels:
        raise ValueError(
            f"a weight of shape {weight.shape} in {groups} groups does not fit {x.shape[1]} input channels"
        )
    named = (("stride", stride, 1), ("padding", padding, 0), ("dilation", dilation, 1))
    stride, padding, dilation = (per_axis(name, values, rank, least) for name, values, least in named)
    return _Geometry(stride, padding, dilation, groups)


def convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    transposed: bool,
    output_padding: Ints,
    groups: int,
) -> Tensor:
    geometry, rank = _checked(x, weight, stride, padding, dilation, transposed, groups), x.ndim - 2
    if transposed:
        more = per_axis("output_padding", output_padding, rank, 0)
        axes = list(zip(x.shape[2:], weight.shape[2:], *geometry[:3], more))
        extents = [(n - 1) * step - 2 * pad + gap * (size - 1) + extra + 1 for n, size, step, pad, gap, extra in axes]
        if min(extents) < 1 or any(extra >= max(step, gap) for _, _, step, _, gap, extra in axes):
            raise ValueError(f"the padding {padding} and output_padding {output_padding} leave no valid result")
        result = _transposed(x, weight, extents, geometry)
    else:
        result = _forward(x, weight, geometry)
    if bias is not None:
        if bias.shape != result.shape[1:2] or bias.dtype is not x.dtype:
            raise ValueError(f"expected a {x.dtype} bias for {result.shape[1]} channels, not {bias._type}")
        result = result + widened(bias)[(..., *[None] * rank)]
    return result.astype(x.dtype, copy=False)


def convolution_backward(
    gradient: Tensor,
    x: Tensor,
    weight: Tensor,
    bias_sizes: Ints | None,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    transposed: bool,
    output_padding: Ints,
    groups: int,
    wanted: Sequence[bool],
) -> tuple[Tensor | None, ...]:
    geometry, dtype = _checked(x, weight, stride, padding, dilation, transposed, groups), x.dtype

    def of_input() -> Tensor:
        if transposed:
            return _forward(gradient, weight, geometry)[(..., *map(slice, x.shape[2:]))].contiguous()
        return _transposed(gradient, weight, x.shape[2:], geometry)

    def of_weight() -> Tensor:
        narrow, wide = (x, gradient) if transposed else (gradient, x)
        return _weight_gradient(narrow, wide, weight.shape[2:], geometry)

    def of_bias() -> Tensor:
        return widened(gradient).sum((0, *range(2, gradient.ndim)))

    parts = zip((of_input, of_weight, of_bias), wanted)
    return tuple(part().astype(dtype, copy=False) if is_wanted else None for part, is_wanted in parts)

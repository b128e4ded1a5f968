"""Where the windows of a pooling lie: which elements each one covers, and which windows cover each element."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from opweave.frontend.composites.operands import per_axis
from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor
from opweave.opset.types.dtypes import DType
from opweave.opset.types.strides import Ints


class Axis(NamedTuple):
    extent: int
    size: int
    stride: int
    padding: int
    dilation: int
    ceil_mode: bool

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    @property
    def windows(self) -> int:
        """How many there are. With `ceil_mode` the last may hang over, unless it starts in the padding."""
        room = self.extent + 2 * self.padding - self.span
        if not self.ceil_mode:
            return room // self.stride + 1
        return min(-(-room // self.stride) + 1, -(-(self.extent + self.padding) // self.stride))

    @property
    def rounds(self) -> int:
        """Element `round * stride + phase` is covered only by the windows `round + shift`."""
        return -(-self.extent // self.stride)

    @property
    def shifts(self) -> range:
        return range(-((self.span - 1 - self.padding) // self.stride), -(-self.padding // self.stride) + 1)


def axes_of(extents: Ints, size: Ints, stride: Ints, padding: Ints, dilation: Ints, ceil_mode: bool) -> list[Axis]:
    named = (("kernel_size", size, 1), ("stride", stride, 1), ("padding", padding, 0), ("dilation", dilation, 1))
    columns = (per_axis(name, values, len(extents), least) for name, values, least in named)
    axes = [Axis(*values, ceil_mode) for values in zip(extents, *columns)]  # type: ignore[call-arg]
    if any(axis.windows < 1 for axis in axes):
        raise ValueError(f"a window that spans {tuple(axis.span for axis in axes)} does not fit in {extents}")
    return axes


def _padded(x: Tensor, pairs: Iterable[tuple[int, int]], value: float) -> Tensor:
    widths = [width for pair in reversed(list(pairs)) for width in pair]
    return call("aten.constant_pad_nd", x, widths, value) if any(widths) else x


def covered(x: Tensor, axes: list[Axis], border: float) -> Tensor:
    """(..., *extents) as (..., *counts, *sizes)"""
    ends = ((it.padding, max((it.windows - 1) * it.stride + it.span - it.extent - it.padding, 0)) for it in axes)
    _, sizes, strides, _, dilations, _ = zip(*axes)
    return call("opweave.windows", _padded(x, ends, border), sizes, strides, dilations)


def covering(x: Tensor, axes: list[Axis], dtype: DType) -> Tensor:
    """A value for each window, (..., *counts), as (..., rounds, 1, rounds, 1, ..., *shifts). The 1s are for phases.

    A gradient is then a sum over a few shifts for each element, with no division to find them and no scatter.
    """
    ends = ((-it.shifts[0], it.rounds + it.shifts[-1] - it.windows) for it in axes)
    ones = [1] * len(axes)
    padded = _padded(x, ends, 0).astype(dtype, copy=False)
    windows = call("opweave.windows", padded, [len(it.shifts) for it in axes], ones, ones)
    return windows[(..., *[slice(None), None] * len(axes), *[slice(None)] * len(axes))]


def along(values: Tensor, rank: int, *places: int) -> Tensor:
    """The axes of `values` at these places among `rank` axes."""
    extents = dict(zip(places, values.shape))
    return values.reshape([extents.get(place, 1) for place in range(rank)])


def folded(name: str, windows: Tensor, rank: int) -> Tensor:
    """One axis at a time, since a short fold is unrolled."""
    for _ in range(rank):
        windows = call(name, windows, -1)
    return windows


def summed_over_shifts(terms: Tensor, axes: list[Axis]) -> Tensor:
    """From the layout of `covering` back to (..., *extents)."""
    sums = folded("aten.sum.dim_IntList", terms, len(axes))
    leading = sums.shape[: -2 * len(axes)]
    sums = sums.expand(*leading, *(extent for it in axes for extent in (it.rounds, it.stride))).contiguous()
    sums = sums.reshape(*leading, *(it.rounds * it.stride for it in axes))
    return _padded(sums, ((0, it.extent - it.rounds * it.stride) for it in axes), 0)

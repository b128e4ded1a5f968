"""Views under ATen's other names."""

from __future__ import annotations

from functools import partial
from itertools import accumulate

from opweave.frontend.api import manipulation
from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor
from opweave.opset.rules.shape_rules import normal_axis
from opweave.opset.types.strides import Ints

squeeze_axis = partial(call, "aten.squeeze.dims")
reshape, detach = manipulation.reshape, partial(call, "aten.alias")


def unsafe_view(x: Tensor, size: Ints) -> Tensor:
    """Its schema promises a new tensor. The copy fuses away."""
    return reshape(x, size, copy=True)


def squeeze(x: Tensor) -> Tensor:
    return squeeze_axis(x, range(x.ndim))


def transpose(x: Tensor, first: int, second: int) -> Tensor:
    first, second = (normal_axis(axis, max(x.ndim, 1)) for axis in (first, second))
    return call("aten.permute", x, [{first: second, second: first}.get(axis, axis) for axis in range(x.ndim)])


def t(x: Tensor) -> Tensor:
    if x.ndim > 2:
        raise ValueError(f"needs at most 2 dimensions, and the shape is {x.shape}")
    return transpose(x, 0, -1)


def split_with_sizes(x: Tensor, sizes: Ints, dim: int) -> list[Tensor]:
    extent = x.shape[normal_axis(dim, x.ndim)]
    if sum(sizes) != extent or min(sizes, default=0) < 0:
        raise ValueError(f"the sizes {sizes} do not divide up the {extent} elements of axis {dim}")
    return [call("aten.slice.Tensor", x, dim, end - size, end) for size, end in zip(sizes, accumulate(sizes))]


def split(x: Tensor, size: int, dim: int) -> list[Tensor]:
    extent = x.shape[normal_axis(dim, x.ndim)]
    if size < 0 or (extent and not size):
        raise ValueError(f"cannot split {extent} elements into pieces of {size}")
    sizes = tuple(min(size, extent - start) for start in range(0, extent, size or 1))
    return split_with_sizes(x, sizes or (0,), dim)


def unbind(x: Tensor, dim: int) -> list[Tensor]:
    return [call("aten.select.int", x, dim, at) for at in range(x.shape[normal_axis(dim, x.ndim)])]

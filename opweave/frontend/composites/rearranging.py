"""Copies whose elements are moved or replaced by position."""

from __future__ import annotations

from functools import partial
from typing import Any

from opweave.frontend.api import creation, manipulation
from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor
from opweave.opset.rules.shape_rules import normal_axes
from opweave.opset.types.strides import Ints

stack = manipulation.stack


def flip(x: Tensor, dims: Ints) -> Tensor:
    for axis in normal_axes(dims, max(x.ndim, 1))[: x.ndim]:
        x = call("opweave.reverse", x, axis)
    return call("aten.clone", x)


def roll(x: Tensor, shifts: Ints, dims: Ints) -> Tensor:
    if len(shifts) != (len(dims) or 1):
        raise ValueError(f"needs a shift for each of the axes {dims}, or one for no axes, not {shifts}")
    return manipulation.roll(x, shifts, dims or None) if x.size else call("aten.clone", x)


def tril(x: Tensor, diagonal: int) -> Tensor:
    return creation.tril(x, k=diagonal).contiguous()


def triu(x: Tensor, diagonal: int) -> Tensor:
    return creation.triu(x, k=diagonal).contiguous()


def _through(view: str, x: Tensor, source: Tensor, *arguments: Any) -> Tensor:
    """A copy of `x`, after a view of it was given the values of `source`."""
    result = call("aten.clone", x)
    region = call(view, result, *arguments)
    if region.shape != source.shape:
        raise ValueError(f"src has the shape {source.shape}, and the part that it replaces has {region.shape}")
    call("aten.copy_", region, source)
    return result


select_scatter, slice_scatter, diagonal_scatter = (
    partial(_through, view) for view in ("aten.select.int", "aten.slice.Tensor", "aten.diagonal")
)

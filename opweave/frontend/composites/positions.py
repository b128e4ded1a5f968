"""Reads elements at computed positions. Unlike indexing it checks nothing, so it costs no kernel of its own."""

from __future__ import annotations

import math

from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor
from opweave.opset.types import strides


def counting(length: int, x: Tensor, trailing: int = 0) -> Tensor:
    """0 to `length` on the device of `x`, with `trailing` axes of size 1 after its own."""
    return call("opweave.iota", (length, *[1] * trailing), device=x.device)


def taken(x: Tensor, axis: int, positions: Tensor, is_inside: Tensor | None = None) -> Tensor:
    """`x` with an axis replaced by the axes of `positions`. It is zero where `is_inside` is false."""
    axis %= x.ndim
    before, after, steps = x.shape[:axis], x.shape[axis + 1 :], strides.contiguous(x.shape)
    offsets = positions * math.prod(after)
    if is_inside is not None:
        offsets = call("aten.where.self", is_inside, offsets, -x.size)
    added = offsets.shape
    offsets = offsets.reshape(added + (1,) * len(after)).expand(before + added + after)
    return call("opweave.gather", x, offsets, (*steps[:axis], *[0] * len(added), *steps[axis + 1 :]), 0)

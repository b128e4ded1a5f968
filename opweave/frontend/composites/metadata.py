"""The operators that give Python values. Sizes are always known when a call is recorded, so none is symbolic."""

from __future__ import annotations

from typing import Any

from opweave.frontend.core.tensor import Tensor
from opweave.opset.rules.shape_rules import CHANNELS_LAST_RANKS, normal_axis, strides_in_format


def size(x: Tensor, dim: int) -> int:
    return x.shape[normal_axis(dim, x.ndim)]


def stride(x: Tensor, dim: int) -> int:
    return x.stride()[normal_axis(dim, x.ndim)]


def numel(x: Tensor) -> int:
    return x.size


def is_contiguous(x: Tensor, memory_format: str) -> bool:
    if memory_format in ("contiguous_format", "preserve_format"):
        return x.is_contiguous()
    if CHANNELS_LAST_RANKS.get(memory_format, x.ndim) != x.ndim:
        return False
    wanted = strides_in_format(x.shape, memory_format)
    return all(extent == 1 or step == expected for extent, step, expected in zip(x.shape, x.stride(), wanted))


def item(x: Tensor) -> Any:
    return x.item()

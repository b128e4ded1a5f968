"""Checks and prepares the operands of layers: floats, and labels such as class numbers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from opweave.frontend.core.dispatcher import as_tensor, call
from opweave.frontend.core.tensor import Tensor
from opweave.opset.types import dtypes
from opweave.opset.types.strides import Ints


def as_floats(value: Any) -> Any:
    x = as_tensor(value)
    if not x.dtype.is_float:
        raise TypeError(f"not defined for {x.dtype}")
    return x


def widened(x: Tensor) -> Tensor:
    """Halves as float32, so that a composite rounds once."""
    return x.astype(x.dtype.working, copy=False)


def rounded_like(result: Tensor, x: Tensor) -> Tensor:
    return result.astype(x.dtype, copy=False)


def check_shape(shape: Ints, **tensors: Tensor | None) -> None:
    for name, tensor in tensors.items():
        if tensor is not None and tensor.shape != shape:
            raise ValueError(f"the {name} must have the shape {shape}, not {tensor.shape}")


def check_spatial(x: Tensor, rank: int) -> None:
    """An image has channels and then `rank` axes, none of which is empty. A batch may come first."""
    if x.ndim not in (rank + 1, rank + 2):
        raise ValueError(f"expected {rank + 1} or {rank + 2} dimensions, not the shape {x.shape}")
    if 0 in x.shape[-rank:]:
        raise ValueError(f"the last {rank} axes of the shape {x.shape} cannot be empty")


def per_axis(name: str, values: Sequence[int], rank: int, least: int) -> Ints:
    if len(values) not in (1, rank):
        raise ValueError(f"{name} must be one integer or one for each of {rank} axes, not {values}")
    if min(values) < least:
        raise ValueError(f"{name} must be at least {least}, not {values}")
    return tuple(values) * (rank // len(values))


def as_labels(value: Any) -> Any:
    labels = as_tensor(value)
    if not labels.dtype.is_integer:
        raise TypeError(f"the indices must be integers, not {labels.dtype}")
    if labels.dtype is dtypes.uint64:
        # A huge label must not wrap around to one that is ignored.
        labels = call("aten.minimum", labels, dtypes.int64.highest)
    return labels.astype(dtypes.int64, copy=False)


def checked_below(labels: Any, count: int) -> Any:
    """The labels, which raise when they are read if one is negative or is not below `count`."""
    if not labels.size:
        return labels
    if not count:
        raise IndexError("an axis of size 0 cannot be indexed")
    return call("opweave.wrap_index", labels, call("opweave.label_fault", labels, count), count)


def checked_unless(labels: Tensor, is_wrong: Tensor, message: str) -> Tensor:
    """Labels that are not negative, and that raise when they are read if any of `is_wrong` is true."""
    return call("opweave.wrap_index", labels, call("opweave.fault_if", is_wrong.any(), message), 1)

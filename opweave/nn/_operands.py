"""Checks the two kinds of operand that these functions take: floats, and labels such as class numbers."""

from __future__ import annotations

from typing import Any

from opweave.frontend.arguments import as_tensor
from opweave.frontend.dispatcher import call
from opweave.opset import dtypes


def as_floats(value: Any) -> Any:
    x = as_tensor(value)
    if not x.dtype.is_float:
        raise TypeError(f"not defined for {x.dtype}")
    return x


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

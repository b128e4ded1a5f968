"""Basic indexing: integers, slices, None and an ellipsis. It always gives a view."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from opweave.frontend.dispatcher import call
from opweave.frontend.tensor import Tensor, alias_of, linked
from opweave.frontend.writes import write


def get_item(x: Tensor, key: Any) -> Tensor:
    keys = key if isinstance(key, tuple) else (key,)
    ellipses = sum(entry is Ellipsis for entry in keys)
    consumed = sum(entry is not None for entry in keys) - ellipses
    if ellipses > 1:
        raise IndexError("an index can have only one ellipsis")
    if consumed > x.ndim:
        raise IndexError(f"{consumed} indexes are too many for a tensor of shape {x.shape}")

    view, axis, source_axis = x, 0, 0
    for entry in keys:
        if entry is None:
            view, axis = call("aten.unsqueeze", view, axis), axis + 1
        elif entry is Ellipsis:
            axis, source_axis = axis + x.ndim - consumed, source_axis + x.ndim - consumed
        elif isinstance(entry, slice):
            view, axis, source_axis = _sliced(view, axis, entry), axis + 1, source_axis + 1
        else:
            view = call("aten.select.int", view, axis, _position(entry, source_axis, x.shape[source_axis]))
            source_axis += 1
    return linked(alias_of(x)) if view is x else view


def set_item(x: Tensor, key: Any, value: Any) -> None:
    write(get_item(x, key), value)


def _sliced(x: Tensor, axis: int, key: slice) -> Tensor:
    if key.start is None and key.stop is None and key.step is None:
        return x
    taken = range(x.shape[axis])[key]
    if taken.step > 0:
        return call("aten.slice.Tensor", x, axis, taken.start, taken.stop, taken.step)
    start, stop = (taken[-1], taken[0] + 1) if taken else (0, 0)
    return call("opweave.reverse", call("aten.slice.Tensor", x, axis, start, stop, -taken.step), axis)


def _position(entry: Any, axis: int, extent: int) -> int:
    is_mask = isinstance(entry, bool | np.bool_) or (isinstance(entry, Tensor) and entry.dtype.is_bool)
    if is_mask or not hasattr(entry, "__index__") or getattr(entry, "ndim", 0) > 0:
        raise IndexError(f"only integers, slices, None and ... can index a tensor, not {type(entry).__name__}")
    position = operator.index(entry)
    if not -extent <= position < extent:
        raise IndexError(f"index {position} is out of range for axis {axis} of size {extent}")
    return position

"""Indexing by arrays of integers. NumPy raises at the call for an index out of range, so that is when we look."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from opweave.frontend.api.array_indexing import Selection
from opweave.numpy._recording import size_of
from opweave.numpy._rules.table import Array, choose, is_readable, require, rule, values_of, with_method
from opweave.opset.rules.shape_rules import normal_axis


def _from_the_start(index: Any, extent: int) -> Any:
    require(index.dtype.is_integer)
    least = int((values := values_of(index)).min())
    require(-extent <= least and int(values.max()) < extent)
    index = index.astype(np.int64, copy=False)
    return choose(index < 0, index + extent, index) if least < 0 else index


def selection(x: Any, indexes: Sequence[Any], first_axis: int = 0) -> Selection:
    """The elements that these indexes choose on consecutive axes."""
    require(first_axis + len(indexes) <= x.ndim)
    places = {axis: _from_the_start(it, x.shape[axis]) for axis, it in enumerate(indexes, first_axis)}
    return Selection.of(x, places, first_axis, is_checked=True)


@rule(*with_method("take"), layout="own", work=lambda a, indices, *args, **kwargs: size_of(indices))
def take(a: Array, indices: Array, axis: int | None = None) -> Any:
    a, axis = (a.reshape(-1), 0) if axis is None else (a, normal_axis(operator.index(axis), a.ndim))
    if is_readable(a) and is_readable(indices):
        return selection(a, [indices], axis).read()
    require(indices.dtype.is_integer)
    return a[(*[slice(None)] * axis, indices)]

"""Indexing of plain tensors, below the dispatcher. It costs the same for a new index as for one that it has seen."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from opweave.frontend.core import call_cache, storage
from opweave.frontend.core.leases import array_of, borrow
from opweave.frontend.core.recorder import MOST_VIEW_STEPS
from opweave.frontend.core.tensor import (
    NO_LEASE,
    UNSHARED,
    Alias,
    Tensor,
    ViewStep,
    alias_of,
    base_of,
    is_wrapped,
    linked,
    owning,
)
from opweave.opset.registry import OPERATORS
from opweave.runtime.graph.calls import infer
from opweave.runtime.settings import active

BASIC = frozenset((int, slice, type(None), type(...)))
_SELECT, _SLICE, _UNSQUEEZE = (OPERATORS[it] for it in ("aten.select.int", "aten.slice.Tensor", "aten.unsqueeze"))
_scope = active.get
# A loop over the pieces of a pending tensor will need its values.
_VIEWS_OF_A_LOOP = 64


def of_stored(x: Tensor, key: Any) -> Tensor | None:
    """`x[key]` as NumPy takes it. None unless `x` has an array, if only an old one, and NumPy takes the basic key."""
    has_array = (
        x._lease.can_read or (_scope().small and array_of(x) is not None) or (x._node and x._lease is not NO_LEASE)
    )
    if not (has_array and _scope().small):
        return None
    if x._lease is UNSHARED:
        borrow(x)
    array, lease, kind = x._array, x._lease, type(key)
    try:
        # With an ellipsis, NumPy gives an element as a view too.
        if kind is slice:
            array = array[key]
        elif kind is int or key is None:
            array = array[key, ...]
        elif kind is tuple and BASIC.issuperset(map(type, key)):
            array = array[key if ... in key else (*key, ...)]
        else:
            return None
    except (IndexError, TypeError, ValueError):
        return None
    view = Tensor()
    view._node = view._link = None
    view._array = array
    view._lease = lease
    view._base = x if x._base is None else x._base
    return view


def numpys_key(x: Tensor, entries: list[Any], small: int) -> tuple[Any, ...] | None:
    """For an index with arrays in it. None unless they and `x` are stored, and it chooses few elements."""
    key = tuple([array_of(it) if type(it) is Tensor else it for it in entries])
    arrays: list[Any] = [it for it, entry in zip(key, entries) if type(entry) not in BASIC]
    # NumPy would read a huge uint64 as a negative index.
    if any([it is None or it.size >= small or it.dtype == "u8" for it in arrays]) or (array := array_of(x)) is None:
        return None
    chosen = math.prod([it.size for it in arrays]) if len({it.shape for it in arrays}) > 1 else arrays[0].size
    if chosen * array.size < small or (array.size < small and len(arrays) == 1 and arrays[0].dtype == bool):
        return key
    try:
        # With an integer in place of each array, the result has only the other axes.
        return key if chosen * array[tuple(map(_first_of, key))].size < small else None
    except (IndexError, TypeError, ValueError):
        return None


def gathered(x: Tensor, entries: list[Any]) -> Tensor | None:
    small, tensors = _scope().small, [it for it in entries if type(it) is Tensor]
    # A mask must be evaluated to be counted, and as a rule the count is a size that no plan has had.
    if small and any([it.dtype.is_bool for it in tensors]) and call_cache.store([x, *tensors]):
        small = call_cache.SMALL_WHILE_CHANGING
    try:
        return owning(np.array(x._array[key], order="C")) if (key := numpys_key(x, entries, small)) else None
    except (IndexError, TypeError, ValueError):
        return None


def _first_of(entry: Any) -> Any:
    if type(entry) in BASIC:
        return entry
    if entry.dtype.kind == "b" and entry.ndim != 1:
        raise ValueError("this mask does not cover one axis")
    return 0


def of_pending(x: Tensor, entries: Sequence[Any]) -> Tensor | None:
    """`x[entries]` for a basic index, as a step for each axis. None if it is in any way unusual."""
    scope = _scope()
    if not scope.key or is_wrapped(x) or _SLICE.is_overridden or _SELECT.is_overridden or entries.count(...) > 1:
        return None
    base, steps, layout, offset = alias_of(x)
    axis, spare = 0, layout.ndim - len(entries) + entries.count(None) + (... in entries)
    if spare < 0 or len(steps) + len(entries) > MOST_VIEW_STEPS:
        return None
    for entry in entries:
        if entry is ...:
            axis += spare
            continue
        # A view's call is that of the same view from the start of its axis, with other numbers.
        numbers: tuple[int, ...] = ()
        at_origin: tuple[int, ...] = (axis,)
        if entry is None:
            op = _UNSQUEEZE
        elif type(entry) is int:
            if not -layout.shape[axis] <= entry < layout.shape[axis]:
                return None
            op, at_origin, numbers = _SELECT, (axis, 0), (entry % layout.shape[axis],)
        elif entry.start is entry.stop is entry.step is None:
            axis += 1
            continue
        elif (taken := range(layout.shape[axis])[entry]) and taken.step > 0:
            numbers = (taken.start, taken[-1] + 1)
            op, at_origin = _SLICE, (axis, 0, numbers[1] - numbers[0], taken.step)
        else:
            return None
        key = (op, scope.key, layout, at_origin)
        call = call_cache.entries.get(key) or call_cache.entries.remember(key, infer(op, (layout, *at_origin))[0])
        offset += numbers[0] * layout.strides[axis] if numbers else 0
        steps, layout, axis = (*steps, ViewStep(call, numbers)), call.type, axis + (op is not _SELECT)
    if (node := base._node) and scope.small:
        node.views_taken = getattr(node, "views_taken", 0) + 1
        if node.views_taken == _VIEWS_OF_A_LOOP:
            storage.try_to_store([base])
    return linked(Alias(base, steps, layout, offset))


def is_same_view(a: Tensor, b: Tensor) -> bool:
    """Whether two plain tensors are the same elements of one storage."""
    if base_of(a) is not base_of(b):
        return False
    first, second = alias_of(a), alias_of(b)
    if _scope().tracer:
        return first[1:] == second[1:]  # The offsets may be other ones in the next call.
    strides = zip(first.type.shape, first.type.strides, second.type.strides)
    return (first.type.shape, first.offset) == (second.type.shape, second.offset) and all(
        n < 2 or s == t for n, s, t in strides
    )

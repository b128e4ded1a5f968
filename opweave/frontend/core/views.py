"""Indexing of plain tensors, below the dispatcher. It costs the same for a new index as for one that it has seen."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from opweave.frontend.core import call_cache, recorder, storage
from opweave.frontend.core.leases import array_of
from opweave.frontend.core.tensor import (
    NO_LEASE,
    UNSHARED,
    Alias,
    Lease,
    Tensor,
    ViewStep,
    alias_of,
    base_of,
    linked,
    owning,
)
from opweave.opset.operator import Operator
from opweave.opset.registry import OPERATORS
from opweave.runtime.graph.calls import infer
from opweave.runtime.settings import active

BASIC = frozenset((int, slice, type(None), type(...)))
_SELECT, _SLICE, _REVERSE = (OPERATORS[it] for it in ("aten.select.int", "aten.slice.Tensor", "opweave.reverse"))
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
    array, lease, kind = x._array, x._lease, type(key)
    if lease is UNSHARED:
        lease = x._lease = Lease(array, True)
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


def selected(x: Tensor, axis: int, index: int) -> Tensor:
    """Of a plain tensor, for an index that is in range."""
    source = alias_of(x)
    index %= source.type.shape[axis]
    return _stepped(source, _SELECT, (axis, 0), index * source.type.strides[axis], (index,))


def sliced(x: Tensor, axis: int, taken: range) -> Tensor:
    source = alias_of(x)
    first, last = sorted((taken[0], taken[-1])) if taken else (0, -1)
    arguments = (axis, 0, last + 1 - first, abs(taken.step))
    view = _stepped(source, _SLICE, arguments, first * source.type.strides[axis], (first, last + 1))
    return view if taken.step > 0 else recorder.record_call(_REVERSE, [view, axis])


def _stepped(source: Alias, op: Operator, at_origin: tuple[int, ...], offset: int, numbers: tuple[int, ...]) -> Tensor:
    """The view's call is that of the same view from the start of its axis, with other numbers."""
    key = (op, _scope().key, source.type, at_origin)
    call = call_cache.entries.get(key)
    if call is None:
        call = infer(op, (source.type, *at_origin))[0]
        if key[1]:
            call_cache.entries.remember(key, call)
    if (node := source.base._node) and _scope().small:
        node.views_taken = getattr(node, "views_taken", 0) + 1
        if node.views_taken == _VIEWS_OF_A_LOOP:
            storage.try_to_store([source.base])
    return recorder.view(source, ViewStep(call, numbers), offset)


def whole(x: Tensor) -> Tensor:
    return linked(alias_of(x))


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

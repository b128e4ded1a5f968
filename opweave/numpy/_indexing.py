"""`x[key]` and `x[key] = value`, where the native entry has declined them."""

from __future__ import annotations

import contextlib
import math
import operator
from typing import Any

import numpy as np

from opweave.frontend.api.array_indexing import Selection
from opweave.frontend.core import writes
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.core.traced_number import TracedNumber
from opweave.frontend.core.views import BASIC
from opweave.numpy import _native
from opweave.numpy._array import dtype_of, evaluated, is_symbolic, layout, ndarray, own_tensor, showing, stored, writing
from opweave.numpy._forwarding import by_numpy, observed, unwrapped
from opweave.numpy._loans import is_lent
from opweave.numpy._recording import (
    REFUSALS,
    SCALARS,
    broadcast_size_of,
    is_in_order,
    is_worth_recording,
    size_of,
    small,
    tensor_of,
)
from opweave.numpy._rules.gathers import selection
from opweave.numpy._rules.table import require
from opweave.runtime.graph.retention import is_small_part
from opweave.runtime.memory.buffers import address_of

_ALL, _LONG_ROW = slice(None), 256


def _entries(key: Any) -> tuple[Any, ...]:
    entries = key if type(key) is tuple else (key,)
    return entries if _is_basic(entries) else tuple([int(it) if isinstance(it, np.integer) else it for it in entries])


def _is_basic(entries: tuple[Any, ...]) -> bool:
    return BASIC.issuperset(map(type, entries))


def _part(x: ndarray, entries: tuple[Any, ...]) -> ndarray:
    """The view for a basic index, even of one element. Nothing is evaluated."""
    if x._elements is None or not (small() or is_lent(x)):
        return showing(own_tensor(x)[entries])
    return x._view((elements := x._elements)[entries if ... in entries else (*entries, ...)], elements)


def get_item(x: ndarray, key: Any) -> Any:
    entries = _entries(key)
    if is_symbolic(x):
        return showing(own_tensor(x)[entries])
    if not _is_basic(entries):
        with contextlib.suppress(*REFUSALS):
            if chosen := _selection(x, entries):
                return showing(chosen.read())
        return by_numpy(operator.getitem, (x, key), {}, False)
    if stored(x) is None:
        with contextlib.suppress(*REFUSALS):
            # A view of pending work fuses with it. For a small part of it, small work is about to follow.
            own = layout(part := _part(x, entries))
            if own.ndim and (own.size >= small() or (x._elements is None and not is_small_part(own, layout(x)))):
                return part
    result = (elements := evaluated(x))[entries]
    return x._view(result, elements) if type(result) is np.ndarray and result.base is not None else result


def set_item(x: ndarray, key: Any, *value: Any) -> None:
    if not value:
        raise ValueError("cannot delete array elements")
    [source], entries = value, _entries(key)
    if is_symbolic(x) or (type(source) is ndarray and is_symbolic(source)):
        own_tensor(x)[entries] = _assigned(source, x)
        return
    with contextlib.suppress(*REFUSALS):
        if _is_basic(entries):
            if size_of(x) >= small() and _is_writable(x) and _record(x, entries, source):
                return
        elif _is_writable(x) and (_fill_where(x, entries, source) or _scatter(x, entries, source, False)):
            return
    # An array of objects would keep what it is given.
    key, source = unwrapped(key, False, []), source if dtype_of(x).hasobject else unwrapped(source, False, [])
    with writing(x):
        observed(operator.setitem, evaluated(x, is_written=True), key, source)


def _record(x: ndarray, entries: tuple[Any, ...], source: Any) -> bool:
    """A large write is recorded, unless it is only a copy into memory that can be written now."""
    if x._tenure.can_write and not (type(source) is ndarray and stored(source) is None) and small():
        return False
    region = _part(x, entries)
    if size_of(region) < max(small(), 2):
        return False
    if type(source) is ndarray and _is_same(source, region):
        return True  # as when Python stores the result of `x[1:] += 1` back
    if is_recorded := is_worth_recording((x, source), size_of(region)):
        writes.write(own_tensor(region), _assigned(source, x))
    return is_recorded


def _is_writable(x: ndarray) -> bool:
    """Whether a write to it can be recorded."""
    return (x._elements is None or x._elements.flags.writeable) and not is_lent(x)


def _selection(x: ndarray, entries: tuple[Any, ...], *others: Any) -> Selection | None:
    """What arrays of integers choose on the first axes, if it is worth recording. NumPy lays that out row-major."""
    count = len(entries)
    while count and (entries[count - 1] is ... or (type(entries[count - 1]) is slice and entries[count - 1] == _ALL)):
        count -= 1
    indexes = entries[:count]
    if (
        not indexes
        or len(entries) > x.ndim
        or not all([type(it) in (ndarray, np.ndarray) and it.ndim for it in indexes])
    ):
        return None
    chosen = broadcast_size_of(*indexes)
    size = chosen * math.prod(x.shape[count:])
    # NumPy copies long rows as fast as we do, and a few of a large array should not make that pending.
    if (
        chosen * _LONG_ROW < size
        or size < max(small(), 1)
        or is_lent(x)
        or any([it.dtype.kind == "b" for it in indexes])
    ):
        return None
    if sum([it is ... for it in entries]) > 1 or not is_worth_recording((x, *indexes, *others), size):
        return None
    tensors = [own_tensor(x), *map(tensor_of, indexes)]
    require(all(map(is_in_order, tensors)))
    return selection(tensors[0], tensors[1:])


def _scatter(x: ndarray, entries: tuple[Any, ...], source: Any, accumulate: bool) -> bool:
    if chosen := _selection(x, entries, source):
        chosen.write(_assigned(source, x), accumulate)
    return bool(chosen)


def add_at(x: Any, key: Any, addend: Any) -> bool:
    """Record `numpy.add.at`, if that pays. Says whether it did."""
    if type(x) is not ndarray or not (type(addend) in (ndarray, np.ndarray) or type(addend) in SCALARS):
        return False
    with contextlib.suppress(*REFUSALS):
        # A Python number counts with its default dtype here.
        common = np.result_type(x.dtype, addend.dtype if type(addend) is ndarray else np.asarray(addend))
        require(common == x.dtype and common != np.float16)
        if is_symbolic(x):
            own_tensor(x).index_put_(_entries(key), _assigned(addend, x), accumulate=True)
            return True
        return _is_writable(x) and _scatter(x, _entries(key), addend, True)
    return False


def _fill_where(x: ndarray, entries: tuple[Any, ...], source: Any) -> bool:
    """Record `x[mask] = number`, which needs no count of the chosen elements."""
    mask = entries[0]
    is_mask = len(entries) == 1 and type(mask) is ndarray and mask.dtype.kind == "b" and mask.ndim
    if not (is_mask and type(source) in SCALARS and mask.shape == x.shape and mask.size):
        return False
    if is_recorded := is_worth_recording((x, mask), mask.size, joins_small=False):
        own_tensor(x)[tensor_of(mask)] = _assigned(source, x)
    return is_recorded


def _is_same(a: ndarray, b: ndarray) -> bool:
    x, y = a._elements, b._elements
    if x is None or y is None or a._tenure is not b._tenure:
        return False
    return (x.shape, x.strides, x.dtype, address_of(x)) == (y.shape, y.strides, y.dtype, address_of(y))


def _assigned(source: Any, x: ndarray) -> Any:
    """The value as NumPy converts it."""
    if type(source) in (ndarray, Tensor):
        return tensor_of(source)
    require(type(source) in SCALARS or type(source) in (np.ndarray, list, tuple, range, TracedNumber))
    return source if type(source) is TracedNumber else _scalar_or_tensor(np.asarray(source, dtype_of(x)))


def _scalar_or_tensor(array: np.ndarray) -> Any:
    return tensor_of(array) if array.ndim else array.item()


_native.supply({"getitem": _native.function(operator.getitem, get_item, 2), "setitem": set_item})

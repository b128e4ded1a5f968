"""`x[key]` and `x[key] = value`, where the native entry has declined them."""

from __future__ import annotations

import contextlib
import operator
from typing import Any

import numpy as np

from opweave.frontend.core import writes
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.core.traced_number import TracedNumber
from opweave.frontend.core.views import BASIC
from opweave.numpy import _native
from opweave.numpy._array import dtype_of, evaluated, is_symbolic, layout, ndarray, showing, stored, writing
from opweave.numpy._forwarding import by_numpy, unwrapped
from opweave.numpy._recording import REFUSALS, is_worth_recording, size_of, small, tensor_of
from opweave.runtime.graph.retention import is_small_part
from opweave.runtime.memory.buffers import address_of


def _entries(key: Any) -> tuple[Any, ...]:
    entries = key if type(key) is tuple else (key,)
    return entries if _is_basic(entries) else tuple([int(it) if isinstance(it, np.integer) else it for it in entries])


def _is_basic(entries: tuple[Any, ...]) -> bool:
    return BASIC.issuperset(map(type, entries))


def _part(x: ndarray, entries: tuple[Any, ...]) -> ndarray:
    """The view for a basic index, even of one element. Nothing is evaluated."""
    if x._elements is None or not small():
        return showing(x.as_tensor()[entries])
    return x._view((elements := x._elements)[entries if ... in entries else (*entries, ...)], elements)


def get_item(x: ndarray, key: Any) -> Any:
    entries = _entries(key)
    if is_symbolic(x):
        return showing(x.as_tensor()[entries])
    if not _is_basic(entries):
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
        x.as_tensor()[entries] = _assigned(source, x)
        return
    if _is_basic(entries) and size_of(x) >= small():
        with contextlib.suppress(*REFUSALS):
            if _record(x, entries, source):
                return
    # An array of objects would keep what it is given.
    key, source = unwrapped(key, False, []), source if dtype_of(x).hasobject else unwrapped(source, False, [])
    with writing(x):
        evaluated(x, is_written=True)[key] = source


def _record(x: ndarray, entries: tuple[Any, ...], source: Any) -> bool:
    """A large write is recorded, unless it is only a copy into memory that can be written now."""
    if x._tenure.can_write and not (type(source) is ndarray and stored(source) is None) and small():
        return False
    region = _part(x, entries)
    if size_of(region) < max(small(), 2) or (x._elements is not None and not x._elements.flags.writeable):
        return False
    if type(source) is ndarray and _is_same(source, region):
        return True  # as when Python stores the result of `x[1:] += 1` back
    if is_recorded := is_worth_recording((x, source), size_of(region)):
        writes.write(region.as_tensor(), _assigned(source, x))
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
    return source if type(source) is TracedNumber else _scalar_or_tensor(np.asarray(source, dtype_of(x)))


def _scalar_or_tensor(array: np.ndarray) -> Any:
    return tensor_of(array) if array.ndim else array.item()


_native.supply({"getitem": _native.function(operator.getitem, get_item, 2), "setitem": set_item})

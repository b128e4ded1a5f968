"""Between tensors and the world: NumPy arrays and Python data."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from opweave.backends import check_device, memory_of
from opweave.backends.meta import META
from opweave.frontend.core import storage
from opweave.frontend.core.keys import only
from opweave.frontend.core.tensor import Shared, Tensor, alias_of, is_wrapped, linked
from opweave.frontend.core.traced_number import TracedNumber
from opweave.frontend.interop.capsules import Carrier
from opweave.opset.types import strides
from opweave.opset.types.dtypes import ALL, DType, as_dtype, complex64, complex128, float64
from opweave.opset.types.tensors import MAX_RANK, tensor_type
from opweave.runtime.graph import evaluation
from opweave.runtime.graph.nodes import Node, leaf
from opweave.runtime.graph.retention import LARGE_BYTES, SMALL_FRACTION
from opweave.runtime.memory.buffers import ForeignBuffer, as_array, cloned, copied_from, heap_of, reach
from opweave.runtime.settings import active

_WORDS: dict[DType, Any] = {dtype: np.ctypeslib.as_ctypes_type(dtype.numpy) for dtype in ALL if not dtype.is_half}


class ReadWhileTracing(RuntimeError):
    pass


def asarray(obj: Any, /, *, dtype: Any = None, device: str | None = None, copy: bool | None = None) -> Tensor:
    """A tensor with the values of an array, a number or nested sequences.

    Foreign memory is copied, unless `copy=False` asks to share it. A tensor is returned as it is where possible.
    """
    wanted = None if dtype is None else as_dtype(dtype)
    device = None if device is None else check_device(device)
    if isinstance(obj, Tensor):
        if copy is False and (wanted not in (None, obj.dtype) or device not in (None, obj.device)):
            raise ValueError("asarray: changing the dtype or the device needs a copy, and copy=False forbids it")
        moved = obj.to_device(device or obj.device)
        return moved.astype(wanted or obj.dtype, copy=bool(copy) and moved is obj)
    if type(obj) is not np.ndarray:
        refuse_lossy(kinds := _kinds_in(obj))
        if not kinds.isdisjoint((Tensor, TracedNumber)):
            return _assembled(obj, wanted, device)
    if type(obj) is not np.ndarray and hasattr(obj, "__dlpack_device__"):
        from opweave.frontend.interop import dlpack

        if dlpack.is_on_a_device(obj):
            return asarray(dlpack.from_dlpack(obj), dtype=wanted, device=device, copy=copy is not False)
    device = device or active.get().settings.defaults.device
    array, natural = _as_numpy(obj, wanted)
    if copy is False:
        if _is_python_data(obj) or wanted not in (None, natural):
            raise ValueError("asarray: Python data or another dtype needs a copy, and copy=False forbids it")
        if memory_of(device) is not None:
            raise ValueError(f"asarray: moving to {device} needs a copy, and copy=False forbids it")
        return sharing(Carrier(array, natural), device)
    if natural.is_complex or (wanted and wanted.is_complex):
        from opweave.frontend.kinds.complex import arrays

        # The keys are to see the complex tensor, and not its parts too.
        with only(()):
            tensor = arrays.copied_from(array, wanted or natural, device)
    else:
        layout = tensor_type(wanted or natural, array.shape, device)
        tensor = storage.new_base(leaf(layout, copied_from(array, layout)))
    for key in reversed(active.get().keys):
        tensor = key.created(tensor)
    return tensor


def host_device() -> str:
    """The default device, if its memory is the host's."""
    device = active.get().settings.defaults.device
    return device if memory_of(device) is None else "cpu"


def _is_python_data(obj: Any) -> bool:
    return isinstance(obj, bool | int | float | complex | list | tuple | range) and not isinstance(obj, np.generic)


def _kinds_in(obj: Any, depth: int = 0) -> set[type]:
    """The types in nested sequences, or that of anything else."""
    if not isinstance(obj, list | tuple):
        return {type(obj)}
    if depth == MAX_RANK:
        raise ValueError(f"asarray: sequences may nest {MAX_RANK} deep, and cannot contain themselves")
    kinds = set(map(type, obj))
    is_nested = not kinds.isdisjoint((list, tuple))
    return kinds.union(*[_kinds_in(item, depth + 1) for item in obj]) if is_nested else kinds


def refuse_lossy(kinds: set[type]) -> None:
    """What NumPy would turn into numbers without a word."""
    masked = getattr(sys.modules.get("numpy.ma"), "MaskedArray", ())
    for kind in kinds:
        if issubclass(kind, masked):
            raise TypeError("asarray: a masked array would lose its mask; pass array.filled(...)")
        if issubclass(kind, str | bytes):
            raise TypeError("asarray: a tensor holds numbers, not strings")


def _assembled(obj: Any, dtype: DType | None, device: str | None) -> Tensor:
    """Recorded, so that nothing is evaluated. The import is late because the dispatcher uses this module."""
    from opweave.frontend.core.dispatcher import call

    if type(obj) is TracedNumber:
        return call("aten.full", (), obj, dtype=dtype or _own_dtype(obj), device=device)
    # Known beforehand, so that Python floats beside float64 are not rounded to the default float on the way.
    if dtype is None and any(it.real is float64 for it in _dtypes_in(obj)):
        dtype = complex128 if any(it.is_complex for it in _dtypes_in(obj)) else float64
    items = [asarray(item, dtype=dtype, device=device) for item in obj]
    if len(shapes := [*dict.fromkeys(item.shape for item in items)]) > 1:
        raise ValueError(f"asarray: the sequence is ragged, with items of shapes {shapes[0]} and {shapes[1]}")
    return call("aten.cat", [call("aten.unsqueeze", item, 0) for item in items])


def _own_dtype(obj: Any) -> DType | None:
    obj = obj.value if type(obj) is TracedNumber else obj
    return as_dtype(obj.dtype) if isinstance(obj, Tensor | np.ndarray | np.generic) else None


def _dtypes_in(obj: Any) -> set[DType]:
    if isinstance(obj, list | tuple):
        return set().union(*map(_dtypes_in, obj))
    return {own} if (own := _own_dtype(obj)) else {complex64} if type(obj) is complex else set()


def _as_numpy(obj: Any, dtype: DType | None) -> tuple[np.ndarray, DType]:
    """The data as an array, and the dtype that it has by nature."""
    is_python = _is_python_data(obj)
    try:
        array = np.asarray(obj, dtype.numpy if is_python and dtype and dtype.is_integer else None)
        if is_python and dtype and array.dtype == object and None not in array:
            array = array.astype(dtype.numpy)
        natural = as_dtype(array.dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise type(error)(f"asarray: {error}") from None
    if is_python and natural.is_inexact and not _starts_with_numpy(obj):
        floating = active.get().settings.defaults.floating
        natural = floating.complex if natural.is_complex else floating
    return array, natural


def _starts_with_numpy(obj: Any) -> bool:
    while isinstance(obj, list | tuple) and obj:
        obj = obj[0]
    return isinstance(obj, np.ndarray | np.generic)


def can_share(array: np.ndarray) -> bool:
    return array.dtype.isnative and array.flags.aligned and not any(step % array.itemsize for step in array.strides)


def sharing(carrier: Carrier, device: str) -> Tensor:
    if carrier.dtype.is_complex:
        from opweave.frontend.kinds.complex import arrays

        return arrays.sharing(carrier, device)
    array, dtype, heap = carrier.array, carrier.dtype, heap_of(device)
    if not can_share(array):
        raise ValueError("asarray: an unaligned or byte-swapped array needs a copy, and copy=False forbids it")
    steps = tuple(step // dtype.itemsize for step in array.strides)
    start = array.__array_interface__["data"][0]
    alignment = heap.memory.alignment if heap and array.size else dtype.itemsize
    is_row_major = strides.is_contiguous(array.shape, steps) and start % alignment == 0
    lowest, highest = (0, 0) if is_row_major else strides.span(array.shape, steps)
    # Storage starts where kernels expect it to, which may be a few elements before the first one of the array.
    lowest -= (start + lowest * dtype.itemsize) % alignment // dtype.itemsize
    layout = tensor_type(dtype, array.shape if is_row_major else (highest - lowest + 1,), device)
    buffer = ForeignBuffer(carrier, start + lowest * dtype.itemsize, array.flags.writeable, heap)
    base = linked(Shared(leaf(layout, buffer), layout))
    if is_row_major:
        return base
    from opweave.frontend.core.dispatcher import call

    return call("opweave.strided", base, array.shape, steps, -lowest)


def _stored_version(base: Tensor) -> Node:
    if active.get().tracer:
        raise ReadWhileTracing(
            "a tensor's value cannot be read inside ow.jit, because later calls do not run the Python"
        )
    if base.device == META:
        raise ValueError("a tensor on the meta device has a shape and a dtype, but no values to read")
    node = storage.real_version(base)
    if node.call is not node.type:
        evaluation.evaluate((node,))
    return node


def snapshot(tensor: Tensor) -> np.ndarray:
    """A read-only array that later writes do not change."""
    if tensor._node is None and is_wrapped(tensor):
        return tensor._link.key.snapshot(tensor)  # type: ignore[union-attr]
    base, _, layout, offset = alias_of(tensor)
    node = _stored_version(base)
    array = as_array(node.buffer, layout, offset)
    # While an array sees the buffer, a write must copy all of it. For a small part that would be a poor trade.
    is_small_part = node.type.nbytes >= LARGE_BYTES and layout.size * SMALL_FRACTION**2 <= node.type.size
    if (base._node is None or is_small_part) and node.buffer.heap is None:
        array = array.copy()
        array.flags.writeable = False
    return array


def as_number(tensor: Tensor) -> Any:
    """The one element, as a Python number."""
    if tensor._node is not None:
        node = _stored_version(tensor)
        if node.buffer.heap is None and (word := _WORDS.get(node.type.dtype)):
            return word.from_address(node.buffer.address).value
    return snapshot(tensor).item()


def shared_buffer(tensor: Tensor) -> ForeignBuffer:
    """The memory of the tensor's storage, which from now on is shared."""
    base = alias_of(tensor).base
    with evaluation.lock:
        _stored_version(base)
        # Pending readers and snapshots keep the old value, so memory that they can see cannot be handed out.
        is_alone = storage.is_only_holder(base)
        node = storage.real_version(base)
        if base._node is not None:
            buffer = node.buffer if is_alone else cloned(node.buffer, node.type)
            node = leaf(node.type, ForeignBuffer(buffer, buffer.address, is_writable=True, heap=buffer.heap))
            base._link, base._node = Shared(node, node.type), None
    assert isinstance(node.buffer, ForeignBuffer)
    return node.buffer


def may_share_memory(a: Tensor, b: Tensor) -> bool:
    """Of two tensors whose storage is shared."""

    def addresses(tensor: Tensor) -> list[int]:
        _, _, layout, offset = alias_of(tensor)
        return [shared_buffer(tensor).address + end for end in reach(layout, offset)]

    starts, stops = zip(addresses(a), addresses(b))
    return memory_of(a.device) is memory_of(b.device) and max(starts) < min(stops)

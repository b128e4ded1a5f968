"""Buffers, and the allocator that keeps freed ones for reuse.

Fresh memory costs a page fault for every page, which takes longer than most kernels that would fill it.
"""

from __future__ import annotations

import ctypes
import sys
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opweave.backends import memory_of
from opweave.opset.types import strides
from opweave.opset.types.tensors import TensorType
from opweave.runtime.memory.device_heap import DeviceHeap
from opweave.runtime.stats import counters

ALIGNMENT = 64
# The cache holds at most this, or as much as is in use if that is more.
CACHE_BYTES = 256 << 20
_MOST_CACHED_OF_A_SIZE = 256

# Buffers that may wait for `collect` when they die: how large each can be, and all of them together.
_LARGEST_DEFERRED = 8 << 20
_MOST_DEFERRED_BYTES = 64 << 20

# A load waits for a recent store whose address has the same low bits. Neighbours on the heap would lie a round size
# and one vector apart, which makes a copy from one to the other up to four times slower.
_SPACED_FROM, _PAGE, _GAP = 1 << 18, 4096, 5 * 4096

_Block = tuple[np.ndarray, int]
_free: dict[int, list[_Block]] = {}
_dead: list[tuple[int, Any]] = []
_deferred_bytes = 0
_ONLY_IN_A_BLOCK = (lambda block: sys.getrefcount(block[0]))((object(),))
_pointer_at = ctypes.c_size_t.from_address

# Until glibc has seen a block this large freed, it returns the top of its heap to the system whenever a few of NumPy's
# temporaries die together. Page faults then make a loop over arrays of 300 KB four times slower.
np.empty(8 << 20, np.uint8)

# Of the devices in use that have memory of their own.
heaps: dict[str, DeviceHeap] = {}


def capacity_for(nbytes: int) -> int:
    """Sizes are rounded up to one of eight steps between powers of two, so that near sizes share memory."""
    step = max(ALIGNMENT, 1 << max(nbytes.bit_length() - 4, 0))
    return max(ALIGNMENT, nbytes + -nbytes % step)


class Buffer:
    """Memory of ours, which returns to the cache when the last reference to this object dies."""

    # Python drops a Ctrl-C that arrives in a finalizer's bytecode. So each buffer brings its own finalizer, and that
    # of the small ones, which die all the time, has none.
    __slots__ = ("__del__", "address", "capacity", "owner", "packed")
    heap: DeviceHeap | None = None  # where it is, if not on the host
    packed: dict[str, Any] | None  # set only once a product has read it; see `packing`

    def __init__(self, capacity: int) -> None:
        global _deferred_bytes
        if _dead:
            try:
                # In a loop, the buffer that has just died is usually the one that is wanted.
                entry = _dead.pop()
                if entry[0] == capacity and not _dead and entry[1] and _is_idle(entry[1]):
                    self.capacity, (self.owner, self.address) = entry
                    self.__del__ = partial(_dead.append, entry)
                    return
                _dead.append(entry)
            except IndexError:
                pass  # another thread took it
            _collect_on_host()
        try:
            block = _free[capacity].pop()
            counters.bytes_cached -= capacity
            block = block if _is_idle(block) else _fresh(capacity)
        except (KeyError, IndexError):
            block = _fresh(capacity)
        self.owner, self.address = block
        self.capacity = capacity
        counters.bytes_in_use += capacity
        if capacity <= _LARGEST_DEFERRED and _deferred_bytes + capacity <= _MOST_DEFERRED_BYTES:
            _deferred_bytes += capacity
            self.__del__ = partial(_dead.append, (capacity, block))
        else:
            self.__del__ = partial(_recycle, capacity, block)


def _is_idle(block: _Block) -> bool:
    """An array from `direct` can outlive its buffer, and another thread may still be reading it."""
    return sys.getrefcount(block[0]) == _ONLY_IN_A_BLOCK


def adopted(array: np.ndarray) -> Buffer:
    """A buffer on the memory of a row-major array that NumPy allocated, and that nothing else will write."""
    if _dead:
        _collect_on_host()
    buffer = Buffer.__new__(Buffer)
    buffer.owner, buffer.address, buffer.capacity = array, address_of(array), array.nbytes
    counters.bytes_in_use += buffer.capacity
    buffer.__del__ = partial(_dead.append, (buffer.capacity, None))
    return buffer


def address_of(array: np.ndarray) -> int:
    """Read from the array's C structure, where it follows the object's header. NumPy's ways are ten times slower."""
    return _pointer_at(id(array) + object.__basicsize__).value


def direct(buffer: Buffer, layout: TensorType) -> np.ndarray:
    """A row-major array on a host buffer. It keeps the memory mapped, but does not count as a reader of the buffer."""
    if isinstance(buffer, ForeignBuffer):
        return window(buffer, layout, 0, buffer.is_writable)
    return np.ndarray(layout.shape, layout.dtype.numpy, buffer.owner, buffer.address - address_of(buffer.owner))


def may_be_in_use(buffer: Buffer) -> bool:
    """Whether another thread may be halfway through reading an array from `direct`, though its lease has ended."""
    if buffer.heap or threading.active_count() == 1:
        return False
    is_pooled = buffer.owner.nbytes > buffer.capacity
    return buffer.owner.base is not None or sys.getrefcount(buffer.owner) > _ONLY_IN_A_BLOCK + is_pooled


def collect() -> None:
    """Take back the memory of the buffers that have died."""
    _collect_on_host()
    for heap in list(heaps.values()):
        heap.collect()


def _collect_on_host() -> None:
    global _deferred_bytes
    try:
        while _dead:
            capacity, block = _dead.pop()
            _deferred_bytes -= capacity if block else 0
            _recycle(capacity, block)
    except IndexError:
        pass  # another thread took the last one


def _recycle(capacity: int, block: _Block | None) -> None:
    # No lock: this can run in any thread, even in the middle of an allocation. Each list operation is atomic.
    if _free is None:
        return
    counters.bytes_in_use -= capacity
    if block is None:
        return
    blocks = _free.setdefault(capacity, [])
    if len(blocks) < _MOST_CACHED_OF_A_SIZE:
        blocks.append(block)
        counters.bytes_cached += capacity
    if counters.bytes_cached > CACHE_BYTES:
        _shrink(max(CACHE_BYTES, counters.bytes_in_use), last=capacity)


class ForeignBuffer(Buffer):
    """Memory that another library can read and write at any time."""

    __slots__ = ("heap", "is_writable")

    def __init__(self, owner: Any, address: int, is_writable: bool, heap: DeviceHeap | None = None) -> None:
        self.heap = heap
        self.capacity = 0
        self.owner = owner
        self.address = address
        self.is_writable = is_writable


class FrozenBuffer(ForeignBuffer):
    """Another library's memory that holds the same bytes for as long as this object is in use."""

    __slots__ = ()


class DeviceBuffer(Buffer):
    """A device's memory. Given an address, it stands for memory that something else keeps alive."""

    __slots__ = ("heap",)

    def __init__(self, heap: DeviceHeap, capacity: int, address: int | None = None) -> None:
        self.heap = heap
        self.capacity = capacity
        self.address = heap.take(capacity) if address is None else address
        if address is None:
            self.__del__ = partial(heap.dead.append, (capacity, self.address))


def heap_of(device: str) -> DeviceHeap | None:
    if (own := memory_of(device)) is None:
        return None
    return heaps.get(device) or heaps.setdefault(device, DeviceHeap(own))


def allocator(device: str) -> Callable[[int], Buffer]:
    """What makes a buffer of a given capacity."""
    return Buffer if (heap := heap_of(device)) is None else partial(DeviceBuffer, heap)


def wait_for(device: str) -> None:
    """Return when the device has done all that it was given."""
    if heap := heaps.get(device):
        heap.memory.synchronize()


def _fresh(capacity: int) -> _Block:
    alignment, spare = (_PAGE, _GAP) if capacity >= _SPACED_FROM else (ALIGNMENT, ALIGNMENT)
    try:
        owner = np.empty(capacity + spare, np.uint8)
    except MemoryError:
        if not counters.bytes_cached:
            raise MemoryError(f"cannot allocate {capacity:,} bytes") from None
        release_cache(0)
        return _fresh(capacity)
    counters.bytes_allocated += capacity
    address = address_of(owner)
    return owner, address + -address % alignment


def release_cache(limit: int) -> None:
    """Free the host's cached memory down to `limit` bytes."""
    collect()
    _shrink(limit)


def _shrink(limit: int, last: int = 0) -> None:
    """The largest blocks go first, but those of capacity `last` last."""
    for capacity in sorted(_free.copy(), key=lambda capacity: (capacity == last, -capacity)):
        try:
            while counters.bytes_cached > limit:
                _free[capacity].pop()
                counters.bytes_cached -= capacity
        except IndexError:
            continue


class _Window:
    """Shows NumPy a part of a buffer, and keeps the buffer alive for as long as the array."""

    __slots__ = ("__array_interface__", "buffer")

    def __init__(self, buffer: Buffer, interface: dict[str, Any]) -> None:
        self.buffer = buffer
        self.__array_interface__ = interface


def as_array(buffer: Buffer, layout: TensorType, offset: int = 0) -> np.ndarray:
    """A read-only array on the host's memory, or a copy of a device's."""
    if buffer.heap is None:
        return window(buffer, layout, offset)
    start, stop = reach(layout, offset)
    copy = Buffer(capacity_for(stop - start))
    buffer.heap.memory.download(copy.address, buffer.address + start, stop - start)
    counters.bytes_from_device += stop - start
    return window(copy, layout, offset - start // layout.dtype.itemsize)


def reach(layout: TensorType, offset: int) -> tuple[int, int]:
    """The range of bytes that a view's elements lie in."""
    if not layout.size:
        return 0, 0
    lowest, highest = strides.span(layout.shape, layout.strides)
    return (offset + lowest) * layout.dtype.itemsize, (offset + highest + 1) * layout.dtype.itemsize


def window(buffer: Buffer, layout: TensorType, offset: int = 0, writable: bool = False) -> np.ndarray:
    """An array on the buffer's own addresses, whether or not the host can reach them."""
    itemsize = layout.dtype.itemsize
    interface = {
        "version": 3,
        "shape": layout.shape,
        "typestr": layout.dtype.numpy.str,
        "data": (buffer.address + offset * itemsize * (layout.size > 0), not writable),
        "strides": None if layout.is_contiguous else tuple(stride * itemsize for stride in layout.strides),
    }
    array = np.asarray(_Window(buffer, interface))
    # The interface has no name for bfloat16.
    return array.view(layout.dtype.numpy) if array.dtype.kind == "V" else array


def copied_from(array: np.ndarray, layout: TensorType) -> Buffer:
    if heap := heap_of(layout.device):
        return _uploaded(array, layout, heap)
    buffer = Buffer(capacity_for(layout.nbytes))
    with np.errstate(all="ignore"):
        np.copyto(window(buffer, layout, writable=True), array, casting="unsafe")
    return buffer


def _uploaded(array: np.ndarray, layout: TensorType, heap: DeviceHeap) -> Buffer:
    buffer = DeviceBuffer(heap, capacity_for(layout.nbytes))
    with np.errstate(all="ignore"):
        source = np.ascontiguousarray(np.broadcast_to(array, layout.shape), layout.dtype.numpy)
    heap.memory.upload(buffer.address, source.ctypes.data, layout.nbytes)
    counters.bytes_to_device += layout.nbytes
    return buffer


def cloned(buffer: Buffer, layout: TensorType) -> Buffer:
    if buffer.heap is None:
        return copied_from(window(buffer, layout), layout)
    clone = DeviceBuffer(buffer.heap, capacity_for(layout.nbytes))
    buffer.heap.memory.copy(clone.address, buffer.address, layout.nbytes)
    return clone

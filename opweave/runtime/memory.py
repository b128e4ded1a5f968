"""Buffers, and the allocator that keeps freed ones for reuse.

Fresh memory costs a page fault for every page, which takes longer than most kernels that would fill it.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from opweave.opset.types import TensorType
from opweave.runtime.stats import counters

ALIGNMENT = 64
# The cache holds at most this, or as much as is in use if that is more.
CACHE_BYTES = 256 << 20
_MOST_CACHED_OF_A_SIZE = 256

# Buffers that may wait for `collect` when they die: how large each can be, and all of them together.
_LARGEST_DEFERRED = 8 << 20
_MOST_DEFERRED_BYTES = 64 << 20

_Block = tuple[np.ndarray, int]
_free: dict[int, list[_Block]] = {}
_dead: list[tuple[int, _Block]] = []
_deferred_bytes = 0


def capacity_for(nbytes: int) -> int:
    """Sizes are rounded up to one of eight steps between powers of two, so that near sizes share memory."""
    step = max(ALIGNMENT, 1 << max(nbytes.bit_length() - 4, 0))
    return max(ALIGNMENT, nbytes + -nbytes % step)


class Buffer:
    """Memory of ours, which returns to the cache when the last reference to this object dies."""

    # Python drops a Ctrl-C that arrives in a finalizer's bytecode. So each buffer brings its own finalizer, and that
    # of the small ones, which die all the time, has none.
    __slots__ = ("__del__", "address", "capacity", "owner")

    def __init__(self, capacity: int) -> None:
        global _deferred_bytes
        if _dead:
            collect()
        try:
            block = _free[capacity].pop()
            counters.bytes_cached -= capacity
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


def collect() -> None:
    """Take back the memory of the small buffers that have died."""
    global _deferred_bytes
    try:
        while _dead:
            capacity, block = _dead.pop()
            _deferred_bytes -= capacity
            _recycle(capacity, block)
    except IndexError:
        pass  # another thread took the last one


def _recycle(capacity: int, block: _Block) -> None:
    # No lock: this can run in any thread, even in the middle of an allocation. Each list operation is atomic.
    if _free is None:
        return
    counters.bytes_in_use -= capacity
    blocks = _free.setdefault(capacity, [])
    if len(blocks) < _MOST_CACHED_OF_A_SIZE:
        blocks.append(block)
        counters.bytes_cached += capacity
    if counters.bytes_cached > CACHE_BYTES:
        _shrink(max(CACHE_BYTES, counters.bytes_in_use), last=capacity)


class ForeignBuffer(Buffer):
    """Memory that another library can read and write at any time."""

    __slots__ = ("is_writable",)

    def __init__(self, owner: Any, address: int, is_writable: bool) -> None:
        self.capacity = 0
        self.owner = owner
        self.address = address
        self.is_writable = is_writable


def _fresh(capacity: int) -> _Block:
    try:
        owner = np.empty(capacity + ALIGNMENT, np.uint8)
    except MemoryError:
        if not counters.bytes_cached:
            raise MemoryError(f"cannot allocate {capacity:,} bytes") from None
        release_cache(0)
        return _fresh(capacity)
    counters.bytes_allocated += capacity
    address = owner.__array_interface__["data"][0]
    return owner, address + -address % ALIGNMENT


def release_cache(limit: int) -> None:
    """Free cached memory down to `limit` bytes."""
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


def as_array(buffer: Buffer, layout: TensorType, offset: int = 0, writable: bool = False) -> np.ndarray:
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
    buffer = Buffer(capacity_for(layout.nbytes))
    with np.errstate(all="ignore"):
        np.copyto(as_array(buffer, layout, writable=True), array, casting="unsafe")
    return buffer

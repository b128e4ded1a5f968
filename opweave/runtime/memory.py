"""Buffers, and the allocator that keeps freed ones for reuse.

Fresh memory costs a page fault for every page, which takes longer than most kernels that would fill it.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from opweave.opset.types import TensorType
from opweave.runtime.stats import counters

ALIGNMENT = 64
# The cache holds at most this, or as much as is in use if that is more.
CACHE_BYTES = 256 << 20
_MOST_CACHED_OF_A_SIZE = 256

_free: dict[int, list[tuple[np.ndarray, int]]] = {}


def capacity_for(nbytes: int) -> int:
    """Sizes are rounded up to one of eight steps between powers of two, so that near sizes share memory."""
    step = max(ALIGNMENT, 1 << max(nbytes.bit_length() - 4, 0))
    return max(ALIGNMENT, nbytes + -nbytes % step)


class Buffer:
    """Memory of ours, which returns to the cache when the last reference to this object dies."""

    __slots__ = ("address", "capacity", "owner")

    def __init__(self, capacity: int) -> None:
        self.capacity = 0
        try:
            self.owner, self.address = _free[capacity].pop()
            counters.bytes_cached -= capacity
        except (KeyError, IndexError):
            self.owner, self.address = _fresh(capacity)
        self.capacity = capacity
        counters.bytes_in_use += capacity

    def __del__(self, counters: Any = counters) -> None:
        # No lock: this can run in any thread, even in the middle of an allocation. Each list operation is atomic.
        capacity = self.capacity
        if not capacity or _free is None:
            return
        counters.bytes_in_use -= capacity
        blocks = _free.setdefault(capacity, [])
        if len(blocks) < _MOST_CACHED_OF_A_SIZE:
            blocks.append((self.owner, self.address))
            counters.bytes_cached += capacity
        if counters.bytes_cached > CACHE_BYTES:
            release_cache(max(CACHE_BYTES, counters.bytes_in_use), last=capacity)


class ForeignBuffer(Buffer):
    """Memory that another library can read and write at any time."""

    __slots__ = ("is_writable",)

    def __init__(self, owner: Any, address: int, is_writable: bool) -> None:
        self.capacity = 0
        self.owner = owner
        self.address = address
        self.is_writable = is_writable


def _fresh(capacity: int) -> tuple[np.ndarray, int]:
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


def release_cache(limit: int, last: int = 0) -> None:
    """Free cached memory down to `limit` bytes: the largest blocks first, but those of capacity `last` last."""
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
    return np.asarray(_Window(buffer, interface))


def copied_from(array: np.ndarray, layout: TensorType) -> Buffer:
    buffer = Buffer(capacity_for(layout.nbytes))
    with np.errstate(all="ignore"):
        np.copyto(as_array(buffer, layout, writable=True), array, casting="unsafe")
    return buffer

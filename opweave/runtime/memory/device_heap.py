"""Keeps a device's freed memory for reuse, since allocating there is slow and freeing waits for the device.

All work on a device is in one queue. So a block can be handed out again at once, though kernels that use it have yet
to run: whatever its next owner does with it comes after them.
"""

from __future__ import annotations

import gc
import threading
from collections import defaultdict
from collections.abc import Callable

from opweave.backends.interface import DeviceMemory
from opweave.runtime.stats import counters

# The cache is emptied when it holds this much more than was ever in use at once, as it will if sizes keep changing.
_SLACK_BYTES = 256 << 20


class DeviceHeap:
    def __init__(self, memory: DeviceMemory) -> None:
        self.memory = memory
        # A finalizer only appends a capacity and an address here, and so needs neither the lock nor the driver.
        self.dead: list[tuple[int, int]] = []
        self._lock = threading.RLock()
        self._free: defaultdict[int, list[int]] = defaultdict(list)
        self._in_use = self._most_in_use = self._cached = 0
        # What `DeviceMemory.lend` gave: for blocks that other libraries hold, and for those that have come back.
        self._loans: dict[int, set[Callable[[], None]]] = {}
        self._waits: set[Callable[[], None]] = set()

    def take(self, capacity: int) -> int:
        with self._lock:
            if self.dead or self._waits:
                self._reclaim()
            if blocks := self._free[capacity]:
                address = blocks.pop()
                self._count(0, -capacity)
            else:
                address = self._fresh(capacity)
            self._count(capacity, 0)
            return address

    def _fresh(self, capacity: int) -> int:
        self._most_in_use = max(self._most_in_use, self._in_use + capacity)
        if self._cached > self._most_in_use + _SLACK_BYTES:
            self.release_cache()
        try:
            address = self.memory.allocate(capacity)
        except MemoryError as error:
            gc.collect()  # Tensors in dead cycles may hold much of the device.
            self.collect()
            self._most_in_use = self._in_use
            if not self._cached:
                raise MemoryError(f"{error}; opweave's tensors there take {self._in_use:,}") from None
            self.release_cache()
            return self._fresh(capacity)
        counters.bytes_allocated += capacity
        return address

    def note_loan(self, address: int, wait: Callable[[], None]) -> None:
        self._loans.setdefault(address, set()).add(wait)

    def collect(self) -> None:
        with self._lock:
            while self.dead:
                capacity, address = self.dead.pop()
                self._waits.update(self._loans.pop(address, ()))
                self._free[capacity].append(address)
                self._count(-capacity, capacity)

    def _reclaim(self) -> None:
        self.collect()
        for wait in list(self._waits):
            wait()
            self._waits.remove(wait)

    def release_cache(self) -> None:
        with self._lock:
            self._reclaim()
            addresses = [address for blocks in self._free.values() for address in blocks]
            self._free.clear()
            self._count(0, -self._cached)
            if addresses:
                self.memory.free(addresses)

    def _count(self, in_use: int, cached: int) -> None:
        self._in_use += in_use
        self._cached += cached
        counters.bytes_in_use += in_use
        counters.device_bytes_cached += cached

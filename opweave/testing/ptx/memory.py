"""Memory that knows its bounds and which of its bytes have been written."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from opweave.testing.ptx.errors import Fault, Flags, SimulationError

SLOT_BITS = 38
"""Each region has a slot of the address space to itself, so a stray address never lands in a neighbour."""
WINDOWS = {"shared": 1, "local": 2, "param": 3}
"""The slots through which generic addresses reach the other state spaces."""

_CHUNKS = {size: np.dtype(f"V{size}") for size in (1, 2, 4, 8, 16)}
_slots = itertools.count(len(WINDOWS) + 1)


class Region:
    """Bytes that threads access in aligned chunks. Values travel as arrays of bytes with one row for each lane."""

    def __init__(self, space: str, size: int, base: int = 0) -> None:
        self.space, self.size, self.base = space, size, base
        self.data = np.zeros(size + -size % 16, np.uint8)
        self.is_written = np.zeros(len(self.data), np.uint8)

    def load(self, lanes: np.ndarray, addresses: np.ndarray, size: int) -> np.ndarray:
        return self.read(lanes, self.locate(lanes, addresses, size), size)

    def store(self, lanes: np.ndarray, addresses: np.ndarray, values: np.ndarray) -> None:
        self.write(self.locate(lanes, addresses, values.shape[1]), values)

    def claim_for_atomics(self, lanes: np.ndarray, addresses: np.ndarray, size: int) -> np.ndarray:
        """Checks a read-modify-write, and gives the chunks that the caller may update in `data`."""
        chunks = self.locate(lanes, addresses, size)
        self.read(lanes, chunks, size)
        return chunks

    def locate(self, lanes: np.ndarray, addresses: np.ndarray, size: int) -> np.ndarray:
        """The index of each address in `data`, seen as chunks of `size` bytes."""
        offsets = addresses - self.base
        if int(offsets.view(np.uint64).max()) + size > self.size:
            raise self.refusal("out-of-bounds", lanes, offsets, size, (offsets < 0) | (offsets + size > self.size))
        if np.bitwise_or.reduce(offsets) & (size - 1):
            raise self.refusal("misaligned", lanes, offsets, size, offsets % size != 0)
        return offsets >> (size.bit_length() - 1)

    def read(self, lanes: np.ndarray, chunks: np.ndarray, size: int) -> np.ndarray:
        is_written = take(self.is_written, chunks, size)
        if not is_written.all():
            raise self.refusal("uninitialised", lanes, self.offsets(chunks, size), size, ~is_written.all(axis=1))
        return take(self.data, chunks, size)

    def write(self, chunks: np.ndarray, values: np.ndarray) -> None:
        put(self.data, chunks, values)
        put(self.is_written, chunks, np.ones((1, values.shape[1]), np.uint8))

    def refusal(self, kind: str, lanes: np.ndarray, offsets: np.ndarray, size: int, guilty: Flags) -> Fault:
        place = self.describe(int(offsets[np.argmax(guilty)]))
        return Fault(f"{kind} {self.space} access of {size} bytes at {place}", lanes, guilty)

    def offsets(self, chunks: np.ndarray, size: int) -> np.ndarray:
        return chunks * size

    def describe(self, offset: int) -> str:
        return f"offset {offset} of {self.size} bytes"


def take(data: np.ndarray, chunks: np.ndarray, size: int) -> np.ndarray:
    return data.view(_CHUNKS[size]).take(chunks).view(np.uint8).reshape(-1, size)


def put(data: np.ndarray, chunks: np.ndarray, values: np.ndarray) -> None:
    chunk = _CHUNKS[values.shape[1]]
    data.view(chunk).put(chunks, values.view(chunk))


def new_region(space: str, size: int) -> Region:
    """A region in the middle of a fresh slot, aligned to the 256 bytes that the driver promises and no more."""
    if not 0 <= size < 1 << (SLOT_BITS - 2):
        raise SimulationError(f"cannot allocate {size} bytes")
    return Region(space, size, (next(_slots) << SLOT_BITS) + (1 << (SLOT_BITS - 1)) + 256)


class Memory:
    """A device's global memory, as the host sees it. No address is used twice, so use after free is caught."""

    def __init__(self) -> None:
        self.regions: dict[int, Region] = {}

    def allocate(self, nbytes: int) -> int:
        region = new_region("global", nbytes)
        self.regions[region.base >> SLOT_BITS] = region
        return region.base

    def free(self, address: int) -> None:
        region, span = self._find(address, 0)
        if span.start:
            raise SimulationError(f"cannot free {address:#x}, which is not the start of an allocation")
        del self.regions[region.base >> SLOT_BITS]

    def write(self, address: int, data: Any) -> None:
        """Copies in anything that has the buffer protocol."""
        values = np.frombuffer(data.tobytes() if isinstance(data, np.ndarray | memoryview) else data, np.uint8)
        region, span = self._find(address, len(values))
        region.data[span], region.is_written[span] = values, True

    def read(self, address: int, nbytes: int) -> bytes:
        region, span = self._find(address, nbytes)
        if not region.is_written[span].all():
            offset = span.start + int(np.argmin(region.is_written[span]))
            raise SimulationError(f"the host reads uninitialised global memory at {region.describe(offset)}")
        return region.data[span].tobytes()

    def copy(self, destination: int, source: int, nbytes: int) -> None:
        """Uninitialised bytes may be copied, and stay uninitialised."""
        (target, to), (origin, span) = self._find(destination, nbytes), self._find(source, nbytes)
        target.data[to], target.is_written[to] = origin.data[span], origin.is_written[span]

    def fill(self, address: int, byte: int, nbytes: int) -> None:
        region, span = self._find(address, nbytes)
        region.data[span], region.is_written[span] = byte, True

    def forget(self, address: int, nbytes: int) -> None:
        """Makes a range uninitialised again, as when an allocator hands a block to a new owner."""
        region, span = self._find(address, nbytes)
        region.is_written[span] = False

    def _find(self, address: int, nbytes: int) -> tuple[Region, slice]:
        region = self.regions.get(address >> SLOT_BITS)
        if region is None:
            raise SimulationError(f"out-of-bounds access by the host: {address:#x} is in no live allocation")
        start = address - region.base
        if not 0 <= start <= start + nbytes <= region.size:
            raise SimulationError(f"out-of-bounds access by the host: {nbytes} bytes at {region.describe(start)}")
        return region, slice(start, start + nbytes)

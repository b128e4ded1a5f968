"""Local and shared memory: a copy of the same variables for each thread, or for each block."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from opweave.testing.ptx.memory import Region, put, take
from opweave.testing.ptx.races import RaceDetector

_GAP = 64


@dataclass
class Layout:
    """Where variables lie in a state space. Gaps keep an overrun of one from passing as an access to the next."""

    spans: dict[int, tuple[str, int]] = field(default_factory=dict)
    """The name and size of the variable at each address."""
    end: int = 0

    def place(self, name: str, size: int, alignment: int) -> int:
        # An odd multiple of the alignment exposes code that counts on more than it declared.
        address = self.end + _GAP
        address += (alignment - address) % (2 * alignment)
        self.spans[address] = name, size
        self.end = address + size
        return address

    def resized(self, address: int, size: int) -> Layout:
        """With a size for the last variable."""
        return Layout({**self.spans, address: (self.spans[address][0], size)}, address + size)


class Scratch(Region):
    def __init__(self, space: str, layout: Layout, lane_count: int, lanes_per_copy: int) -> None:
        self.layout = layout
        self.stride = layout.end + 16 - layout.end % 16
        super().__init__(space, self.stride * (lane_count // lanes_per_copy))
        self.starts = np.arange(lane_count) // lanes_per_copy * self.stride
        self.room = np.zeros(self.stride, np.int32)
        for address, (_, size) in layout.spans.items():
            self.room[address : address + size] = np.arange(size, 0, -1)

    def locate(self, lanes: np.ndarray, addresses: np.ndarray, size: int) -> np.ndarray:
        # The first and last bytes are in no variable, so clipping keeps a far address out of bounds.
        is_outside = self.room.take(addresses, mode="clip") < size
        if is_outside.any():
            raise self.refusal("out-of-bounds", lanes, addresses, size, is_outside)
        if np.bitwise_or.reduce(addresses) & (size - 1):
            raise self.refusal("misaligned", lanes, addresses, size, addresses % size != 0)
        return (self.copy_starts(lanes) + addresses) >> (size.bit_length() - 1)

    def copy_starts(self, lanes: np.ndarray) -> np.ndarray:
        return self.starts.take(lanes)

    def offsets(self, chunks: np.ndarray, size: int) -> np.ndarray:
        return chunks * size % self.stride

    def describe(self, offset: int) -> str:
        if not self.layout.spans:
            return f"address {offset}"
        address = max((start for start in self.layout.spans if start <= offset), default=min(self.layout.spans))
        name, size = self.layout.spans[address]
        return f"offset {offset - address} of {name}, which has {size} bytes"


@dataclass
class _Copy:
    """What one `cp.async` instruction has in flight."""

    lanes: np.ndarray
    groups: np.ndarray
    chunks: np.ndarray
    size: int


@dataclass
class _Read:
    """What one `wgmma` instruction may still be reading."""

    lanes: np.ndarray
    groups: np.ndarray
    addresses: np.ndarray
    values: np.ndarray


class SharedMemory(Scratch):
    def __init__(self, layout: Layout, lane_count: int, lanes_per_block: int, has_warp_barriers: bool) -> None:
        super().__init__("shared", layout, lane_count, lanes_per_block)
        self.races = RaceDetector(self.size, lane_count, lanes_per_block, has_warp_barriers)
        self._copies: list[_Copy] = []
        self._is_in_flight = np.zeros_like(self.data)
        self._open_group = np.zeros(lane_count, np.int64)
        self._reads: list[_Read] = []
        self._open_read_group = np.zeros(lane_count, np.int64)
        # For every 16 bytes, the lane that wrote there last, or -1 once it has passed a proxy fence.
        self._unpublished = np.full(len(self.data) // 16, -1)

    def load(self, lanes: np.ndarray, addresses: np.ndarray, size: int) -> np.ndarray:
        return self.read(lanes, self._access("read", lanes, addresses, size), size)

    def store(self, lanes: np.ndarray, addresses: np.ndarray, values: np.ndarray) -> None:
        size = values.shape[1]
        chunks = self._access("write", lanes, addresses, size)
        self.write(chunks, values)
        self._unpublished[chunks * size // 16] = lanes
        is_lost = take(self.data, chunks, size) != values
        if is_lost.any():
            raise self.refusal("race between writes:", lanes, self.offsets(chunks, size), size, is_lost.any(axis=1))

    def claim_for_atomics(self, lanes: np.ndarray, addresses: np.ndarray, size: int) -> np.ndarray:
        chunks = self._access("atomic", lanes, addresses, size)
        self.read(lanes, chunks, size)
        return chunks

    def start_copy(self, lanes: np.ndarray, addresses: np.ndarray, values: np.ndarray) -> None:
        """The copy may land at any time until it is waited for, so it counts as a write both now and then."""
        self.store(lanes, addresses, values)
        chunks = self.locate(lanes, addresses, values.shape[1])
        put(self._is_in_flight, chunks, np.ones_like(values[:1]))
        self._copies.append(_Copy(lanes, self._open_group[lanes], chunks, values.shape[1]))

    def commit_copies(self, lanes: np.ndarray) -> None:
        self._open_group[lanes] += 1

    def wait_for_copies(self, lanes: np.ndarray, groups_left: int) -> None:
        first_pending = np.zeros_like(self._open_group)
        first_pending[lanes] = self._open_group[lanes] - groups_left
        remaining = []
        for copy in self._copies:
            lands = copy.groups < first_pending[copy.lanes]
            if lands.any():
                put(self._is_in_flight, copy.chunks[lands], np.zeros((1, copy.size), np.uint8))
                self.races.record("write", copy.lanes[lands], copy.chunks[lands], copy.size)
            if not lands.all():
                remaining.append(_Copy(copy.lanes[~lands], copy.groups[~lands], copy.chunks[~lands], copy.size))
        self._copies = remaining

    def publish(self, lanes: np.ndarray) -> None:
        has_landed = self._is_in_flight[::16] == 0
        self._unpublished[has_landed & np.isin(self._unpublished, lanes)] = -1

    def start_read(self, lanes: np.ndarray, addresses: np.ndarray) -> np.ndarray:
        """Of 16 bytes each. They may be read at any time until that is waited for, so they are read now and then."""
        values, chunks = self.load(lanes, addresses, 16), self.locate(lanes, addresses, 16)
        if (is_hidden := self._unpublished[chunks] >= 0).any():
            problem = "race with a write that no fence.proxy.async has followed:"
            raise self.refusal(problem, lanes, addresses, 16, is_hidden)
        self._reads.append(_Read(lanes, self._open_read_group[lanes], addresses, values))
        return values

    def commit_reads(self, lanes: np.ndarray) -> None:
        self._open_read_group[lanes] += 1

    def wait_for_reads(self, lanes: np.ndarray, groups_left: int) -> None:
        first_pending = np.zeros_like(self._open_read_group)
        first_pending[lanes] = self._open_read_group[lanes] - groups_left
        remaining = []
        for read in self._reads:
            if (ends := read.groups < first_pending[read.lanes]).any():
                own, addresses = read.lanes[ends], read.addresses[ends]
                if (is_changed := (self.load(own, addresses, 16) != read.values[ends]).any(axis=1)).any():
                    raise self.refusal(
                        "race with a wgmma that had not been waited for:", own, addresses, 16, is_changed
                    )
            if not ends.all():
                remaining.append(_Read(*(part[~ends] for part in vars(read).values())))
        self._reads = remaining

    def _access(self, kind: str, lanes: np.ndarray, addresses: np.ndarray, size: int) -> np.ndarray:
        chunks = self.locate(lanes, addresses, size)
        if self._copies and (is_in_flight := take(self._is_in_flight, chunks, size)).any():
            problem = "race with a cp.async that has not been waited for:"
            raise self.refusal(problem, lanes, self.offsets(chunks, size), size, is_in_flight.any(axis=1))
        if conflict := self.races.conflict(kind, lanes, chunks, size):
            earlier, guilty = conflict
            problem = f"race with another thread's {earlier} since the last barrier:"
            raise self.refusal(problem, lanes, self.offsets(chunks, size), size, guilty)
        self.races.record(kind, lanes, chunks, size)
        return chunks

"""The state of running threads. Each is a lane of NumPy arrays that span many blocks."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from opweave.testing.ptx.errors import Fault
from opweave.testing.ptx.memory import SLOT_BITS, WINDOWS, Region
from opweave.testing.ptx.scratch import Layout, Scratch, SharedMemory
from opweave.testing.ptx.types import RAW

WARP = 32
Extents = tuple[int, int, int]

_SPACES_BY_SLOT = {slot: space for space, slot in WINDOWS.items()}
# What a register holds before it is written: NaN as any float, and no valid address.
_JUNK = {bits: np.array([0xFFFA_5A5A_5A5A_5A5A >> (64 - bits)], dtype) for bits, dtype in RAW.items()}


@dataclass(eq=False, slots=True)
class Register:
    bits: int


@dataclass
class Grid:
    """What all the blocks of a launch have in common."""

    blocks: Extents
    threads: Extents
    dynamic_shared: int
    parameters: Region
    regions: dict[int, Region]
    shared: Layout
    local: Layout
    has_warp_barriers: bool

    @property
    def lanes_per_block(self) -> int:
        """Whole warps. The lanes past the end of a block never run."""
        return -(-math.prod(self.threads) // WARP) * WARP


class Batch:
    """Consecutive blocks that run together."""

    def __init__(self, grid: Grid, blocks: range) -> None:
        self.grid, self.blocks = grid, blocks
        self.lane_count = len(blocks) * grid.lanes_per_block
        self.exists = np.arange(self.lane_count) % grid.lanes_per_block < math.prod(grid.threads)
        self.is_alive = self.exists.copy()
        self.registers = _RegisterFile()
        self.shared = SharedMemory(grid.shared, self.lane_count, grid.lanes_per_block, grid.has_warp_barriers)
        self._windows = {
            "shared": self.shared,
            "local": Scratch("local", grid.local, self.lane_count, 1),
            "param": grid.parameters,
        }

    def thread_index(self, lanes: np.ndarray) -> tuple[np.ndarray, ...]:
        return np.unravel_index(lanes % self.grid.lanes_per_block, self.grid.threads, order="F")

    def block_index(self, lanes: np.ndarray) -> tuple[np.ndarray, ...]:
        return np.unravel_index(self.blocks.start + lanes // self.grid.lanes_per_block, self.grid.blocks, order="F")

    def resolve(
        self, space: str, lanes: np.ndarray, addresses: np.ndarray
    ) -> Iterator[tuple[Region, np.ndarray | slice, np.ndarray]]:
        """Each region that the addresses fall in, which of them do, and those as addresses of the region's space."""
        if space in self._windows:
            yield self._windows[space], slice(None), addresses
            return
        first = int(addresses.min()) >> SLOT_BITS
        is_single = int(addresses.max()) >> SLOT_BITS == first
        for slot in [first] if is_single else np.unique(addresses >> SLOT_BITS).tolist():
            chosen = slice(None) if is_single else addresses >> SLOT_BITS == slot
            window, region = _SPACES_BY_SLOT.get(slot), self.grid.regions.get(slot)
            if window and space == "generic":
                yield self._windows[window], chosen, addresses[chosen] - (slot << SLOT_BITS)
            elif region and space in (region.space, "generic"):
                yield region, chosen, addresses[chosen]
            else:
                address = int(addresses[chosen][0]) % 2**64
                raise Fault(f"out-of-bounds {space} access: {address:#x} is in no live allocation", lanes[chosen])


class _RegisterFile(dict[Register, np.ndarray]):
    """Each value has an element for each lane, or one for all of them. Values are replaced, never changed."""

    def __missing__(self, register: Register) -> np.ndarray:
        return _JUNK[register.bits]


class _Gathered(dict[Register, np.ndarray]):
    """The registers of some lanes, taken from the file when first read."""

    def __init__(self, file: _RegisterFile, lanes: np.ndarray) -> None:
        self.file, self.lanes = file, lanes

    def __missing__(self, register: Register) -> np.ndarray:
        value = self.file[register]
        value = self[register] = value if len(value) == 1 else value.take(self.lanes)
        return value


class Threads:
    """The lanes that are at one instruction, in ascending order. Instructions see only these, so they need no mask."""

    def __init__(self, batch: Batch, lanes: np.ndarray) -> None:
        self.batch, self.lanes = batch, lanes
        self.is_whole_batch = len(lanes) == batch.lane_count
        self.registers = batch.registers if self.is_whole_batch else _Gathered(batch.registers, lanes)

    def spread(self, value: np.ndarray) -> np.ndarray:
        """With a row for each lane, even if they all agree."""
        return value if len(value) == len(self.lanes) else value.repeat(len(self.lanes), axis=0)

    def write_back(self, written: set[Register]) -> None:
        if self.is_whole_batch:
            return
        for register in written.intersection(self.registers):
            old = self.batch.registers[register]
            merged = self.batch.registers[register] = old.repeat(self.batch.lane_count) if len(old) == 1 else old.copy()
            merged[self.lanes] = self.registers[register]


Step = Callable[[Threads], None]
Reader = Callable[[Threads], np.ndarray]
Writer = Callable[[Threads, np.ndarray], None]

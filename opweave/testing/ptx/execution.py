"""Runs a grid, many blocks at a time.

Threads that branch apart wait at their basic blocks, and those at the same block run together. Any such schedule
is one that a card could choose, because an instruction at which threads meet holds them until all have arrived.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from opweave.testing.ptx.errors import Fault, SimulationError
from opweave.testing.ptx.flow import BasicBlock
from opweave.testing.ptx.memory import Memory
from opweave.testing.ptx.module import Kernel
from opweave.testing.ptx.scratch import Scratch
from opweave.testing.ptx.syntax import Statement
from opweave.testing.ptx.threads import Batch, Extents, Grid, Register, Threads

_MAX_GRID, _MAX_BLOCK, _MAX_THREADS = (2**31 - 1, 65535, 65535), (1024, 1024, 64), 1024
_MAX_STATIC_SHARED, _MAX_SHARED = 48 * 1024, 227 * 1024
_BATCH_LANES, _BATCH_BYTES = 1 << 14, 1 << 22
# After this many basic blocks in a row, other threads get a turn, in case the running ones spin on them.
_TIME_SLICE = 4096


def launch(
    kernel: Kernel, grid: Extents, block: Extents, dynamic_shared: int, parameters: Sequence[bytes], memory: Memory
) -> None:
    _check_launch(kernel, grid, block, dynamic_shared, parameters)
    shared = kernel.shared
    if kernel.dynamic_shared_address is not None:
        shared = shared.resized(kernel.dynamic_shared_address, dynamic_shared)
    arguments, regions = _Parameters(kernel, parameters), memory.regions | kernel.tables
    whole = Grid(grid, block, dynamic_shared, arguments, regions, shared, kernel.local, kernel.has_warp_barriers)
    bytes_per_block = 1 + shared.end + kernel.local.end * whole.lanes_per_block
    count = max(1, min(_BATCH_LANES // whole.lanes_per_block, _BATCH_BYTES // bytes_per_block))
    blocks = range(math.prod(grid))
    with np.errstate(all="ignore"):
        for first in blocks[::count]:
            _Scheduler(kernel, Batch(whole, blocks[first : first + count])).run()


def _check_launch(kernel: Kernel, grid: Extents, block: Extents, dynamic: int, parameters: Sequence[bytes]) -> None:
    sizes = [len(parameter) for parameter in parameters]
    most_threads = min(_MAX_THREADS, math.prod(kernel.tuning.get("maxntid", _MAX_BLOCK)))
    required = (*kernel.tuning.get("reqntid", block), 1, 1)[:3]
    if sizes != kernel.parameter_sizes:
        problem = f"its parameters have {kernel.parameter_sizes} bytes, not {sizes}"
    elif len(grid) != 3 or not all(1 <= extent <= limit for extent, limit in zip(grid, _MAX_GRID)):
        problem = f"the grid {grid} is empty or exceeds {_MAX_GRID}"
    elif len(block) != 3 or not all(1 <= extent <= limit for extent, limit in zip(block, _MAX_BLOCK)):
        problem = f"the block {block} is empty or exceeds {_MAX_BLOCK}"
    elif math.prod(block) > most_threads:
        problem = f"the block {block} has more than {most_threads} threads"
    elif tuple(block) != required:
        problem = f"it requires the block {required}, not {block}"
    elif kernel.static_shared_size > _MAX_STATIC_SHARED or not 0 <= dynamic <= _MAX_SHARED - kernel.static_shared_size:
        problem = f"{kernel.static_shared_size} static and {dynamic} dynamic bytes of shared memory do not fit"
    else:
        return
    raise SimulationError(f"cannot launch {kernel.name}: {problem}")


class _Parameters(Scratch):
    """One copy for all threads."""

    def __init__(self, kernel: Kernel, values: Sequence[bytes]) -> None:
        super().__init__("param", kernel.parameters, 1, 1)
        for address, value in zip(kernel.parameters.spans, values):
            self.data[address : address + len(value)] = np.frombuffer(value, np.uint8)
        self.is_written[:] = True

    def copy_starts(self, lanes: np.ndarray) -> np.ndarray:
        return self.starts


class _Scheduler:
    def __init__(self, kernel: Kernel, batch: Batch) -> None:
        self.kernel, self.batch = kernel, batch
        self.waiting: dict[BasicBlock, np.ndarray] = {kernel.entry: np.flatnonzero(batch.exists)}
        self.steps = 0

    def run(self) -> None:
        turns = 0
        while self.waiting:
            blocks = sorted(self.waiting, key=lambda block: block.rank)
            if self.steps >= _TIME_SLICE:
                self.steps, turns = 0, turns + 1
                blocks = blocks[turns % len(blocks) :] + blocks[: turns % len(blocks)]
            if not any(self._resume(block) for block in blocks):
                statement = blocks[0].operations[0].statement
                kind = "barrier" if statement.mnemonic.startswith("bar") else "warp instruction"
                fault = Fault(f"divergent {kind}: not all of its threads arrive", self.waiting[blocks[0]])
                raise self._explain(fault, statement)

    def _resume(self, block: BasicBlock) -> bool:
        """Runs the threads at a block that are free to go, and tells whether there were any."""
        threads = Threads(self.batch, self.waiting[block])
        is_free = block.may_proceed(threads) if block.may_proceed else np.True_
        if not is_free.any():
            return False
        del self.waiting[block]
        if not is_free.all():
            self.waiting[block] = threads.lanes[~is_free]
            threads = Threads(self.batch, threads.lanes[is_free])
        self._advance(threads, block)
        return True

    def _advance(self, threads: Threads, block: BasicBlock) -> None:
        """Runs threads until they exit, branch apart or should wait for others."""
        horizon = min((other.rank for other in self.waiting), default=math.inf)
        written: set[Register] = set()
        while True:
            self._execute(threads, block)
            if not block.successors:
                self.batch.is_alive[threads.lanes] = False
                return
            if not threads.is_whole_batch:
                written |= block.writes
            choices = block.selector(threads) if block.selector else None
            if choices is not None and len(choices) > 1 and choices.min() != choices.max():
                for index, successor in enumerate(block.successors):
                    self._park(threads.lanes[choices == index], successor)
                break
            block = block.successors[0 if choices is None else int(choices[0])]
            is_held = block.may_proceed is not None and not block.may_proceed(threads).all()
            if is_held or block.rank >= horizon or self.steps >= _TIME_SLICE:
                self._park(threads.lanes, block)
                break
        threads.write_back(written)

    def _execute(self, threads: Threads, block: BasicBlock) -> None:
        self.steps += 1
        drop = threads.registers.pop
        for operation in block.operations:
            try:
                operation.run(threads)
            except Fault as fault:
                raise self._explain(fault, operation.statement) from None
            for register in operation.last_uses:
                drop(register, None)

    def _park(self, lanes: np.ndarray, block: BasicBlock) -> None:
        if block in self.waiting:
            self.waiting[block] = np.sort(np.concatenate([self.waiting[block], lanes]), kind="stable")
        elif len(lanes):
            self.waiting[block] = lanes

    def _explain(self, fault: Fault, statement: Statement) -> SimulationError:
        lane = np.array(fault.lane)
        thread, block = (tuple(map(int, index(lane))) for index in (self.batch.thread_index, self.batch.block_index))
        return SimulationError(f"{fault}\n  in {self.kernel.name}, {statement}, thread {thread} of block {block}")

"""Finds shared-memory accesses by different threads that no barrier puts in order.

An access is stamped with the time of its thread's last barrier, followed by the thread's number. For each cell we
keep the largest stamp, once with the threads numbered upwards and once downwards. Stamps from before the last
barrier are smaller than any since, so a stamp larger than one's own is another thread's, with no barrier between.
"""

from __future__ import annotations

import numpy as np

from opweave.testing.ptx.errors import Flags

_CONFLICTS = {"read": ("write", "atomic"), "atomic": ("write", "read"), "write": ("write", "read", "atomic")}
_THREAD_BITS = 10


class RaceDetector:
    def __init__(self, size: int, lane_count: int, lanes_per_block: int, has_warp_barriers: bool) -> None:
        threads = np.arange(lane_count) % lanes_per_block
        # With warp barriers there are two clocks: one orders warps, and the other orders threads.
        numbers = [threads // 32, threads] if has_warp_barriers else [threads]
        self._numbers = np.array([way for number in numbers for way in (number, 2**_THREAD_BITS - 1 - number)])
        self._stamps = self._numbers.copy()
        self._time = 0
        self._size = size
        self._cell_size = 16
        self._latest: dict[str, np.ndarray] = {}

    def pass_barrier(self, lanes: np.ndarray, is_for_warp: bool) -> None:
        self._time += 1 << _THREAD_BITS
        clocks = slice(-2 if is_for_warp else 0, None)
        self._stamps[clocks, lanes] = self._numbers[clocks, lanes] + self._time

    def conflict(self, kind: str, lanes: np.ndarray, chunks: np.ndarray, size: int) -> tuple[str, Flags] | None:
        """The kind of an earlier access that this one races with, and the lanes for which it does."""
        cells = self._cells(chunks, size)
        stamps = self._stamps.take(lanes, axis=1)[:, None]
        for earlier in _CONFLICTS[kind]:
            if earlier in self._latest and (races := self._latest[earlier].take(cells, axis=1) > stamps).any():
                return earlier, races.any(axis=(0, 1))
        return None

    def record(self, kind: str, lanes: np.ndarray, chunks: np.ndarray, size: int) -> None:
        cells = self._cells(chunks, size)
        if kind not in self._latest:
            self._latest[kind] = np.zeros((len(self._stamps), self._size // self._cell_size), np.int64)
        for latest, stamps in zip(self._latest[kind], self._stamps.take(lanes, axis=1)):
            for row in cells:
                np.maximum.at(latest, row, stamps)

    def _cells(self, chunks: np.ndarray, size: int) -> np.ndarray:
        """A column of cells for each chunk. Cells are as large as the smallest access so far."""
        if size < self._cell_size:
            self._latest = {kind: old.repeat(self._cell_size // size, axis=1) for kind, old in self._latest.items()}
            self._cell_size = size
        count = size // self._cell_size
        return chunks[None] if count == 1 else chunks * count + np.arange(count)[:, None]

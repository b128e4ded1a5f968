"""Iterations of a kernel's loops that run side by side, along the first axis of every array."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np


class Batch(dict[Any, np.ndarray]):
    """The values and symbols in scope. Each has a column for each lane, and a row for each iteration or one for all."""

    def __init__(self, size: int, outer: Batch | None = None, origins: np.ndarray | None = None) -> None:
        """`origins` says which iteration of `outer` each of these belongs to. Without it they are the same ones."""
        self.size = size
        self.outer = outer
        self.origins = origins

    def __missing__(self, key: Any) -> np.ndarray:
        if self.outer is None:
            raise KeyError(key)
        value = self.outer[key]
        self[key] = value = value if self.origins is None or len(value) == 1 else value[self.origins]
        return value

    def only(self, chosen: np.ndarray) -> Batch:
        """The iterations where the column `chosen` is true."""
        if chosen.all():
            return Batch(self.size, self)
        origins = np.flatnonzero(chosen)
        return Batch(len(origins), self, origins)

    def nested(self, counts: np.ndarray, most: int) -> Iterator[tuple[Batch, np.ndarray]]:
        """The iterations of a loop that each of these runs `counts` times, `most` at a time, and their steps."""
        counts = np.broadcast_to(counts[:, 0], self.size)
        ends = np.cumsum(counts)
        starts, total = ends - counts, int(ends[-1])
        for first in range(0, total, most):
            numbers = np.arange(first, min(first + most, total))
            origins = np.searchsorted(ends, numbers, side="right")
            yield Batch(len(numbers), self, origins), (numbers - starts[origins])[:, None]

    def merged(self, outer_value: np.ndarray, own_value: np.ndarray) -> np.ndarray:
        """A value of the outer batch, with the rows that `only` chose replaced."""
        if self.outer is None or self.origins is None:
            return own_value
        result = np.broadcast_to(outer_value, (self.outer.size, outer_value.shape[1])).copy()
        result[self.origins] = own_value
        return result

"""Arithmetic on vectors of indexes, from which patterns and layouts are built. Nothing here checks a range."""

from __future__ import annotations

from typing import Any

from opweave.frontend.api.creation import full, zeros
from opweave.frontend.composites.positions import counting, taken
from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor
from opweave.opset.types import dtypes
from opweave.runtime.settings import scoped


def untraced() -> scoped:
    """What follows from a pattern alone outlives the call that needed it, so no `jit` or transform may own it."""
    return scoped(tracer=None, keys=())


def wide(indexes: Tensor) -> Tensor:
    return indexes.astype(dtypes.int64, copy=False)


def narrow(indexes: Tensor, limit: int) -> Tensor:
    """Indexes below `limit`, to be kept. A product spends much of its time reading them."""
    return indexes.astype(dtypes.int32 if limit <= dtypes.int32.highest else dtypes.int64)


def picked(x: Tensor, indexes: Tensor) -> Tensor:
    """`x[indexes]`, where -1 gives zeros."""
    return taken(x, 0, wide(indexes))


def scattered(base: Tensor, places: Tensor, values: Tensor, accumulate: bool = False) -> Tensor:
    return call("opweave.scatter", base, wide(places), values, (0,), 0, accumulate)


def tally(indexes: Tensor, count: int) -> Tensor:
    """How often each number below `count` occurs."""
    like: Any = {"dtype": dtypes.int64, "device": indexes.device}
    return scattered(zeros(count, **like), indexes, full(indexes.size, 1, **like), accumulate=True)


def inverse(indexes: Tensor, count: int) -> Tensor:
    """Where each number below `count` is among the distinct `indexes`, or -1."""
    return scattered(full(count, -1, device=indexes.device), indexes, counting(indexes.size, indexes))


def starts_of(counts: Tensor) -> Tensor:
    return counts.cumsum(0) - counts


def spread(counts: Tensor) -> tuple[Tensor, Tensor]:
    """For runs of these lengths laid end to end: each element's run, and its place in that run."""
    total, starts = int(counts.sum()), starts_of(counts)
    runs = tally(starts, total).cumsum(0) - 1
    return runs, counting(total, counts) - picked(starts, runs)

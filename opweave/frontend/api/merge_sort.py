"""Sorting on a GPU, in ordinary operators. Equal elements keep their order, and a NaN is greater than any number.

Short runs are sorted by counting, and then merged in pairs. Each element of a merged run finds its own source by a
binary search, so a merge is pointwise. Lengths become arguments, and a few kernels serve every size.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from opweave.frontend.core import recorder, storage
from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor
from opweave.opset.registry import OPERATORS
from opweave.opset.rules.shape_rules import normal_axis
from opweave.opset.types import dtypes
from opweave.runtime.blocks import context

Order: TypeAlias = Callable[[Tensor, Tensor], Tensor]

_LONGEST_COUNTED = 64
# A search takes a multiple of this many steps, since each number of them is another kernel.
_STEPS_AT_ONCE = 6


class _Runs(NamedTuple):
    """Sorted rows of keys, and where each key came from."""

    keys: Tensor
    positions: Tensor


def argsort(x: Tensor, stable: bool, dim: int, descending: bool) -> Tensor:
    [result] = recorder.result_types(OPERATORS["aten.argsort.stable"], (x, stable, dim, descending))
    return _first_in_order(x, result.shape, dim, descending)


def in_order(x: Tensor, dim: int, descending: bool) -> Tensor:
    return call("aten.sort", x, dim, descending)[0]


def argtopk(x: Tensor, k: int, dim: int, largest: bool) -> Tensor:
    [result] = recorder.result_types(OPERATORS["opweave.argtopk"], (x, k, dim, largest))
    return _first_in_order(x, result.shape, dim, largest)


def _first_in_order(x: Tensor, shape: tuple[int, ...], dim: int, descending: bool) -> Tensor:
    if not shape or not math.prod(shape) or x.shape[dim] == 1:
        return call("aten.full", shape, 0, dtype=dtypes.int64, device=x.device)
    dim = normal_axis(dim, x.ndim)
    rows = x.swapaxes(dim, -1).astype(dtypes.uint8 if x.dtype.is_bool else x.dtype, copy=False)
    merges = ((x.shape[dim] - 1) // _LONGEST_COUNTED).bit_length()
    precedes: Order = (lambda a, b: _is_less(b, a)) if descending else _is_less
    # Step by step, even a short row would take hundreds of launches.
    with context(fuse="always"):
        runs = _counted(_cut(rows, 1 << merges, descending), 1 << merges, precedes, shape[dim])
        for _ in range(merges):
            storage.start(*runs)
            runs = _merged(runs, precedes, shape[dim])
        positions = runs.positions.reshape((*rows.shape[:-1], shape[dim])).swapaxes(dim, -1).contiguous()
        del runs
        storage.start(positions)
    return positions


def _is_less(a: Tensor, b: Tensor) -> Tensor:
    return ~(a >= b) & (a == a) if a.dtype.is_float else a < b


def _where(condition: Tensor, a: Tensor | int, b: Tensor | int) -> Tensor:
    return call("aten.where.self", condition, a, b)


def _numbers(count: int, like: Tensor) -> Tensor:
    return call("opweave.iota", (count,), device=like.device)


def _at(rows: Tensor, places: Tensor) -> Tensor:
    """From each row, the elements at its row of places."""
    return call("opweave.gather", rows, places, (rows.shape[1], 0), 0)


def _cut(rows: Tensor, count: int, descending: bool) -> Tensor:
    """Each row as `count` runs of one length. The last are filled up with a key that goes after all others."""
    size, dtype = rows.shape[-1], rows.dtype
    length = -(-size // count)
    lowest, highest = (-math.inf, math.nan) if dtype.is_float else (dtype.lowest, dtype.highest)
    last = lowest if descending else highest
    filled = call("aten.full", (*rows.shape[:-1], count * length), last, dtype=dtype, device=rows.device)
    filled[..., :size] = rows
    storage.start(filled)
    return filled.reshape((-1, length))


def _counted(keys: Tensor, runs_in_a_row: int, precedes: Order, most: int) -> _Runs:
    """The rank of a key is the number of those that go before it."""
    count, length = keys.shape
    places = _numbers(length, keys).astype(dtypes.int32)
    own, other = keys[:, :, None], keys[:, None, :]
    goes_before = precedes(other, own) | (~precedes(own, other) & (places < places[:, None]))
    ranks = call("aten.sum.dim_IntList", goes_before, [2], dtype=dtypes.int32)
    storage.start(ranks)
    order = _where(ranks[:, None, :] == places[:most, None], places, 0).amax(2).astype(dtypes.int64)
    return _Runs(_at(keys, order), order + (_numbers(count, keys) & (runs_in_a_row - 1))[:, None] * length)


def _merged(runs: _Runs, precedes: Order, most: int) -> _Runs:
    """Of each two runs, the first `most` elements."""
    length = runs.keys.shape[1]
    keys, positions = (it.reshape((-1, 2 * length)) for it in runs)
    kept = min(2 * length, most)
    place = call("aten.expand", _numbers(kept, keys), (keys.shape[0], kept))
    # How many of the elements before this place come from the first run.
    taken, limit = call("aten.clamp_min", place - length, 0), call("aten.clamp_max", place, length)
    mirror, steps = place + length, length.bit_length()
    for bit in reversed(range(steps + -steps % _STEPS_AT_ONCE)):
        more = call("aten.minimum", taken + (1 << bit), limit)
        taken = _where(precedes(_at(keys, mirror - more), _at(keys, more - 1)), taken, more)
    second = mirror - taken
    is_second = (taken == length) | ((second < 2 * length) & precedes(_at(keys, second), _at(keys, taken)))
    source = _where(is_second, second, taken)
    return _Runs(_at(keys, source), _at(positions, source))

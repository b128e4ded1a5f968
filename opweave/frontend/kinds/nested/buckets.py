"""Work across the tokens of each sequence, done on buckets of sequences that are about equally long.

Each bucket is evaluated on its own, so all are members of one small graph's family, however many there are. Which
tokens they hold is data. So new lengths compile nothing.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from opweave.frontend.core import storage
from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.core.wrappers import inner
from opweave.frontend.kinds.nested.tensors import Lengths, layout_of, table

_NARROWEST = 16
_WIDTHS_ARE_MULTIPLES_OF = 8
# So above the narrowest, the longest of a bucket is under 1.42 times its shortest.
_BUCKETS_PER_DOUBLING = 2


class Bucket:
    def __init__(self, members: np.ndarray) -> None:
        self.members = members

    def width(self, lengths: Lengths) -> int:
        longest = int(lengths.array[self.members].max(initial=1))
        return longest + -longest % _WIDTHS_ARE_MULTIPLES_OF

    def exists(self, x: Tensor) -> Tensor:
        """For each member and position, whether `x` has a token there."""
        return table(_exists(layout_of(x).lengths, self.members, self.width(layout_of(x).lengths)), x)

    def padded(self, x: Tensor, fill: Any) -> Tensor:
        return padded(x, self.members, self.width(layout_of(x).lengths), fill)


def _exists(lengths: Lengths, members: np.ndarray, width: int) -> np.ndarray:
    return np.arange(width) < lengths.array[members, None]


def padded(x: Tensor, members: np.ndarray, width: int, fill: Any) -> Tensor:
    """These sequences, with their positions on the second axis."""
    values, lengths = inner(x), layout_of(x).lengths
    if not values.size:
        return call("aten.full", (len(members), width, *values.shape[1:]), fill, dtype=x.dtype, device=x.device)
    exists = _exists(lengths, members, width)
    rows = values[np.where(exists, lengths.offsets[members, None] + np.arange(width), 0)]
    filler = call("aten.full", (), fill, dtype=x.dtype, device=x.device)
    return call("aten.where.self", table(exists.reshape(exists.shape + (1,) * (values.ndim - 1)), x), rows, filler)


def _buckets(operands: tuple[Tensor, ...]) -> list[Bucket]:
    lengths = np.stack([layout_of(x).lengths.array for x in operands], 1)
    classes = np.ceil(np.log2(np.maximum(lengths, _NARROWEST)) * _BUCKETS_PER_DOUBLING)
    numbers = np.unique(classes, axis=0, return_inverse=True)[1].ravel()
    return [Bucket(np.flatnonzero(numbers == number)) for number in range(numbers.max(initial=0) + 1)]


def _collected(
    compute: Callable[[Bucket], Tensor], operands: tuple[Tensor, ...], width: Callable[[Bucket], int]
) -> tuple[Tensor, np.ndarray]:
    """The results for all buckets, with `width` rows for each sequence, and where each sequence's rows start."""
    buckets, starts = _buckets(operands), np.zeros(operands[0].shape[0], np.int64)
    storage.evaluate(operands)
    store, start = None, 0
    for bucket in buckets:
        result, count = compute(bucket), len(bucket.members) * width(bucket)
        if store is None:
            total = sum(len(it.members) * width(it) for it in buckets)
            store = call("aten.full", (total, *result.shape[2:]), 0, dtype=result.dtype, device=result.device)
            storage.evaluate(store)
        store[start : start + count] = result.reshape(count, *result.shape[2:])
        del result
        storage.evaluate(store)
        starts[bucket.members] = start + np.arange(len(bucket.members)) * width(bucket)
        start += count
    assert store is not None
    return store, starts


def for_each_token(compute: Callable[[Bucket], Tensor], *operands: Tensor) -> Tensor:
    """Values with the first operand's lengths. `compute` gives them for a bucket, padded as that operand is."""
    lengths = layout_of(operands[0]).lengths
    store, starts = _collected(compute, operands, lambda bucket: bucket.width(lengths))
    return store[starts[lengths.owners] + lengths.positions]


def for_each_sequence(compute: Callable[[Bucket], Tensor], x: Tensor) -> Tensor:
    """A row for each sequence. `compute` gives those of a bucket, with a second axis of size 1."""
    store, starts = _collected(compute, (x,), lambda bucket: 1)
    return store[starts]

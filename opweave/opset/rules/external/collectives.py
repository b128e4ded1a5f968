"""Collectives among `ranks` of an MPI job. Pieces lie along the first axis, and `sizes` has one for each rank."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from opweave.opset.rules.external.ranks import meeting, mpi
from opweave.opset.types.strides import Ints
from opweave.opset.types.tensors import Defaults, Inferred, TensorType, tensor_type

if TYPE_CHECKING:
    from opweave.opset.operator import Operator

# By collective: the bytes that this rank has had to send, as on a ring.
sent: Counter[str] = Counter()
# Before version 4, MPI's counts and displacements are C ints. A larger collective goes in blocks of at most this.
_MOST_BYTES = 1 << 30


def _place(ranks: Ints, *sizes: Ints) -> int:
    """This process's among `ranks`."""
    if not ranks or any(len(it) != len(ranks) or min(it) < 0 for it in sizes):
        raise ValueError(f"needs ranks, and for each a size that is not negative, not {ranks} and {sizes}")
    return 0 if len(ranks) == 1 else ranks.index(mpi().COMM_WORLD.rank)


def _resized(x: TensorType, expected: int, size: int) -> Inferred:
    if x.shape[:1] != (expected,):
        raise ValueError(f"expected a first axis of size {expected}, and the shape is {x.shape}")
    return Inferred(tensor_type(x.dtype, (size, *x.shape[1:]), x.device))


def _check_summable(x: TensorType) -> None:
    if x.dtype.is_half:
        raise TypeError(f"not defined for {x.dtype}")


def all_reduce_shape(op: Operator, defaults: Defaults, x: TensorType, ranks: Ints) -> Inferred:
    _place(ranks)
    _check_summable(x)
    return Inferred(tensor_type(x.dtype, x.shape, x.device))


def all_gather_shape(op: Operator, defaults: Defaults, x: TensorType, sizes: Ints, ranks: Ints) -> Inferred:
    return _resized(x, sizes[_place(ranks, sizes)], sum(sizes))


def reduce_scatter_shape(op: Operator, defaults: Defaults, x: TensorType, sizes: Ints, ranks: Ints) -> Inferred:
    _check_summable(x)
    return _resized(x, sum(sizes), sizes[_place(ranks, sizes)])


def all_to_all_shape(op: Operator, defaults: Defaults, x: TensorType, sizes: Ints, ranks: Ints) -> Inferred:
    given, taken = _exchanged(sizes, ranks)
    return _resized(x, sum(given), sum(taken))


def _exchanged(sizes: Ints, ranks: Ints) -> tuple[Ints, Ints]:
    """`sizes` has a row for each sender, and a column for each receiver."""
    count = len(ranks)
    if len(sizes) != count * count or min(sizes, default=0) < 0:
        raise ValueError(f"needs a size that is not negative for each pair of the ranks {ranks}, not {sizes}")
    place = _place(ranks)
    return sizes[place * count : (place + 1) * count], sizes[place::count]


def _sum(x: np.ndarray) -> Any:
    return mpi().LOR if x.dtype == np.bool_ else mpi().SUM


def _in_bytes(x: np.ndarray, sizes: Ints) -> list[Any]:
    row = math.prod(x.shape[1:]) * x.itemsize
    return [x.reshape(-1).view(np.uint8), [size * row for size in sizes]]


def _rows(x: np.ndarray, count: int) -> np.ndarray:
    return np.empty((count, *x.shape[1:]), x.dtype)


def _blocks(x: np.ndarray) -> list[np.ndarray]:
    """Flat views that one call of MPI can take. `x` must be contiguous, if they are to be written."""
    flat, length = x.reshape(-1), _MOST_BYTES // x.itemsize
    return [flat[start : start + length] for start in range(0, flat.size, length)]


def _pieces(x: np.ndarray, sizes: Ints) -> Iterator[tuple[int, np.ndarray]]:
    """Each rank's place, and its rows."""
    return enumerate(np.split(x, list(itertools.accumulate(sizes[:-1]))))


def all_reduce(x: np.ndarray, ranks: Ints) -> np.ndarray:
    if len(ranks) == 1:
        return x
    result = np.empty(x.shape, x.dtype)
    group = meeting(ranks, f"all_reduce of {x.dtype}{list(x.shape)}")
    for terms, total in zip(_blocks(x), _blocks(result)):
        group.Allreduce(terms, total, _sum(x))
    sent["all_reduce"] += 2 * x.nbytes * (len(ranks) - 1) // len(ranks)
    return result


def all_gather(x: np.ndarray, sizes: Ints, ranks: Ints) -> np.ndarray:
    if len(ranks) == 1:
        return x
    result = _rows(x, sum(sizes))
    group = meeting(ranks, f"all_gather of {x.dtype}{[sizes, *x.shape[1:]]}")
    if result.nbytes <= _MOST_BYTES:
        group.Allgatherv(_in_bytes(x, ())[0], _in_bytes(result, sizes))
    else:
        for owner, piece in _pieces(result, sizes):
            if owner == group.rank:
                piece[...] = x
            for block in _blocks(piece):
                group.Bcast(block.view(np.uint8), owner)
    sent["all_gather"] += x.nbytes * (len(ranks) - 1)
    return result


def reduce_scatter(x: np.ndarray, sizes: Ints, ranks: Ints) -> np.ndarray:
    if len(ranks) == 1:
        return x
    result, row = _rows(x, sizes[_place(ranks)]), math.prod(x.shape[1:])
    group = meeting(ranks, f"reduce_scatter of {x.dtype}{[sizes, *x.shape[1:]]}")
    if x.nbytes <= _MOST_BYTES:
        group.Reduce_scatter(x, result, [size * row for size in sizes], _sum(x))
    else:
        for owner, piece in _pieces(x, sizes):
            for terms, total in itertools.zip_longest(_blocks(piece), _blocks(result) if owner == group.rank else ()):
                group.Reduce(terms, total, _sum(x), owner)
    sent["reduce_scatter"] += x.nbytes - result.nbytes
    return result


def all_to_all(x: np.ndarray, sizes: Ints, ranks: Ints) -> np.ndarray:
    if len(ranks) == 1:
        return x
    given, taken = _exchanged(sizes, ranks)
    result, pieces = _rows(x, sum(taken)), _in_bytes(x, given)
    group = meeting(ranks, f"all_to_all of {x.dtype}{[sizes, *x.shape[1:]]}")
    # By the bytes of all ranks, so that they all go the same way.
    if sum(sizes) * math.prod(x.shape[1:]) * x.itemsize <= _MOST_BYTES:
        group.Alltoallv(pieces, _in_bytes(result, taken))
    else:
        # Messages between two ranks arrive in the order in which they were sent.
        requests = [
            start(block.view(np.uint8), other)
            for start, whole, rows in ((group.Irecv, result, taken), (group.Isend, np.ascontiguousarray(x), given))
            for other, piece in _pieces(whole, rows)
            for block in _blocks(piece)
        ]
        mpi().Request.Waitall(requests)
    sent["all_to_all"] += x.nbytes - pieces[1][_place(ranks)]
    return result

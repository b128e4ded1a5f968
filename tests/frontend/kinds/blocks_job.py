"""Runs each collective on three ranks, with a low limit on what one call of MPI may take."""

import itertools

import ml_dtypes
import numpy as np

from opweave.opset.rules.external import collectives, ranks

LIMIT = collectives._MOST_BYTES = 96
RANKS, rank = (0, 1, 2), ranks.mpi().COMM_WORLD.rank


class Limited:
    """A communicator that refuses a buffer over the limit."""

    def __init__(self, group):
        self.group, self.rank = group, group.rank

    def __getattr__(self, name):
        def call(*arguments):
            buffers = [it[0] if isinstance(it, list) else it for it in arguments]
            assert max(it.nbytes for it in buffers if isinstance(it, np.ndarray)) <= LIMIT, name
            return getattr(self.group, name)(*arguments)

        return call


def drawn(owner, rows, row, dtype):
    return np.random.default_rng(owner).integers(0, 2 if dtype is bool else 40, (rows, *row)).astype(dtype)


def piece(x, sizes, place):
    return x[sum(sizes[:place]) : sum(sizes[: place + 1])]


def check(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)


collectives.meeting = lambda *arguments: Limited(ranks.meeting(*arguments))
for dtype, row, sizes in itertools.product(
    [np.float64, bool, ml_dtypes.bfloat16], [(), (5, 3), (0,)], [(1, 1, 1), (50, 0, 13)]
):
    shards = [drawn(owner, sizes[owner], row, dtype) for owner in RANKS]
    check(collectives.all_gather(shards[rank], sizes, RANKS), np.concatenate(shards))

    # The second rank has little to send or to receive, and must still go the others' way.
    table = [sizes, (0, 1, 0), sizes[::-1]]
    given = [drawn(owner, sum(table[owner]), row, dtype) for owner in RANKS]
    taken = np.concatenate([piece(given[owner], table[owner], rank) for owner in RANKS])
    check(collectives.all_to_all(given[rank], sum(table, ()), RANKS), taken)

    if dtype is not ml_dtypes.bfloat16:
        terms = [drawn(owner, sum(sizes), row, dtype) for owner in RANKS]
        total = terms[0] + terms[1] + terms[2]
        check(collectives.all_reduce(terms[rank], RANKS), total)
        check(collectives.reduce_scatter(terms[rank], sizes, RANKS), piece(total, sizes, rank))
print("passed")

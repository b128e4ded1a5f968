"""Rows that are turned over so that each has a lane."""

import pytest
from passes.test_products import TARGETS, check, softmax

from opweave.runtime.plan import families


@pytest.fixture(autouse=True)
def exact_sizes():
    families._families.clear()


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("dtype", "rows", "length"), [("float32", 4001, 10), ("float64", 128, 15), ("float64", 77, 9)])
def test_softmax(target, dtype, rows, length):
    text = check(
        lambda xp, x, w, s: softmax(xp, x * w + s), (rows, length), (length,), (rows, 1), dtype=dtype, target=target
    )
    assert "rows_0" in text


def test_rows_with_gaps_between_them_are_written_in_place():
    def centred(xp, x):
        x = x * 1
        x[:, 2:13] = x[:, 2:13] - xp.max(x[:, 2:13], axis=1, keepdims=True)
        return x

    assert "rows_0" in check(centred, (203, 14), kernels=None)


def test_integers():
    assert "rows_0" in check(lambda xp, x: xp.min(x, axis=1), (99, 12), dtype="int32")


def test_rows_that_are_only_stored():
    def spread(xp, x):
        return softmax(xp, xp.broadcast_to(x, (499, 15)) * 1)

    assert "rows_0" in check(spread, (499, 1), target=TARGETS[-1])

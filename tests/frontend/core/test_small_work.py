"""Work that runs at the call, beside work that is pending on the same memory."""

import numpy as np
import pytest
from frontend.checks import assert_same, counted, stored
from tiers import small_below, without_credit

import opweave as ow
from opweave.opset.registry import OPERATORS

LARGE = 100_000


def test_small_calls_launch_and_plan_nothing():
    def program(xp, a, v):
        a[0] += v
        a[1, 1] = a[2, 0] * 2
        a[xp.asarray([2, 0]), 1] = 7
        w = xp.where(v > 1, a @ v, xp.sum(a.T, axis=0)) + xp.stack([v[2], v[0], v[1]])
        return xp.linalg.solve(a + 50 * xp.eye(3, dtype=xp.float64), w[w > 0])

    arrays = np.arange(9.0).reshape(3, 3), np.arange(3.0)
    with counted() as grown:
        found = np.asarray(program(ow, *map(ow.asarray, arrays)))
    np.testing.assert_allclose(found, program(np, *arrays))
    assert (grown["kernels_launched"], grown["plans_bound"], grown["graphs_compiled"]) == (0, 0, 0)


WRITES = {
    "element": lambda xp, x: x.__setitem__(3, -1),
    "slice": lambda xp, x: x.__setitem__(slice(1, 5), x[:4]),
    "in place": lambda xp, x: x[2:6].__iadd__(1),
    "by array": lambda xp, x: x.__setitem__(xp.asarray([1, 3]), -1),
}
READERS = {
    "whole": lambda x: x + 0,
    "part": lambda x: x[:8] + 0,
    "snapshot": np.asarray,
    "snapshot of a part": lambda x: np.asarray(x[:8]),
}


@pytest.mark.parametrize("size", [8, LARGE])
@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("write", WRITES)
def test_what_was_read_before_a_write_keeps_the_old_values(write, reader, size):
    array = np.arange(size, dtype="float32")
    x = stored(array)
    view = x[1:7]
    for _ in range(3):
        with small_below(0):
            before, expected = READERS[reader](x), np.array(READERS[reader](array))
        WRITES[write](ow, x)
        WRITES[write](np, array)
        assert_same(view, array[1:7])
        assert_same(before, expected)
    assert_same(x, array)


def test_a_view_follows_its_base_through_recorded_writes():
    array = np.arange(LARGE, dtype="float32")
    x = stored(array)
    early = x[5:9]
    for _ in range(3):
        x[1:] += x[:-1]
        late = x[5:9]
        x *= 0.5
        array[1:] += array[:-1].copy()
        array *= 0.5
        early[0] = array[5] = 3
        assert_same(late, array[5:9])
    assert_same(x, array)


def test_an_operand_that_is_computed_after_its_region_was_read():
    array = np.ones((200, 200))
    x = stored(array)
    for k in range(80):
        for each in (x, array):
            each[k + 1 :, k + 1 :] -= each[k + 1 :, k, None] * each[k, None, k + 1 :] / 4
    assert_same(x, array)


MATH = [op for op in OPERATORS.with_public_names() if op.function and "pointwise" in op.tags and op.cost > 1]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("op", MATH, ids=str)
def test_a_math_function_has_the_same_bits_in_every_tier(op, dtype):
    function, rng = getattr(ow, op.function[0]), np.random.default_rng(0)
    arrays = (rng.standard_normal((op.schema.positional_count, 999)) * 10.0 ** rng.integers(-3, 3, 999)).astype(dtype)

    def computed():
        return np.asarray(function(*map(ow.asarray, arrays)))

    with ow.context(fuse="always"):
        fused = computed()
    with small_below(0), without_credit():
        assert_same(computed(), fused)
    assert_same(computed(), fused)


@pytest.mark.parametrize("dtype", [ow.float32, ow.float64])
@pytest.mark.parametrize("method", ["random", "standard_normal"])
def test_small_draws_are_those_of_one_large_draw(method, dtype):
    whole = np.asarray(getattr(ow.random.default_rng(5), method)(LARGE, dtype))
    draw = getattr(ow.random.default_rng(5), method)
    with counted() as grown:
        pieces = [np.ravel(np.asarray(draw(size, dtype))) for size in (None, 3, (2, 5), None)]
    assert_same(np.concatenate(pieces), whole[:15])
    assert grown["plans_bound"] == 0

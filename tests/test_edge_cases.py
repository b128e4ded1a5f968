"""Faults that other tensor compilers have shipped, on each path, small and large enough for vectors and threads."""

import numpy as np
import pytest
from frontend.checks import assert_same

import opweave as ow

# tests/cuda has its own way to run these.
pytestmark = pytest.mark.host_only

nan, inf = ow.nan, ow.inf


@pytest.fixture(params=[1, 70_001])
def rows(request, each_path):
    """Makes a tensor with the given values in each of its rows."""
    with ow.context(threads=3):
        yield lambda values, dtype="float32": ow.asarray(np.tile(np.array(values, dtype), (request.param, 1)))


def check(result, row, dtype="float32"):
    assert_same(result, np.broadcast_to(np.array(row, dtype), result.shape))


def test_nan_is_not_lost_in_max_or_min(rows):
    x, y = rows([nan, 1]), rows([1, nan])
    for result in (ow.maximum(x, y), ow.minimum(x, y), ow.max(x, axis=1), ow.min(y)):
        check(result, nan)
    check(ow.argmax(rows([nan, 4.6]), axis=1), 0, "int64")
    check(ow.argmin(y), 1, "int64")


def test_a_tie_goes_to_the_first(rows):
    x = rows([2, 4, 3, 4])
    check(ow.argmax(x, axis=1), 1, "int64")
    check(ow.argmax(x), 1, "int64")


@pytest.mark.parametrize("dtype", ["int64", "float32"])
def test_a_remainder_has_the_sign_of_the_divisor(rows, dtype):
    check(rows([-7, 7], dtype) % rows([3, -3], dtype), [2, -2], dtype)


def test_floor_division_is_not_the_floor_of_a_division(rows):
    check(rows([1.0]) // 0.1, 9)


def test_integer_division_does_not_trap(rows):
    x, y = rows([15, -8, -(2**31)], "int32"), rows([4, 0, -1], "int32")
    check(x % y, [3, 0, 0], "int32")
    check(x // y, [3, 0, -(2**31)], "int32")


def test_empty_and_rank_0(each_path):
    assert_same(ow.argmin(ow.zeros((0, 3)), axis=1), np.zeros(0, "int64"))
    assert_same(ow.mean(ow.asarray(2.5)), np.float32(2.5))


def test_an_overlapping_write_reads_the_old_values(rows):
    x = rows([1, 2, 3, 4])
    x[:, 1:] = x[:, :-1]
    check(x, [1, 1, 2, 3])
    flat, before = x.reshape(-1), np.array(x).ravel()
    flat[1:] = flat[:-1]
    assert_same(flat[1:], before[:-1])


def test_a_pending_read_does_not_see_a_later_write(rows):
    x = rows([1, 2])
    r = x + 10
    x[:, 0] = 9
    check(x, [9, 2])
    check(r, [11, 12])


def test_a_folded_identity_does_not_alias_its_input(rows):
    x = rows([1, 2])
    y = x * 1
    ow.evaluate(y)
    y += 1
    check(y, [2, 3])
    check(x, [1, 2])


def test_int64_arithmetic_is_not_narrowed(rows):
    check(rows([0], "int64") + ow.arange(4) * 10**9, [0, 10**9, 2 * 10**9, 3 * 10**9], "int64")


def test_indexes_past_32_bits_in_a_lazy_tensor():
    with ow.context(fuse="always"):
        x = ow.arange(2**31 + 5)
        assert ((x * 2)[-2:] + 1).tolist() == [2**32 + 7, 2**32 + 9]
        assert int(ow.max(x)) == 2**31 + 4


@pytest.mark.parametrize("fuse", ["always", "never"])
def test_indexes_past_32_bits_in_memory(fuse):
    a = np.zeros(2**31 + 5, "int8")  # untouched pages take no memory
    a[-2] = 7
    with ow.context(fuse=fuse):
        x = ow.from_dlpack(a, device=ow.__array_namespace_info__().default_device())
        assert int(ow.max(x)) == 7
        assert (x + 1)[-3:].tolist() == [1, 8, 1]
        assert x[ow.asarray([2**31 + 3, -2, 3])].tolist() == [7, 7, 0]
        assert (x[3 :: 2**31] * 2).tolist() == [0, 14]


def test_a_float32_sum_does_not_stall(each_path):
    # A running sum stalls at 2**24. The paths that may store the ones get fewer of them.
    count = 2**29 if each_path == "fused" else 2**25
    assert float(ow.mean(ow.ones(count))) == 1


def test_a_narrowing_cast_is_not_dropped(rows):
    check(rows([1 / 7], "float64").astype(ow.float32).astype(ow.float64), 0.1428571492433548, "float64")


def test_a_round_trip_through_float16_is_not_dropped(rows):
    check(rows([1 / 7]).astype(ow.float16).astype(ow.float32), 0.142822265625)


def test_a_recomputed_product_is_not_contracted(rows):
    x = rows([1.1, 2.3]) * 1e10
    e = ow.exp(x - ow.max(x, axis=1, keepdims=True))
    check(e / ow.sum(e, axis=1, keepdims=True), [0, 1])


def test_a_number_is_neither_stale_nor_short_of_digits(rows):
    check(ow.clip(rows([2]), max=0.5), 0.5)
    check(ow.clip(rows([2]), max=1.0), 1)
    check(rows([1]) * (1 / 3), 0.3333333432674408)
    check(rows([1], "float64") * (1 / 3), 1 / 3, "float64")


def test_range_reduction(rows):
    np.testing.assert_allclose(ow.sin(rows([1e9])), 0.5458434, rtol=2e-7)


def test_no_unsound_algebra(rows):
    check(rows([nan, inf]) * 0, nan)
    check(1 / (ow.ceil(rows([-0.5])) + 0), inf)
    check(ow.log(ow.exp(rows([89]))), inf)


@pytest.mark.parametrize("count", [4, 70_001])
def test_random_numbers_are_not_drawn_again_inside_a_broadcast(each_path, count):
    ow.random.seed(0)
    result = np.asarray(ow.nn.dropout(ow.ones(4)) * ow.ones((count, 4)))
    assert set(result[0]) == {0, 2}
    check(result, result[0])

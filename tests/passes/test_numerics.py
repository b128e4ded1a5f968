"""What no schedule may change: the bits of elementwise work at its edges, and the accuracy of sums."""

import math
import operator
from decimal import Decimal

import numpy as np
import pytest
from random_programs import INTEGERS, TARGETS

import opweave as ow

FLOATS = ["float32", "float64"]
COMPARISONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]


def edges(dtype):
    if dtype == "bool":
        return np.array([False, True])
    if dtype in INTEGERS:
        low, high, bits = np.iinfo(dtype).min, np.iinfo(dtype).max, np.iinfo(dtype).bits
        near = {low, low + 1, -7, -1, 0, 1, 2, 7, bits - 1, bits, high // 2 + 1, high - 1, high}
        return np.array(sorted(n for n in near if n >= low), dtype)
    info = np.finfo(dtype)
    positive = [0, info.smallest_subnormal, info.tiny, 0.1, 1, 1 + info.eps, 2.5, 255.9, 2**31, 2**63, info.max, np.inf]
    return np.array([*positive, *(-float(x) for x in positive), np.nan], dtype)


def assert_same_bits(function, *arrays):
    with np.errstate(all="ignore"):
        expected = function(np, *arrays)
    results = function(ow, *map(ow.asarray, arrays))
    ow.evaluate(*results)
    for number, (ours, theirs) in enumerate(zip(map(np.asarray, results), expected, strict=True)):
        np.testing.assert_array_equal(ours, theirs, strict=True, err_msg=f"result {number}")
        assert (np.signbit(ours) == np.signbit(theirs))[theirs == 0].all(), f"result {number}"


@pytest.mark.parametrize("dtype", FLOATS)
def test_float_arithmetic(each_path, dtype):
    def results(xp, x, y):
        unsimplified = [x * 0, x + 0, 0 - x, x - x, x / 3, x * y + x, (x + y) - y]
        return [x + y, x - y, x * y, x / y, -x, xp.sqrt(x), *unsimplified, *(test(x, y) for test in COMPARISONS)]

    assert_same_bits(results, edges(dtype)[:, None], edges(dtype))


@pytest.mark.parametrize("dtype", ["int8", "int32", "int64", "uint16", "uint64"])
def test_integer_arithmetic(each_path, dtype):
    def results(xp, x, y):
        return [x + y, x - y, x * y, x // y, x % y, x << y, x >> y, -x, abs(x), x < y, xp.maximum(x, y)]

    assert_same_bits(results, edges(dtype)[:, None], edges(dtype))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_division_beside_every_size_of_multiple(dtype, target):
    rng, info = np.random.default_rng(0), np.iinfo(dtype)

    def of_every_size(count):
        whole = rng.integers(info.min, info.max, count, dtype, endpoint=True)
        return np.concatenate([edges(dtype), whole >> rng.integers(0, info.bits, count).astype(dtype)])

    y, near = of_every_size(300)[:, None], np.sort(of_every_size(400))
    with np.errstate(all="ignore"):
        x = np.hstack([near // y * y + np.array(step).astype(dtype) for step in (-1, 0, 1)])
    with ow.context(fuse="always", target=target):
        assert_same_bits(lambda xp, x, y: [x // y, x % y, y // x, x // 7], x, y)


@pytest.mark.parametrize("dtype", FLOATS)
def test_remainders_of_floats_are_exact(each_path, dtype):
    rng = np.random.default_rng(0)
    y = np.concatenate([edges(dtype), rng.standard_normal(100) * 10.0 ** rng.integers(-9, 9, 100)]).astype(dtype)
    with np.errstate(all="ignore"):
        multiples = y * np.sort(np.floor(2.0 ** rng.uniform(0, 60, 70))).astype(dtype)[:, None]
        x = np.vstack([multiples, np.nextafter(multiples, 0), np.broadcast_to(edges(dtype)[:, None], (25, len(y)))])
    assert_same_bits(lambda xp, x, y: [x % y], x, y)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype", ["bool", "int8", "float32", "float64"])
def test_elements_that_lie_apart(dtype, target):
    def results(xp, x, places, small):
        flat = xp.reshape(x, (-1,))
        return [flat[places], flat[small], x[:, 3, 5], xp.reshape(xp.permute_dims(x, (2, 1, 0)), (-1,))]

    rng = np.random.default_rng(0)
    x = rng.integers(-2, 99, (70, 19, 37)).astype(dtype)
    with ow.context(fuse="always", target=target):
        assert_same_bits(results, x, rng.integers(-x.size, x.size, 1003), rng.integers(0, 256, 1003, np.uint8))


@pytest.mark.parametrize("order", [(2, 0, 1), (1, 2, 0), (2, 1, 0)])
def test_a_permuted_sum_down_long_columns(each_path, order):
    x = np.random.default_rng(0).integers(0, 9, (3000, 5, 21))
    assert_same_bits(lambda xp, x: [xp.sum(xp.permute_dims(x, order), axis=order.index(0))], x)


@pytest.mark.parametrize("source", ["bool", "int8", "int64", "uint32", "uint64", *FLOATS])
def test_casts_in_range(source):
    def in_range(target):
        limits = np.iinfo(target) if source in FLOATS and target in INTEGERS else None
        return np.where([not limits or limits.min <= x <= limits.max for x in values.tolist()], values, values[0])

    def results(xp, *arrays):
        return [xp.astype(x, getattr(xp, target)) for x, target in zip(arrays, targets)]

    values, targets = edges(source), ["bool", *INTEGERS, *FLOATS]
    with ow.context(fuse="always"):
        assert_same_bits(results, *map(in_range, targets))


@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("place", [0, 40_000, -1])
def test_reductions_keep_a_special_value_wherever_it_is(each_path, special, place):
    x = np.ones(100_003, np.float32)
    x[place] = special
    assert_same_bits(lambda xp, x: [xp.sum(x), xp.prod(x), xp.max(x), xp.min(x), xp.argmax(x), xp.argmin(x)], x)


@pytest.mark.parametrize(
    ("shape", "axis"), [((3_000_001,), 0), ((9, 300_000), 1), ((300_000, 9), 0), ((100_000, 9, 3), (0, 2))]
)
def test_the_error_of_a_sum_does_not_grow_with_its_length(each_path, shape, axis):
    x = np.full(shape, 0.1, np.float32)
    sums = np.asarray(ow.sum(ow.asarray(x), axis=axis))
    np.testing.assert_allclose(sums, x.sum(axis, np.float64), rtol=math.log2(x.size) * 2**-24)


@pytest.mark.parametrize("target", TARGETS)
def test_deterministic_sums_depend_on_neither_threads_nor_earlier_sizes(target):
    def sums(x, threads):
        with ow.context(deterministic=True, threads=threads, target=target):
            return [np.asarray(ow.sum(ow.asarray(x), axis=axis)).tobytes() for axis in (None, 0, 1)]

    x = np.random.default_rng(0).standard_normal((700, 900), np.float32)
    first = sums(x, 1)
    sums(x[:650, :333].copy(), 2)
    assert sums(x, 2) == sums(x, 7) == first


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize("dtype", ["int8", "float32", "float64"])
def test_outputs_that_are_written_past_the_caches(dtype, symbolic):
    count = (16 << 20) // np.dtype(dtype).itemsize
    array = np.resize(np.arange(113, dtype=dtype), count + 37)
    with ow.context(deterministic=symbolic):
        x = ow.asarray(array)
        flat, rows = x + 1, ow.reshape(x[:count], (-1, 256)) - x[:256]
        np.testing.assert_array_equal(flat, array + 1)
        np.testing.assert_array_equal(rows, array[:count].reshape(-1, 256) - array[:256])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("exponent", [0, 4, 5, 6, 7, 8, 12, -2, -3, -4, -6, -12, 1.5, -1.5])
def test_a_fixed_power_is_as_accurate_as_pow(each_path, dtype, exponent):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    results = rng.uniform(info.minexp - info.nmant - 3, info.maxexp + 3, 400)
    x = np.concatenate([rng.uniform(0, 9, 200), 2 ** (results / (exponent or 2))]).astype(dtype)
    x[::2] *= 1 if exponent % 1 else -1
    with np.errstate(all="ignore"):
        exact = np.array([float(Decimal(number) ** Decimal(exponent)) for number in x.tolist()]).astype(dtype)
    np.testing.assert_array_max_ulp(np.asarray(ow.asarray(x) ** exponent), exact, 1)
    special = np.array([0, -0.0, 1, -1, np.inf, -np.inf, np.nan, info.max, -info.max, info.smallest_subnormal], dtype)
    assert_same_bits(lambda xp, x: [x**exponent], special)


@pytest.mark.parametrize("dtype", FLOATS)
def test_conversions_of_long_integers(each_path, dtype):
    # In runs, so that whole vectors take the short way, the long way, and both.
    near = [sign * (1 << bits) + step for bits in (0, 24, 51, 52, 53, 62) for sign in (1, -1) for step in (-1, 0, 1)]
    x = np.concatenate([np.repeat(near, 16), near, np.random.default_rng(0).integers(-(2**51), 2**51, 99)])
    assert_same_bits(lambda xp, x: [xp.astype(x, dtype), xp.astype(xp.astype(x, "uint64"), dtype)], x)
    assert_same_bits(lambda xp, x: [xp.astype(x, "int64")], np.concatenate([x, x * 0.75, x * 0.3]).astype(dtype))


@pytest.mark.parametrize("dtype", ["int8", "int16", "float32", "float64"])
def test_tests_of_indexes(each_path, dtype):
    def program(xp, x):
        at, rows = xp.arange(x.shape[1]), xp.arange(x.shape[0])[:, None]
        bounds = (-(2**63), -129, 0, 5, 130, 299, 2**63 - 1)
        tests = [at < rows, at[::-1] == rows, at[::-1] <= at, at != rows, *(at >= n for n in bounds)]
        return [xp.where(test, x, -x) for test in tests + [at < n for n in bounds]]

    assert_same_bits(program, np.ones((200, 300), dtype))


@pytest.mark.parametrize("dtype", ["int8", "uint32", "int64"])
def test_fixed_powers_of_integers_wrap(each_path, dtype):
    assert_same_bits(lambda xp, x: [x**n for n in (0, 4, 5, 7, 12)], edges(dtype))

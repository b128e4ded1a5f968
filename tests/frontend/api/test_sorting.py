"""Sorting, selection and distinct elements, against NumPy."""

import numpy as np
import pytest
from frontend.checks import assert_same, counted, special_values

import opweave as ow


def drawn(dtype, shape):
    """With many ties, both zeros and NaNs of both signs."""
    values = special_values("float32" if dtype == "bfloat16" else dtype)
    values = np.concatenate([values, -values[-1:]]) if "float" in dtype else values
    return np.random.default_rng(0).choice(values, shape).astype(getattr(ow, dtype).numpy)


def stable_order(array, axis, descending):
    array = array.astype(np.float32) if array.dtype.name == "bfloat16" else array
    if not descending:
        return np.argsort(array, axis, stable=True)
    return array.shape[axis] - 1 - np.flip(np.argsort(np.flip(array, axis), axis, stable=True), axis)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint32", "int32", "int64", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize("descending", [False, True])
def test_sorts_and_selections_are_stable_and_put_nan_on_top(dtype, descending):
    array = drawn(dtype, (5, 70))
    for axis, k in ((0, 2), (1, 20)):
        expected = stable_order(array, axis, descending)
        assert_same(ow.argsort(ow.asarray(array), axis=axis, descending=descending), expected)
        assert_same(ow.ops.opweave.argtopk(ow.asarray(array), k, axis, descending), expected.take(range(k), axis))


def test_values_are_gathered_between_fused_work():
    array = np.random.default_rng(0).normal(size=(300, 500))
    function = ow.jit(lambda x: (ow.sort(x.T * 2, axis=0) + 1, x.topk(3).values))
    for sign in (1, -1):
        with counted() as growth:
            ordered, top = function(ow.asarray(sign * array))
            assert_same(ordered, np.sort(sign * array.T * 2, axis=0) + 1)
            assert_same(top, np.sort(sign * array)[:, :-4:-1])
        assert growth["external_calls"] == 2


@pytest.mark.parametrize("shape", [(0,), (0, 3), (3, 0), (1,)])
def test_empty_tensors_sort(shape):
    array = np.zeros(shape, np.float32)
    values, indices = ow.asarray(array).sort()
    assert_same(values, array)
    assert_same(indices, np.argsort(array))
    assert ow.topk(ow.asarray(array), 0).values.shape == (*shape[:-1], 0)


@pytest.mark.parametrize("array", [drawn("float32", (6, 9)), drawn("float32", 0), np.array(3, np.float32)])
def test_distinct_elements(array):
    expected, x = np.unique_all(array), ow.asarray(array)
    for function in (ow.unique_all, ow.unique_counts, ow.unique_inverse):
        for name, actual in function(x)._asdict().items():
            assert_same(actual, getattr(expected, name), name)
    assert_same(ow.unique_values(x), expected.values)


@pytest.mark.parametrize("axis", [None, 0, 1, (0, 2)])
def test_median_is_numpys(axis):
    array = np.random.default_rng(0).normal(size=(3, 4, 5)).astype(np.float32)
    array[0, 0, 0] = 0 if axis is None else np.nan
    assert_same(ow.median(ow.asarray(array), axis=axis, keepdims=True), np.median(array, axis, keepdims=True))


def test_median_does_not_overflow():
    assert float(ow.median(ow.asarray([3e38, 3e38]))) == np.float32(3e38)
    assert float(ow.asarray([127, 126], dtype=ow.int8).median()) == 126.5


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize("descending", [False, True])
def test_sorted_zeros_keep_their_order(dtype, descending):
    array = np.random.default_rng(0).choice([0.0, -0.0, 1.0, -2.0, np.nan], (40, 300))
    for axis in (0, 1):
        keys = np.where(np.isnan(array), 9, array) * (-1 if descending else 1)
        expected = np.take_along_axis(array, np.argsort(keys, axis, stable=True), axis)
        got = np.asarray(ow.sort(ow.asarray(array).astype(dtype), axis, descending).astype("float64"))
        np.testing.assert_array_equal(got, expected)
        np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(expected[expected == 0]))

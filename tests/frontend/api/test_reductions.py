import itertools

import numpy as np
import pytest
from frontend.checks import DTYPES, FLOATS, assert_same, special_values

import opweave as ow

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_reduction_on_special_values(each_path, dtype):
    # Rows of two, whose sums and products do not depend on the order.
    a = np.stack([grid.ravel() for grid in np.meshgrid(*[special_values(dtype)] * 2)], axis=1)
    x = ow.asarray(a)
    exact = {name: getattr(ow, name)(x, axis=1) for name in ("sum", "prod", "max", "min", "argmax", "argmin")}
    exact |= {"any": ow.any(x, axis=1), "all": ow.all(x, axis=1)}
    rounded = {name: getattr(ow, name)(x, axis=1) for name in ("mean", "var", "std")}
    ow.evaluate(exact, rounded)
    for name, result in exact.items():
        np.testing.assert_array_equal(np.asarray(result), getattr(np, name)(a, axis=1), err_msg=name, strict=True)
    for name, result in rounded.items():
        expected = getattr(np, name)(a.astype(dtype if dtype in FLOATS else "float32"), axis=1)
        np.testing.assert_allclose(np.asarray(result), expected, rtol=1e-6, err_msg=name, strict=True)


@pytest.mark.parametrize("axis", [None, 0, -1, (0, 2), ()])
def test_axes_and_keepdims(each_path, axis):
    a = np.random.default_rng(0).integers(-99, 99, (3, 4, 5))
    x = ow.asarray(a)
    assert_same(ow.sum(x, axis=axis), a.sum(axis))
    assert_same(x.max(dim=axis, keepdim=True), a.max(axis, keepdims=True))


def test_flat_argmax_counts_in_the_order_of_the_view(each_path):
    a = np.array([[1, 9, 2], [9, 3, 4]])
    assert_same(ow.argmax(ow.asarray(a).T, keepdims=True), np.argmax(a.T, keepdims=True))


def test_nothing_reduces_to_the_identity(each_path):
    x = ow.zeros((0, 2))
    assert [f(x, axis=0).tolist() for f in (ow.sum, ow.prod, ow.any, ow.all)] == [[0, 0], [1, 1], [0, 0], [1, 1]]
    assert np.isnan(float(ow.mean(x)))


@pytest.mark.parametrize("length", [1, 2, 4, 5, 40])
def test_negative_zeros_add_up_to_positive_zero(each_path, length):
    x = ow.asarray(np.full((length, length), -0.0, np.float32))
    results = [f(x, axis=axis) for f in (ow.sum, ow.mean) for axis in (0, 1, None)] + [x @ ow.ones((length, length))]
    assert not any(np.signbit(np.asarray(result)).any() for result in results)


@pytest.mark.parametrize("function", [np.sum, np.prod, np.mean, np.max, np.min, np.any, np.all, np.var, np.std])
def test_numpys_reductions_take_a_tensor(function):
    a = np.array([[1.0, 2.0], [3.0, 6.0]])
    assert_same(function(ow.asarray(a), axis=0), function(a, axis=0))


def test_in_looks_at_every_element():
    x = ow.arange(4).reshape(2, 2)
    assert (3 in x, 4 in x, None in x) == (True, False, False)


def test_variance_is_uncorrected_except_in_aten():
    x = ow.asarray([1.0, 3.0])
    assert [float(v) for v in (ow.var(x), ow.var(x, correction=1), ow.ops.aten.var.correction(x))] == [1, 2, 2]


@pytest.mark.parametrize("fuse", ["always", "never"])
@pytest.mark.parametrize(
    ("shape", "axis"), [((4_000_000,), 0), ((1_000_000, 3), 0), ((200_000, 32), 0), ((3, 10**6), 1)]
)
def test_sums_are_about_as_accurate_as_pairwise(fuse, shape, axis):
    a = np.full(shape, 0.1, "float32")
    with ow.context(fuse=fuse):
        np.testing.assert_allclose(ow.sum(ow.asarray(a), axis=axis), a.sum(axis, "float64"), rtol=2e-6)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "bool"])
@pytest.mark.parametrize("symbolic", [False, True])
def test_the_first_extreme_of_long_rows_in_memory(dtype, symbolic):
    a = np.random.default_rng(0).integers(0, 50, (5, 2, 9001)).astype(dtype)
    # In a last block that is cut short, where the next row starts with something more extreme.
    a[0, 1, -1], a[1, 0, 0], a[2, 1, [700, 5000]] = 60, 70, -3
    if a.dtype.kind == "f":
        a[3, 1, [8999, 9000]] = a[4, 0, 1] = np.nan
    views = [lambda x: x, lambda x: x[:, 1], lambda x: x[:3], lambda x: x[0, 1, 3:], lambda x: x[::-1, :, ::2]]
    with ow.context(fuse="always", deterministic=symbolic):
        x = ow.asarray(a)
        for view, axis in itertools.product(views, (None, -1)):
            assert_same(ow.argmax(view(x), axis=axis), np.argmax(view(a), axis=axis))
            assert_same(ow.argmin(view(x), axis=axis), np.argmin(view(a), axis=axis))
        assert_same(ow.argmax(x[:, 0].T, axis=0), np.argmax(a[:, 0].T, axis=0))


def test_a_repeated_reduction_tells_its_options_apart():
    a = np.arange(24.0).reshape(2, 3, 4)
    x = ow.asarray(a)
    for axis, keepdims in 2 * list(itertools.product((None, 0, 1, (1,), (0, 2)), (False, True))):
        assert_same(ow.sum(x, axis, keepdims=keepdims), np.sum(a, axis, keepdims=keepdims))
        assert_same(ow.max(x.mT, axis, keepdims=keepdims), np.max(a.mT, axis, keepdims=keepdims))
    for axis in (1.0, (1.0,)):
        with pytest.raises(TypeError):
            ow.sum(x, axis)


@pytest.mark.parametrize("name", ["argmax", "argmin"])
def test_the_extremes_of_long_rows(each_path, name):
    x = np.random.default_rng(0).integers(-9, 9, (6, 70_001)).astype(np.float32)
    x[1], x[1, 5::2] = 0.0, -0.0
    x[2, [69_000, 500]] = np.nan, -np.nan
    x[3, [7, 70_000]] = np.inf, -np.inf
    x[4], x[5] = -abs(x[4]) - 1, abs(x[5]) * 1e-42
    for axis in (1, None):
        np.testing.assert_array_equal(getattr(ow, name)(ow.asarray(x), axis=axis), getattr(np, name)(x, axis=axis))

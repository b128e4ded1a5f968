"""NumPy's functions, called on tensors."""

import collections

import numpy as np
import pytest
from frontend.checks import assert_same

import opweave as ow

ARRAY = np.arange(8, dtype="float64").reshape(2, 4)

RECORDED = [
    lambda x: np.sqrt(np.abs(np.subtract(x, ARRAY[0]))),
    lambda x: np.add(x, [0.1, 0.2, 0.3, 0.4]),
    lambda x: np.matmul(ARRAY.T, x),
    lambda x: np.add.reduce(x) + np.maximum.reduce(x, axis=None) + np.add.accumulate(x),
    lambda x: np.logical_or.reduce(x > 5, 1, keepdims=True),
    lambda x: np.sum(x, 1, None, None, True) + np.mean(x, axis=0) + np.argmax(x) + np.amin(x, 0),
    lambda x: np.sum(x > 2, dtype=float),
    lambda x: np.any(x.astype("uint8"), axis=0),
    lambda x: np.var(x, axis=0, ddof=1) + np.std(x, 0),
    lambda x: np.where(x > 2, np.clip(x, 4, 6), np.clip(x, max=1)),
    lambda x: np.concatenate([x, ARRAY, [[0.1] * 4]]),
    lambda x: np.stack((x, np.flip(x), np.roll(x, 1), np.tril(x, 1), np.round(x / 3)), axis=-1),
    lambda x: np.transpose(np.reshape(x, (2, 1, 4)), (2, 0, 1)),
    lambda x: np.squeeze(np.moveaxis(np.expand_dims(x, 0), 0, 2)),
    lambda x: np.einsum("ij,kj->ik", np.diff(np.pad(x, 1, mode="edge")), np.pad(x, (1, 0))),
    lambda x: np.cumsum(x) + np.ravel(np.cumprod(x, axis=1)),
    lambda x: np.zeros_like(x, dtype=int) + np.full_like(x, 2, "int8"),
    lambda x: np.split(x, 2, axis=1)[1] * np.shape(x)[0] * np.ndim(x) * np.size(x),
    lambda x: np.multiply(x, 2, out=np.empty_like(x)),
    lambda x: np.sum(x, 0, None, np.ones_like(x[0])),
]


@pytest.mark.parametrize("function", RECORDED)
def test_what_we_have_is_recorded(function):
    # Reading a value inside jit raises, so this also shows that nothing is evaluated.
    result = ow.jit(function)(ow.asarray(ARRAY))
    assert isinstance(result, ow.Tensor)
    assert_same(result, function(ARRAY))


@pytest.mark.parametrize(
    "function",
    [
        np.cbrt,
        np.ptp,
        np.linalg.cond,
        lambda x: np.add(x, 1, dtype="float32"),
        lambda x: np.add.outer(x, x),
        lambda x: np.add(x, np.ma.masked_less(ARRAY, 2)).mask,
        lambda x: np.sum(x, where=x > 2, initial=1),
        lambda x: np.sum(x, 0, out=np.empty(4)),
        lambda x: np.var(x, dtype="float32"),
        lambda x: np.where(x > 2)[1],
        lambda x: np.round(x / 3, 1),
        lambda x: np.reshape(x, 8, order="F"),
        lambda x: np.zeros_like(x, shape=3),
        lambda x: np.block([[x, x]]),
        lambda x: np.vstack(collections.deque([x, x])),
    ],
)
def test_numpy_computes_what_we_lack(function):
    result = function(ow.asarray(ARRAY))
    assert isinstance(result, np.ndarray | np.generic)
    assert_same(result, function(ARRAY))


@pytest.mark.parametrize(
    "write",
    [
        lambda x: np.negative(x, out=x),
        lambda x: np.add(ARRAY[0], 1, out=x),
        lambda x: np.add(x, 1, out=x, where=x > 2),
        lambda x: np.cbrt(x, x),
        lambda x: np.divmod(ARRAY[1], 3, out=(x[0], x[1])),
        lambda x: np.add.at(x, (0, [1, 1]), 1),
        lambda x: np.nancumsum(ARRAY, 1, None, x),
        lambda x: np.dot(np.ones((2, 2)), ARRAY, out=x),
        lambda x: np.concatenate([x[1:] + 1, ARRAY[:1]], out=x),
        lambda x: np.copyto(x[1], x[0]),
        lambda x: np.put(x, [1, 6], -1),
        lambda x: np.putmask(x, x > 2, -1),
        lambda x: np.place(x, x > 2, [-1, -2]),
        lambda x: np.put_along_axis(x, np.array([[1], [2]]), -1, 1),
        lambda x: np.fill_diagonal(x.T, -1),
    ],
)
def test_numpy_writes_to_a_tensor(write):
    x, expected = ow.asarray(ARRAY), ARRAY.copy()
    earlier = np.asarray(x)
    assert (write(x) is x) == (write(expected) is expected)
    assert_same(x, expected)
    assert_same(earlier, ARRAY)


@pytest.mark.parametrize("write", [lambda x: np.nan_to_num(x, copy=False), lambda x: np.copyto(dst=x, src=1)])
def test_any_other_write_raises(write):
    with pytest.raises((ValueError, TypeError), match=r"read-only|positional"):
        write(ow.asarray([np.nan]))


def test_a_wrong_call_raises_numpys_error():
    with pytest.raises(np.exceptions.AxisError):
        np.sum(ow.ones(2), axis=1)
    with pytest.raises(TypeError, match="Cannot cast"):
        np.sqrt(ow.ones(2), out=ow.arange(2))


def test_another_librarys_array_has_its_turn():
    class Foreign:
        def __array_function__(self, function, types, args, kwargs):
            return "foreign"

    assert np.concatenate([ow.ones(2), Foreign()]) == "foreign"


def test_numpys_assertions_see_values_and_dtypes():
    x = ow.asarray(ARRAY)
    assert np.allclose(x, ARRAY) is True and np.allclose(x, x + 1) is False
    for check in (np.testing.assert_array_equal, np.testing.assert_allclose, np.testing.assert_equal):
        check(x, ARRAY, strict=True)
        for wrong in (ARRAY + 1, ARRAY.astype("float32")):
            with pytest.raises(AssertionError):
                check(x, wrong, strict=True)

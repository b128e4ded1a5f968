"""What code written for NumPy or PyTorch expects beyond the Array API."""

import copy
import dataclasses
import math
import operator
import pickle

import numpy as np
import pytest
from frontend.checks import assert_same, counted

import opweave as ow

OPERATORS = "add sub mul floordiv mod pow and_ or_ xor lshift rshift eq ne lt le gt ge"
ARRAY = np.arange(24, dtype="float32").reshape(2, 3, 4)


@pytest.mark.parametrize(
    "function",
    [
        lambda xp, x: x.flatten(),
        lambda xp, x: x.T.ravel(),
        lambda xp, x: x[0, 0, ::2].ravel(),
        lambda xp, x: x.transpose(),
        lambda xp, x: x.transpose(1, 2, 0),
        lambda xp, x: x[0].transpose((0, 1)),
        lambda xp, x: x[0].transpose(1, 0),
        lambda xp, x: np.transpose(x),
        lambda xp, x: divmod(x, -5)[0] + divmod(50, x + 1)[1],
        lambda xp, x: xp.full((2, 2), x.max()),
        lambda xp, x: xp.full_like(x.T, x.mean(), dtype=xp.int8),
        lambda xp, x: xp.arange(x.argmax()),
        lambda xp, x: xp.linspace(x.min(), x.max(), 3, dtype=x.dtype),
        lambda xp, x: xp.stack([xp.flip(x, 0), xp.roll(x, 1, 2), xp.concat([x[:, 1:], x[:, :1]], 1)], 1),
        lambda xp, x: np.zeros(x.nbytes, x.dtype),
        lambda xp, x: np.add.reduce(x, where=x > 3),
        lambda xp, x: np.float64(2) * x.astype("float64") + (np.float32(3) < x),
    ],
)
def test_numpy_spellings(function):
    assert_same(function(ow, ow.asarray(ARRAY)), function(np, ARRAY))


def test_pytorch_spellings():
    x = ow.asarray(ARRAY)
    assert_same(x.sum(0, True), ARRAY.sum(0, keepdims=True))
    assert_same(x.transpose(0, -1), ARRAY.swapaxes(0, -1))
    assert_same(x.flip(1).numpy(), ARRAY[:, ::-1])
    assert (x.flatten(1).shape, x[:0].flatten(1).shape, x.sum().flatten().shape) == ((2, 12), (0, 12), (1,))
    x.view(-1).zero_()
    assert (x.numel(), float(x.max())) == (24, 0)


@pytest.mark.parametrize("call", [lambda x: x.std(0, True), lambda x: x.sum(0, ow.float64)])
def test_a_place_that_means_something_else_elsewhere_is_not_keepdims(call):
    with pytest.raises(TypeError, match="by name"):
        call(ow.ones(2))


def test_one_element_acts_as_a_number():
    x, large = ow.asarray(-2.5), 2**60 + 1
    assert (round(x), round(x / 2, 1), math.floor(x), math.ceil(x), math.trunc(x)) == (-2, -1.2, -3, -2, -2)
    assert math.ceil(ow.asarray(large)) == math.floor(ow.asarray(large)) == large
    assert f"{ow.asarray(0.1)}" == "0.1"


def test_a_tensor_as_a_fill_value_is_not_read():
    assert ow.jit(lambda x: ow.full(2, x.sum()))(ow.ones(3)).tolist() == [3, 3]


@pytest.mark.parametrize("update", [operator.iadd, operator.isub, operator.imul, operator.itruediv])
def test_an_array_is_updated_in_place_by_a_tensor(update):
    array = np.ones(3)
    assert update(array, ow.full(3, 2.0)) is array
    assert_same(array, update(np.ones(3), 2))


@pytest.mark.parametrize("name", OPERATORS.split())
def test_an_array_on_the_left_is_recorded(name):
    function, a, b = getattr(operator, name), np.array([5, 2, 1]), np.array([3, 2, 4])
    for left in (a, a[0]):
        result = function(left, ow.asarray(b))
        assert isinstance(result, ow.Tensor)
        assert_same(result, function(left, b))


def test_evaluate_looks_into_dataclasses():
    state = dataclasses.make_dataclass("State", ["x", "data"])(ow.ones(2) + 1, np.ones(2))
    ow.evaluate(state)
    with counted() as grown:
        assert state.x.tolist() == [2, 2]
    assert grown["kernels_launched"] == 0


@pytest.mark.parametrize(
    "use", [copy.copy, copy.deepcopy, lambda t: pickle.loads(pickle.dumps(t)), lambda t: (t * 1j).imag]
)
def test_a_copied_float_is_not_stale_in_jit(use):
    f = ow.jit(lambda x, t: x * use(t))
    assert [float(f(ow.ones(()), t)) for t in (2.0, 3.0)] == [2, 3]


def test_jit_tells_equal_keys_of_different_types_apart():
    f = ow.jit(lambda x, table: x * next(iter(table)))
    assert [f(ow.arange(2), {key: None}).dtype for key in (1, 1.0)] == [ow.int64, ow.float32]

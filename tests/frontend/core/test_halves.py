"""float16 and bfloat16, against NumPy and ml_dtypes."""

import operator
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from frontend.checks import INTEGERS, assert_same, special_values

import opweave as ow
from opweave.plugins import checking

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(params=[np.float16, ml_dtypes.bfloat16], ids=["float16", "bfloat16"])
def half(request):
    return np.dtype(request.param)


def every(half):
    return np.arange(2**16, dtype="uint16").view(half)


def sample(half, *shape):
    return np.random.default_rng(0).integers(-200, 200, shape).astype(half)


def check(tensor, expected):
    """Compares as float32, because NumPy's assertions do not know bfloat16's NaN."""
    actual = np.asarray(tensor)
    assert actual.dtype == expected.dtype
    assert_same(actual.astype("float32"), expected.astype("float32"))


def test_every_value_converts(each_path, half):
    a = every(half)
    x = ow.asarray(a)
    for dtype in ("float32", "float64", "bool"):
        assert_same(x.astype(dtype), a.astype(dtype))
    for dtype in (np.float16, ml_dtypes.bfloat16):
        check(x.astype(dtype), a.astype("float32").astype(dtype))
    small = a[abs(a.astype("float32")) < 2**31]
    assert_same(ow.asarray(small).astype("int32"), small.astype("int32"))


@pytest.mark.parametrize("wide", ["float32", "float64"])
def test_every_tie_and_its_neighbours_round_once(each_path, half, wide):
    values = every(half).astype("float64")
    gaps = np.diff(values)
    ties = np.concatenate([values[:-1] + gaps / 2, values[1:] + gaps / 2]).astype(wide)
    near = [np.nextafter(ties, ties.dtype.type(end)) for end in (-np.inf, np.inf)]
    a = np.concatenate([values.astype(wide), ties, *near, special_values(wide)])
    check(ow.asarray(a).astype(half), a.astype(half))


@pytest.mark.parametrize("dtype", ["bool", *INTEGERS])
def test_integers_round_once(each_path, half, dtype):
    ties = [
        sign * ((tie << shift) + off)
        for sign in (1, -1)
        for tie in (257, 259)
        for shift in range(55)
        for off in (-1, 0, 1)
    ]
    a = np.concatenate([special_values(dtype), np.array(ties).astype(dtype)])
    check(ow.asarray(a).astype(half), a.astype(half))


def test_arithmetic_has_numpys_bits(each_path, half):
    a, b = every(half), np.random.default_rng(0).permutation(every(half))
    x, y = ow.asarray(a), ow.asarray(b)
    for function in (operator.add, operator.sub, operator.mul, operator.truediv, operator.lt, operator.eq):
        check(function(x, y), function(a, b))
    check(ow.sqrt(x), np.sqrt(a))
    check((x * y + x) / y, (a * b + a) / b)


def test_a_number_is_rounded_first(each_path, half):
    a = every(half)
    x, tenth = ow.asarray(a), half.type(0.1)
    check(x * 0.1, a * tenth)
    check(x * tenth, a * tenth)
    check(x == 0.1, a == tenth)
    check(x + 2049, a + half.type(2049))
    past_a_tie = 1 + float(ml_dtypes.finfo(half).eps) / 2 + 2**-40
    for result in (ow.full(1, past_a_tie, dtype=half), ow.asarray([past_a_tie], dtype=half)):
        assert result.item() == 1 + ow.finfo(half).eps


def test_one_operator_works_in_float32(each_path, half):
    x = ow.asarray(sample(half, 8, 64))
    for function in (
        lambda x: ow.ops.aten.gelu(x / 64),
        lambda x: ow.sum(x, axis=1),
        lambda x: ow.mean(x, axis=1),
        lambda x: ow.std(x, axis=0),
        lambda x: ow.max(x, axis=0),
        lambda x: x.cumsum(1),
        lambda x: x @ x.T,
    ):
        check(function(x), np.asarray(function(x.astype("float32"))).astype(half))
    assert_same(ow.argmax(x, axis=1), np.argmax(np.asarray(x), axis=1))
    assert float(ow.sum(ow.ones(8192, dtype=half))) == 8192
    assert float(ow.sum(ow.full(3, 1 + 2**-11), dtype=half)) == 3


def test_moving_keeps_every_bit(each_path, half):
    a = every(half).reshape(256, 256)
    x, order = ow.asarray(a), np.arange(256) * 7 % 256
    written, expected = ow.asarray(a), a.copy()
    written[order], expected[order] = x, a
    written[:, 3], expected[:, 3] = 1.5, 1.5
    for result, wanted in (
        (x.T.clone(), a.T),
        (x[order], a[order]),
        (ow.concat([x, x[::-1]], axis=1), np.concatenate([a, a[::-1]], axis=1)),
        (ow.where(ow.asarray(order < 99), x, x.T), np.where(order < 99, a, a.T)),
        (written, expected),
    ):
        assert_same(np.asarray(result).view("uint16"), wanted.view("uint16"))


def test_a_scatter_rounds_each_addition(in_order, half):
    values, index, expected = sample(half, 900) * half.type(1.37), np.arange(900) % 7, np.zeros(7, half)
    x = ow.zeros(7, dtype=half)
    x.index_put_((ow.asarray(index),), ow.asarray(values), accumulate=True)
    np.add.at(expected, index, values)
    check(x, expected)


def test_under_checking(half):
    def softmax(x):
        e = ow.exp(x / 64 - 0.1)
        return ow.where(x > 0, e / ow.sum(e, axis=1, keepdims=True), e)

    x = ow.asarray(sample(half, 4, 32))
    with ow.context(fuse="always"):
        with checking():
            checked = np.asarray(softmax(x))
        check(softmax(x), checked)


def test_an_export_keeps_half_constants(half, tmp_path):
    a = sample(half, 3, 5)
    weights = ow.asarray(a)
    ow.export(lambda x: x * weights + 0.1, ow.asarray(a)).save(tmp_path / "f.ow")
    assert f"{ow.asarray(a).dtype.ir_name}[3,5]" in (tmp_path / "f.ow").read_text()
    check(ow.load(tmp_path / "f.ow")(weights), a * a + half.type(0.1))


def test_promotion():
    assert ow.result_type(ow.float16, ow.bfloat16) is ow.float32
    assert ow.result_type(ow.bfloat16, ow.int64, 1.5) is ow.bfloat16
    assert ow.result_type(ow.float16, ow.float64) is ow.float64
    assert ow.can_cast(ow.bfloat16, ow.float32)
    assert not ow.can_cast(ow.float16, ow.bfloat16)
    assert ow.isdtype(ow.bfloat16, "real floating")


def test_limits_and_printing(half):
    assert ow.finfo(ow.float16)[:3] == (16, 2**-10, 65504)
    assert ow.finfo(ow.bfloat16)[:3] == (16, 2**-7, 255 * 2.0**120)
    x = ow.asarray([1.5, 2.5], dtype=half.name)
    assert repr(x) == f"Tensor([1.5, 2.5], dtype={half})"
    assert x.tolist() == [1.5, 2.5]


def test_ml_dtypes_is_imported_only_for_bfloat16():
    script = """
import sys, opweave as ow
(ow.ones(2, dtype="float16") + 1).tolist()
assert "ml_dtypes" not in sys.modules
assert (ow.ones(2, dtype="bfloat16") + 1).tolist() == [2, 2]
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_nextafter_steps_in_the_halfs_own_spacing(half, each_path):
    every = np.arange(1 << 16, dtype=np.uint16).view(half)
    for target in np.array([-np.inf, 1.5, np.inf], half):
        towards = np.full_like(every, target)
        result = np.asarray(ow.nextafter(ow.asarray(every), ow.asarray(towards)))
        np.testing.assert_array_equal(result.astype(np.float32), np.nextafter(every, towards).astype(np.float32))


def test_einsum_and_vecdot_round_once():
    # 257 is no bfloat16, and 257 - 256 is.
    x, signs = (ow.asarray(it, dtype=ow.bfloat16) for it in ([[256, 256], [1, 0]], [1, -1]))
    assert float(ow.einsum("jk,k->", x, signs)) == 1
    a, b = (ow.asarray(it, dtype=ow.bfloat16) for it in ([17, 16], [17, -18]))
    assert float(ow.vecdot(a, b)) == 1

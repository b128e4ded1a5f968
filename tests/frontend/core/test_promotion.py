import itertools

import numpy as np
import pytest
from frontend.checks import DTYPES, INTEGERS, assert_same

import opweave as ow

aten = ow.ops.aten


@pytest.mark.parametrize("shape", [(), (2,)])
def test_within_a_kind_the_standards_table_holds_at_any_rank(shape):
    for a, b in [*itertools.product(INTEGERS, repeat=2), ("float32", "float64")]:
        x, y = ow.ones(2, dtype=a), ow.ones(shape, dtype=b)
        if a in INTEGERS and np.result_type(a, b).kind == "f":
            with pytest.raises(TypeError, match="uint64"):
                x + y
        else:
            assert {(x + y).dtype, (y * x).dtype, ow.result_type(x, y)} == {getattr(ow, np.result_type(a, b).name)}


def test_across_kinds_the_higher_kind_keeps_its_size():
    integers = ow.ones(2, dtype=ow.int64)
    assert (integers + ow.ones(2)).dtype is ow.float32
    assert (integers * 0.5).dtype is (integers / integers).dtype is ow.float32
    assert (ow.ones(2, dtype=ow.int8) + 1).dtype is ow.int8
    assert (ow.ones(2, dtype=ow.bool) + 1).dtype is ow.int64


def test_a_rank_0_tensor_yields_only_in_aten():
    x, y = ow.ones(2), ow.ones((), dtype=ow.float64)
    assert (ow.add(x, y).dtype, aten.add.Tensor(x, y).dtype) == (ow.float64, ow.float32)


def test_aten_promotes_as_torch_does():
    torch = pytest.importorskip("torch")
    names = [name for name in DTYPES if name not in ("uint16", "uint32", "uint64")]
    operands = [np.ones(shape, name) for name in names for shape in ((), (2,))]
    for a, b, op in itertools.product(operands, [*operands, True, 2, 2.5], ("add", "mul", "div", "lt")):
        ours, theirs = ([f(x) if isinstance(x, np.ndarray) else x for x in (a, b)] for f in (ow.asarray, torch.tensor))
        assert f"torch.{getattr(aten, op).Tensor(*ours).dtype}" == str(getattr(torch, op)(*theirs).dtype)


def test_the_default_float_is_a_setting():
    with ow.context(default_dtype=ow.float64):
        made = ow.ones(1), ow.asarray([0.1]), ow.arange(2) / 2, ow.linspace(0, 1, 2), ow.full(1, 0.1)
    assert {x.dtype for x in made} == {ow.float64}
    assert ow.asarray([0.1]).dtype is ow.float32


def test_an_integer_out_of_range_compares_but_does_not_add():
    x = ow.asarray([-128, 127], dtype=ow.int8)
    assert ((x < 5).tolist(), (x < 300).tolist(), (x == 2**70).tolist()) == ([1, 0], [1, 1], [0, 0])
    assert (x + 1).tolist() == [-127, -128]
    with pytest.raises(OverflowError, match=r"add.*300.*int8"):
        x + 300


def test_python_floats_beside_float64_keep_their_digits():
    x = ow.zeros(2, dtype=ow.float64)
    assert_same(x + 0.1, [0.1, 0.1])
    assert_same(ow.asarray([x[0], 0.1]), [0, 0.1])
    assert_same(ow.asarray([[0.2, 0.1], x]), [[0.2, 0.1], [0, 0]])

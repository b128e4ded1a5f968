"""`out=`, and ATen's out and in-place overloads."""

import numpy as np
import pytest
from frontend.checks import assert_same

import opweave as ow
from opweave.opset import forms
from opweave.opset.registry import OPERATORS
from opweave.opset.schema import parse_schema

ARRAY = np.arange(9, dtype="float32").reshape(3, 3)
aten = ow.ops.aten


@pytest.mark.parametrize("op", [op for op in OPERATORS.values() if op.function], ids=str)
def test_every_declared_function_takes_out(op):
    with ow.context(device="reference"):
        x = ow.asarray([[1, 2], [3, 1]])
        tensors = [it.name for it in op.schema.arguments if it.type.base == "Tensor"]
        operands = [x > 1 if name == "condition" else x for name in tensors]
        function = getattr(ow, op.function[0])
        expected = function(*operands).astype(ow.float64)
        out = ow.full_like(expected, -7)
        assert function(*operands, out=out) is out
        assert_same(out, expected)


@pytest.mark.parametrize(
    "write",
    [
        lambda xp, x: xp.add(x[:-1], x[1:], out=x[1:]),
        lambda xp, x: xp.negative(x, out=x.T),
        lambda xp, x: xp.matmul(x, x, out=x),
        lambda xp, x: xp.sum(x, axis=0, out=x[1]),
        lambda xp, x: xp.less(x[0], 1, out=x[::-1, 2]),
        lambda xp, x: xp.clip(x, 2, 5, out=x),
    ],
)
def test_out_may_be_a_view_that_overlaps_the_inputs(write, each_path):
    x, expected = ow.asarray(ARRAY), ARRAY.copy()
    earlier = x * 1
    write(ow, x)
    write(np, expected)
    assert_same(x, expected)
    assert_same(earlier, ARRAY)


def test_out_is_replayed_by_jit_and_reaches_shared_memory():
    double, array = ow.jit(lambda x, z: ow.add(x, x, out=z)), np.zeros(2, "float32")
    z = ow.asarray(array, copy=False)
    for value in (1.0, 2.0):
        double(ow.full(2, value), z)
        assert array.tolist() == [2 * value] * 2


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: ow.exp(x, out=ow.ones((2, 3))), ValueError, "shape"),
        (lambda x: ow.sum(x, out=x), ValueError, "shape"),
        (lambda x: ow.add(x, 1, out=ow.arange(3)), TypeError, "cannot be stored"),
        (lambda x: ow.add(x, 1, out=np.ones(3)), TypeError, "must be a tensor"),
        (lambda x: ow.exp(x, out=ow.broadcast_to(x[0], 3)), ValueError, "overlap"),
        (lambda x: ow.maximum(x, 5, x), TypeError, "positional"),
        (lambda x: x.exp_(out=x), TypeError, "takes no out"),
        (lambda x: aten.add.out(x, x), TypeError, "must be a tensor"),
        (lambda x: aten.add_.Tensor(np.ones(3), x), TypeError, "only a tensor"),
    ],
)
def test_an_unfit_out_raises_and_writes_nothing(call, error, message):
    x = ow.ones(3)
    with pytest.raises(error, match=message):
        call(x)
    assert x.tolist() == [1, 1, 1]


def test_aten_overloads():
    x, z = ow.asarray(ARRAY), ow.zeros((3, 3))
    assert aten.add.out(x, x, alpha=2, out=z) is z
    assert aten.sub_.Tensor(z, x) is z
    aten.cumsum_.default(z, 0)
    aten.neg(aten.neg(x[0]), out=z[0])
    aten.sum.IntList_out(x, [1], out=z[1])
    assert_same(z, np.stack([ARRAY[0], ARRAY.sum(1), 2 * ARRAY.sum(0)]))


def test_the_derived_schemas_are_those_of_aten():
    torch = pytest.importorskip("torch")

    def signatures(name):
        packet = getattr(torch.ops.aten, name, None)
        schemas = [str(getattr(packet, overload)._schema) for overload in packet.overloads()] if packet else []
        return [parse_schema(text) for text in schemas if "Tensor(a!)" in text]

    def parameters(schema):
        return [(it.name, it.type.base, it.type.is_list, it.keyword_only) for it in schema.arguments]

    for op in OPERATORS.values():
        if op.schema.namespace != "aten" or any(it.type.alias for it in op.schema.returns):
            continue
        own = parameters(op.schema)
        for derived, name, wanted in (
            (forms.out_schema(op), op.schema.name, [*own, ("out", "Tensor", False, True)]),
            (forms.in_place_schema(op), f"{op.schema.name}_", own),
        ):
            theirs = [
                it.overload for it in signatures(name) if parameters(it) == wanted and it.overload != "hacked_twin"
            ]
            assert ([derived.overload] if derived else []) == theirs, f"{op}: state `out` or `in_place` in its entry"

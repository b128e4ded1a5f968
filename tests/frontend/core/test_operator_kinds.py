"""Composite and external operators, wrapped tensors, and the meta device."""

import numpy as np
import pytest
from frontend.checks import assert_same, counted

import opweave as ow
from opweave.frontend.core.dispatcher import call, redispatch
from opweave.frontend.core.keys import Key, only
from opweave.frontend.core.tensor import Wrapped, is_wrapped, linked
from opweave.ir.text import parse_module, print_module
from opweave.opset.entries import operator_from
from opweave.opset.registry import OPERATORS
from opweave.opset.types.tensors import Inferred, tensor_type
from opweave.tools.observing import on_first_run

A = np.arange(12, dtype=np.float32).reshape(3, 4)


def define(schema, **fields):
    OPERATORS.register(operator_from({"schema": schema, **fields}))


def ends_shape(op, defaults, x, shift):
    row = tensor_type(x.dtype, x.shape[1:], x.device)
    return Inferred(row, others=(row,))


def ends(x, shift):
    if shift < 0:
        raise ValueError("a negative shift")
    return x[0] + shift, x[-1] + shift


define(
    "kinds::moments(Tensor self, float scale) -> (Tensor, Tensor, Tensor)",
    composite=lambda x, scale: ((y := x * scale).sum(0), (y * y).sum(0), y.T * 1),
)
define("kinds::ends(Tensor self, float shift) -> (Tensor, Tensor)", shape=ends_shape, external=ends)


def dumped(function):
    modules = []
    with on_first_run(lambda run: modules.append(print_module(run.module()))):
        ow.evaluate(function())
    return modules


def test_a_composite_shows_with_its_parts_and_parses_back(each_path):
    results = []
    [text] = dumped(lambda: results.extend(call("kinds.moments", ow.asarray(A), 2.0)[:2]) or results)
    head, parts = text.split("kinds.moments")
    assert "aten.mul" not in head and "(results = [0, 1])" in parts and parts.count("aten.sum") == 2
    assert print_module(parse_module(text)) == text
    assert_same(results[1], (4 * A * A).sum(0))


def test_a_composite_is_exported_by_name(tmp_path):
    ow.export(lambda x, scale: call("kinds.moments", x, scale)[::-1], A, 2.0).save(path := tmp_path / "f.ow")
    assert "kinds.moments" in path.read_text() and "aten.sum" not in path.read_text()
    for actual, expected in zip(ow.load(path)(A, 3.0), (3 * A.T, (9 * A * A).sum(0), 3 * A.sum(0))):
        assert_same(actual, expected)


@pytest.mark.parametrize("wrap", [lambda f: f, ow.jit])
def test_an_external_kernel_runs_once_between_compiled_work(each_path, wrap):
    @wrap
    def spread(x, shift):
        first, last = call("kinds.ends", (x * 2).T, shift)
        return last * first

    for shift in (1.0, 2.0):
        with counted() as growth:
            assert_same(spread(ow.asarray(A), shift), (2 * A[:, 0] + shift) * (2 * A[:, -1] + shift))
        assert growth["external_calls"] == 1


def test_a_failing_external_kernel_loses_nothing():
    @ow.jit
    def step(x, shift):
        x += 1
        return call("kinds.ends", x, shift)

    x = ow.asarray(np.zeros((300, 300), np.float32))
    with pytest.raises(ValueError, match="a negative shift"):
        step(x, -1.0)
    assert float(x.sum()) == 0


def test_a_key_that_is_switched_on_sees_reads_and_writes():
    seen = []
    key = Key("spy", 1, lambda op, arguments: seen.append(op.name) or redispatch(key, op, arguments))
    x, rows, expected = ow.asarray(A), ow.asarray([2, 0]), A.copy()
    with only((key,)):
        x[rows] = x[:, [1]][:2] + 1
        x += 1
    expected[[2, 0]] = A[:2, [1]] + 1
    assert_same(x, expected + 1)
    assert seen[0] == "aten.index.Tensor" and seen[-3:] == ["aten.index_put_", "aten.add.Tensor", "aten.copy_"]


@pytest.mark.parametrize("index", [np.s_[0, :, [1, 0]], np.s_[:, [0], [1]], np.s_[[1], :, [0]], np.s_[:, 0, [1]]])
def test_indexing_places_axes_alike_under_a_key(index):
    key, array = Key("spy", 1, lambda op, arguments: redispatch(key, op, arguments)), A.reshape(2, 3, 2)
    with only((key,)):
        result = ow.asarray(array)[index]
    assert_same(result, array[index])


def test_a_wrapped_tensor_carries_its_key_through_jit():
    def wrapped(x):
        return linked(Wrapped(key, x._type, (x,)))

    def fallback(op, arguments):
        return wrapped(redispatch(key, op, [x._link.parts[0] if is_wrapped(x) else x for x in arguments]))

    key, function = Key("boxed", 1, fallback), ow.jit(lambda x: x[1:] * 2)
    for array in (A, A + 1):
        assert_same(function(wrapped(ow.asarray(array)))._link.parts[0], array[1:] * 2)
    with pytest.raises(TypeError, match="a boxed tensor cannot be read"):
        np.asarray(wrapped(ow.asarray(A)))


def test_meta_tensors_have_shapes_and_take_no_memory():
    with counted() as growth:
        x = ow.ones((1 << 20, 1 << 20), device="meta")
        for _ in range(1000):
            x = ow.exp(x) + 1
        y = call("kinds.ends", x[ow.asarray([1, 2], device="meta")], 1.0)[0]
        ow.evaluate(x, y)
    assert (y.shape, y.device, growth["kernels_launched"]) == ((1 << 20,), "meta", 0)
    assert growth["bytes_in_use"] < 1 << 20 and "meta" in repr(y)
    with pytest.raises(ValueError, match="no values"):
        np.asarray(y)

"""Operators and kernels from outside the package."""

import re
import subprocess
import sys

import numpy as np
import pytest
from frontend.checks import assert_same, counted, stored

import opweave as ow
from opweave.ir.text import parse_module, print_module
from opweave.tools.observing import on_first_run

A = np.linspace(-2, 2, 12, dtype=np.float32).reshape(3, 4)
aten = ow.ops.aten


@pytest.fixture
def lib():
    with ow.Library("mine") as library:
        yield library


def softsign(x):
    return x / (1 + abs(x))


def define_softsign(lib, rule=softsign):
    return lib.define("softsign(Tensor self) -> Tensor", tags=["pointwise"], promotion="float", decomposition=rule)


def test_an_operator_fuses_and_dumps_like_ours(lib):
    op, array, texts = define_softsign(lib), np.resize(A, (600, 500)), []
    assert op is ow.ops.mine.softsign.default
    x = stored(array)
    with counted() as growth, on_first_run(lambda run: texts.append(print_module(run.module()))):
        assert_same(op(x * 2) + 1, softsign(array * 2) + 1)
    assert growth["kernels_launched"] == 1
    assert "mine.softsign" in texts[0] and print_module(parse_module(texts[0])) == texts[0]


def test_it_has_out_and_in_place_forms(lib):
    define_softsign(lib)
    x, out = ow.asarray(A), ow.zeros(A.shape)
    assert ow.ops.mine.softsign(x, out=out) is out and ow.ops.mine.softsign_(x) is x
    assert_same(ow.stack([x, out]), np.stack([softsign(A)] * 2))


def test_an_external_kernel_with_a_shape_rule(lib, each_path):
    ends = lib.define(
        "ends(Tensor self) -> (Tensor, Tensor)",
        shape=lambda x: [(x.shape[1:], x.dtype)] * 2,
        external=lambda x: (x[0], x[-1]),
    )
    assert_same(ow.stack(ends(ow.asarray(A) * 2)), 2 * A[[0, -1]])
    assert ends(ow.ones((5, 7), device="meta"))[1].shape == (7,)


def test_a_file_is_loaded_whole_or_not_at_all(lib, tmp_path):
    good = "- schema: flipped(Tensor self) -> Tensor\n  composite: opweave.flip\n"
    (path := tmp_path / "ops.yaml").write_text(f"{good}- schema: bad(Tensor self) -> Tensor\n  composite: no.such\n")
    with pytest.raises(ValueError, match=r"ops\.yaml:3: .*no composite rule no\.such"):
        lib.load(path)
    path.write_text(good)
    lib.load(path)
    assert_same(ow.ops.mine.flipped(ow.asarray(A)), A[::-1, ::-1])


@pytest.mark.parametrize(
    "text", ["", "a: 1", "- 3", "- [", "- {schema: 3}", "- {schema: 'f() -> ()', samples: 1, a: 2}"]
)
def test_a_bad_file_is_named(lib, tmp_path, text):
    (path := tmp_path / "ops.yaml").write_text(text)
    with pytest.raises(ValueError, match=r"ops\.yaml"):
        lib.load(path)


def test_a_duplicate_names_both_places(lib):
    op, key = lib.define("f(Tensor self) -> Tensor"), ow.dispatch.Key("spy")
    lib.impl(op, "cpu", abs)
    lib.fallback(key, abs)
    for again in (
        lambda other: other.define("f(Tensor self) -> Tensor"),
        lambda other: other.impl("f", "cpu", abs),
        lambda other: other.fallback(key, abs),
    ):
        with pytest.raises(ValueError, match="twice") as raised:
            again(ow.Library("mine"))
        assert len(set(re.findall(r"test_library\.py:\d+", str(raised.value)))) == 2


@pytest.mark.parametrize(
    ("fields", "message"),
    [({}, "no decomposition, and no kernel for the device 'cpu'"), ({"external": abs}, "no shape rule")],
)
def test_a_missing_rule_fails_by_name_when_it_is_needed(lib, fields, message):
    op = lib.define("f(Tensor self) -> Tensor", **fields)
    with pytest.raises(NotImplementedError, match=f"mine.f has {message}"):
        op(ow.asarray(A))


def test_a_kernel_serves_its_device_alone(lib):
    op = lib.define("f(Tensor self) -> Tensor", composite=lambda x: x + 1)
    lib.impl("mine::f", "reference", lambda x: x + 2)
    assert_same(op(ow.asarray(A)), A + 1)
    assert_same(op(ow.asarray(A, device="reference")), A + 2)


def test_a_new_kernel_is_used_by_calls_that_were_remembered():
    x, calls = stored(A), [ow.negative, lambda x: -x, aten.neg, aten.neg.default, ow.jit(lambda x: -x)]
    for call in calls * 2:
        assert_same(call(x), -A)
    with ow.Library("aten") as library:
        library.impl(aten.neg.default, "cpu", lambda x: x * 3)
        for call in calls:
            assert_same(call(x), A * 3)
    for call in calls:
        assert_same(call(x), -A)


def test_a_closed_library_leaves_its_names_free_and_its_work_intact():
    results = []
    for factor in (2, 3):
        with ow.Library("mine") as library, ow.context(fuse="always"):
            define_softsign(library, lambda x, factor=factor: x * factor)
            results.append(ow.ops.mine.softsign(ow.asarray(A)))
        assert not hasattr(getattr(ow.ops, "mine", None), "softsign")
    assert_same(results[0], A * 2)
    assert_same(results[1], A * 3)


PROGRAM = """
import sys, opweave as ow
factor = float(sys.argv[1])
scale = ow.Library("mine").define("scale(Tensor x) -> Tensor", tags=["pointwise"], decomposition=lambda x: x * factor)
print(float(scale(ow.ones(1 << 18)).max()), ow.stats()["graphs_compiled"])
"""


def test_the_disk_cache_follows_what_a_decomposition_builds():
    outputs = [subprocess.check_output([sys.executable, "-c", PROGRAM, it], text=True).split() for it in "232"]
    assert outputs == [["2.0", "1"], ["3.0", "1"], ["2.0", "0"]]


def test_what_a_library_may_not_do(lib):
    with pytest.raises(ValueError, match="namespace aten is taken"):
        ow.Library("aten").define("f(Tensor self) -> Tensor")
    with pytest.raises(ValueError, match="not in the namespace mine"):
        lib.define("other::f(Tensor self) -> Tensor")
    with pytest.raises(ValueError, match="adds no method"):
        lib.define("f(Tensor self) -> Tensor", method="f")
    with pytest.raises(ValueError, match=r"did you mean aten\.neg"):
        lib.impl("aten::negg", "cpu", abs)
    with pytest.raises(ValueError, match="cpuu"):
        lib.impl("aten::neg", "cpuu", abs)
    with pytest.raises(ValueError, match=r"derived from aten\.neg"):
        lib.impl(aten.neg.out, "cpu", abs)

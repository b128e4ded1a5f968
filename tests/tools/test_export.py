"""Functions saved as `.ow` files and loaded again."""

import collections
import math
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from export_cases import CASES, assert_matches_numpy, exported

import opweave as ow
from opweave.cli import main

# Written by the first release. It is never regenerated: every later release must read it as it is.
VERSION_1 = Path(__file__).parents[1] / "release/f79465e/stored/version1.ow"
X = np.arange(8, dtype=np.float32).reshape(2, 4)


@pytest.fixture
def reloaded(tmp_path):
    def save_and_load(function, *args, **kwargs):
        ow.export(function, *args, **kwargs).save(tmp_path / "f.ow")
        return ow.load(tmp_path / "f.ow")

    return save_and_load


def bits(x):
    return np.asarray(x).tobytes()


def assert_is_the_sample(function):
    counts = ow.asarray([5, 6, 7], dtype=ow.int32)
    result = function(X, counts, 0.75)
    assert list(result) == ["y", "more", "flat"]
    assert result["y"].tolist() == [[0.25, -1, 0.375], [1.25, -3, 0.875]]
    assert type(result["more"]) is tuple
    sums, rest = result["more"]
    assert sums.tolist() == [-0.375, -0.875]
    assert type(rest) is list and rest[0].tolist() == [0, 0] and rest[1] is None
    assert result["flat"].tolist() == [-math.inf] * 3 + [3, 4, 5, 6, 7]
    assert counts.tolist() == [5, 7, 8]


def test_a_file_of_version_1_gives_its_known_values(each_path):
    assert_is_the_sample(ow.load(VERSION_1))


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\n"), ("utf-8", "\r\n"), ("utf-16", "\r\n")])
def test_other_encodings_load_like_a_clean_file(tmp_path, encoding, newline):
    path = tmp_path / "模型 é.ow"
    path.write_bytes(VERSION_1.read_text().replace("\n", newline).encode(encoding))
    assert_is_the_sample(ow.load(str(path)))


@pytest.mark.parametrize("case", CASES)
def test_a_loaded_function_gives_numpys_values(tmp_path, case):
    exported(case).save(tmp_path / "f.ow")
    arguments = [x if type(x) is float else ow.asarray(x, device="reference") for x in CASES[case][1]]
    results = ow.load(tmp_path / "f.ow")(*arguments)
    assert_matches_numpy(case, [np.asarray(x) for x in (*arguments, *results) if type(x) is not float])


def test_numbers_and_constants_keep_their_bits(reloaded):
    numbers = [math.nan, -math.nan, math.inf, -math.inf, -0.0, 0.1, 5e-324, 1.7976931348623157e308]
    payloads = np.array([0x7FC12345, 0xFFC00001, 0x80000000], np.uint32).view(np.float32)
    pending = ow.asarray(np.arange(10_000)) * 3

    def function():
        return [ow.full((), it, dtype=ow.float64) for it in numbers], ow.asarray(payloads), pending[::-1]

    filled, made, captured = reloaded(function)()
    assert list(map(bits, filled)) == list(map(bits, numbers))
    assert bits(made) == bits(payloads)
    assert bits(captured) == bits(np.arange(10_000)[::-1] * 3)


def test_floats_stay_inputs_and_other_values_do_not(reloaded):
    function = reloaded(lambda x, axis, *, scale: ow.sum(x, axis=axis) * (1 / (1 - scale)), X, 1, scale=0.5)
    assert function(X, 0.75).tolist() == [24, 88]
    assert function(scale=0, x=X).tolist() == [6, 22]


def test_dict_keys_stay_text(reloaded):
    keys = ['é "\\ ] // 中', 3, "none"]
    assert list(reloaded(lambda x: dict.fromkeys(keys, x), X)(X)) == keys


def test_results_share_no_writes(reloaded):
    constant, x = ow.zeros(2), ow.asarray(X)
    function = reloaded(lambda x: (x, x, x[0], constant), X)
    first, second, row, made = function(x)
    for result in (first, row, made):
        result[...] = -1
    assert bits(x) == bits(second) == bits(X)
    assert function(x)[3].tolist() == [0, 0]


def test_arguments_may_be_views(reloaded):
    def function(x):
        x[0] = ow.reshape(x, (8,))[4:]

    whole = ow.asarray(X.T.copy())
    assert reloaded(function, X)(whole.T) is None
    assert whole.T.tolist() == [[4, 5, 6, 7]] * 2


def test_a_write_reaches_shared_memory(reloaded):
    array = X.copy()
    reloaded(lambda x: x[1].mul_(2), X)(ow.asarray(array, copy=False))
    assert array.tolist() == [[0, 1, 2, 3], [8, 10, 12, 14]]


def test_the_default_float_is_that_of_the_export(reloaded):
    with ow.context(default_dtype=ow.float64):
        function = reloaded(lambda x: x / 3, np.arange(3))
    assert bits(function(np.arange(3))) == bits(np.arange(3) / 3)


def test_it_fuses_with_its_caller_and_is_cached(reloaded):
    function, x = reloaded(lambda x, scale: x * scale + 1, X, 2.0), ow.asarray(X)
    with ow.context(fuse="always"):
        ow.evaluate(function(x - 1, 2.0) * 2)
        before = ow.stats()
        ow.evaluate(result := function(x - 1, 3.0) * 2)
    assert bits(result) == bits(((X - 1) * 3 + 1) * 2)
    assert ow.stats()["kernels_launched"] == before["kernels_launched"] + 1
    assert ow.stats()["graphs_compiled"] == before["graphs_compiled"]


def test_a_loaded_function_can_be_jitted_and_exported_again(reloaded):
    assert_is_the_sample(ow.jit(ow.load(VERSION_1)))
    assert_is_the_sample(reloaded(ow.load(VERSION_1), X, ow.zeros(3, dtype=ow.int32), 0.5))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"rate": ...}, TypeError, r"sample\(x: f32\[2,4\], counts: i32\[3\], rate: float\): missing .* 'rate'"),
        ({"extra": 1}, TypeError, "unexpected keyword argument 'extra'"),
        ({"x": X.astype(np.float64)}, TypeError, "'x' must have the dtype float32, not float64"),
        ({"x": X.T}, ValueError, r"'x' must have the shape \(2, 4\), not \(4, 2\)"),
        ({"x": 1.0}, TypeError, "'x' must be a tensor or an array, not float"),
        ({"rate": X}, TypeError, "'rate' must be a float, not ndarray"),
        ({"counts": np.zeros(3, np.int32)}, TypeError, "'counts' is written, so it must be a tensor"),
    ],
)
def test_wrong_arguments_are_named(change, error, message):
    arguments = {"x": X, "counts": ow.zeros(3, dtype=ow.int32), "rate": 0.5} | change
    with pytest.raises(error, match=message):
        ow.load(VERSION_1)(**{name: value for name, value in arguments.items() if value is not ...})


def test_a_written_argument_cannot_alias_another(reloaded):
    x = ow.asarray(X)
    with pytest.raises(ValueError, match="'a' is written, so it cannot share its storage with 'b'"):
        reloaded(lambda a, b: a.add_(b), X, X)(x, x[::-1])


Pair = collections.namedtuple("Pair", "a b")
CAPTURED = ow.zeros(4)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, s: x * float(x.sum()), "needs the host: it reads a tensor's value"),
        (lambda x, s: x if s - 1 > 0 else -x, r"needs the host: it reads the value of the float argument 's', in gt"),
        (lambda x, s: x * math.sqrt(s), "the float argument 's'"),
        (lambda x, s: x * (s // 2), "the float argument 's', in floordiv"),
        (lambda x, s: CAPTURED.add_(x[0]), r"a write to a captured f32\[4\] tensor"),
        (lambda x, s: Pair(x, x), "a result of type Pair"),
        (lambda x, s: (x, s), "a result of type float"),
        (lambda x, s: {(1, 2): x}, r"the dict key \(1, 2\)"),
        (lambda x, s: None, "nothing to export"),
        (lambda x, s: x + struct.unpack("d", struct.pack("Q", 0x7FF8000000000001))[0], "a NaN with a payload"),
    ],
)
def test_what_cannot_be_represented_is_refused_by_name(tmp_path, function, message):
    with pytest.raises(ValueError, match=message):
        ow.export(function, X, 2.0).save(tmp_path / "f.ow")
    assert not list(tmp_path.iterdir())


def test_an_argument_that_nests_tensors_is_refused():
    with pytest.raises(ValueError, match="the argument 'weights', a dict of tensors"):
        ow.export(lambda weights: weights["w"], {"w": X})


def test_the_command_writes_a_file_that_loads(tmp_path):
    with pytest.raises(SystemExit, match="0"):
        main(["export", "x * y + 1", "--args", "f32[2,4], 0.5", "--name", "affine", "-o", str(tmp_path / "f.ow")])
    function = ow.load(tmp_path / "f.ow")
    assert repr(function) == "affine(x: f32[2,4], y: float)"
    assert bits(function(X, 2)) == bits(X * 2 + 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["x + 1", "-o", "f.txt"], "must end in .ow"),
        (["x + 1", "-o", "f.ow", "--target", "neon"], "a target is for an object file"),
        (["x + 1", "-o", "f.ow", "--name", "a b"], "not a C identifier"),
        (["x + 1", "-o", "missing/f.o"], "there is no directory"),
        (["script.py", "-o", "f.ow"], "only a function can be exported"),
        (
            ["x * float(x[0, 0])", "-o", "f.o"],
            "<expression>:1: ValueError: cannot export a function that needs the host",
        ),
    ],
)
def test_the_command_reports_a_mistake(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match="1"):
        main(["export", *arguments])
    assert message in capsys.readouterr().err


def test_importing_opweave_leaves_export_unloaded():
    code = "import sys, opweave as ow; ow.load, ow.export; print({'xdsl', 'opweave.tools.export'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_loaded_function_can_be_differentiated_and_mapped(reloaded):
    loaded = reloaded(lambda x: ow.sort(x * x, descending=True), X)
    gradient = ow.grad(lambda x: loaded(x)[:, 0].sum())(ow.asarray(X))
    np.testing.assert_array_equal(gradient, 2 * X * [0, 0, 0, 1])
    np.testing.assert_array_equal(ow.vmap(loaded)(ow.asarray(np.stack([X, -X]))), [X[:, ::-1] ** 2] * 2)

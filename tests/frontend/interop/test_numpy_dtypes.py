"""Our dtypes compare and hash as NumPy's do."""

import copy
import itertools
import pickle
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

import opweave as ow
from opweave.opset.types.dtypes import BY_NAME

NUMPYS = {name: np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name) for name in BY_NAME}


def assert_equality(a, b, expected):
    assert (a == b, b == a, a != b, b != a) == (expected, expected, not expected, not expected), (a, b)


def test_a_dtype_equals_each_of_its_spellings_and_no_others():
    for (name, ours), (other, numpys) in itertools.product(BY_NAME.items(), NUMPYS.items()):
        for spelling in (BY_NAME[other], numpys, numpys.type, other):
            assert_equality(ours, spelling, name == other)
    assert ow.float32 == "f4" and ow.int64 == np.longlong and ow.ones(1).dtype in (np.float32, np.float64)


def test_pythons_classes_mean_what_they_do_as_an_argument():
    for kind, ours in itertools.product((bool, int, float, complex), BY_NAME.values()):
        assert_equality(ours, kind, ours is ow.zeros(1, dtype=kind).dtype)


@pytest.mark.parametrize(
    "other",
    [None, 8, 1.0, "", "cpu", "f8,,", "(2,", [], {}, object, ow.Tensor, np.ndarray, np.dtype("V2"), ("f8", ())],
    ids=repr,
)
def test_anything_else_is_unequal_and_no_error(other):
    for ours in BY_NAME.values():
        assert_equality(ours, other, False)


def test_the_other_byte_order_and_a_tensor_are_unequal():
    assert_equality(ow.float32, np.dtype("f4").newbyteorder(), False)
    assert_equality(ow.float32, ow.ones(2), False)


@pytest.mark.parametrize("name", BY_NAME)
def test_either_dtype_finds_the_other_as_a_key(name):
    assert {dtype: it for it, dtype in NUMPYS.items()}[BY_NAME[name]] == name
    assert {dtype: it for it, dtype in BY_NAME.items()}[NUMPYS[name]] == name


@pytest.mark.parametrize("name", BY_NAME)
def test_the_attributes_are_numpys(name):
    ours, numpys = BY_NAME[name], NUMPYS[name]
    assert (ours.name, ours.itemsize, ours.char, ours.type) == (name, numpys.itemsize, numpys.char, numpys.type)
    assert ours.kind == ours.letter == ("f" if name == "bfloat16" else numpys.kind)
    assert pickle.loads(pickle.dumps(ours)) is copy.deepcopy(ours) is ours


def test_bfloat16_is_hashed_and_compared_without_ml_dtypes():
    program = """
import sys, numpy as np, opweave as ow
table = {ow.bfloat16: 1}
assert ow.bfloat16 == "bfloat16" and (ow.bfloat16.kind, ow.bfloat16.char) == ("f", "E")
assert not any(ow.bfloat16 == it for it in (ow.float16, np.float16, np.dtype("V2"), "f2", float, None))
assert np.dtype("f2") not in table and ow.float16 != "bfloat16"
assert "ml_dtypes" not in sys.modules
import ml_dtypes
assert table[np.dtype(ml_dtypes.bfloat16)]
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_hashing_runs_no_python():
    events, before = [], sys.getprofile()
    sys.setprofile(lambda frame, event, argument: events.append(event))
    try:
        hash((ow.float32, ow.bfloat16))
    finally:
        sys.setprofile(before)
    assert "call" not in events


def test_caches_keep_equal_spellings_apart():
    spellings = [np.dtype("f8"), ow.float64, np.float64, "float64", float]
    seen = []

    @ow.jit
    def convert(x, dtype):
        seen.append(dtype)
        return x.astype(dtype)

    for dtype in spellings * 2:
        assert convert(ow.ones(3), dtype).dtype is ow.float64
        assert ow.zeros((7, 13, 3), dtype=dtype).dtype is ow.ones(3).sum(dtype=dtype).dtype is ow.float64
        with ow.context(default_dtype=dtype):
            assert ow.asarray(1.0).dtype is ow.float64
    assert list(map(id, seen)) == list(map(id, spellings))

"""Saving and loading tensors. The samples were written by NumPy and by the safetensors package."""

import io
import json
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from frontend.checks import DTYPES, assert_same

import opweave as ow

SAMPLES = Path(__file__).with_name("samples")
ARRAYS = {dtype: np.arange(6).reshape(2, 3).astype(dtype) for dtype in (*DTYPES, "float16", "complex64")}
ARRAYS |= {"scalar": np.array(2.5), "empty é": np.zeros((0, 3), np.int8)}


def test_the_samples_load():
    assert_same(ow.load(SAMPLES / "columns.npy") + 0, np.arange(6, dtype=np.int32).reshape(2, 3))
    layer = {name: (x.dtype, x.tolist()) for name, x in ow.load(SAMPLES / "layer.safetensors").items()}
    assert layer == {
        "weight": (ow.bfloat16, [[1.5, -2], [0.25, 3]]),
        "mask": (ow.bool, [True, False, True]),
        "step": (ow.int64, 7),
    }
    assert ow.load(SAMPLES / "layer.safetensors", device="meta")["weight"].shape == (2, 2)


def test_numpy_reads_what_is_saved(tmp_path):
    for array in ARRAYS.values():
        ow.save(path := tmp_path / "x.npy", ow.asarray(array).T)
        assert_same(np.load(path), array.T)
        assert_same(ow.load(path.rename(tmp_path / "no suffix")), array.T)


def test_safetensors_reads_what_is_saved(tmp_path):
    theirs = pytest.importorskip("safetensors.numpy")
    arrays = ARRAYS | {"bfloat16": np.ones(3, ow.bfloat16)}
    ow.save(path := tmp_path / "x.safetensors", {name: ow.asarray(x).T for name, x in arrays.items()}, metadata={})
    assert list(ow.load(path)) == list(arrays)
    for loaded in (theirs.load_file(path), ow.load(path)):
        for name, array in arrays.items():
            assert_same(loaded[name], array.T, name)


def test_loading_makes_no_second_copy(tmp_path):
    np.save(path := tmp_path / "x.npy", array := np.arange(1 << 20))
    ow.load(SAMPLES / "columns.npy")
    tracemalloc.start()
    x, (_, peak) = ow.load(path), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.2 * array.nbytes
    path.write_bytes(b"")
    x += 1
    assert_same(x, array + 1)


@pytest.mark.parametrize("name", ["columns.npy", "layer.safetensors"])
def test_a_file_that_is_cut_anywhere_is_refused_by_name(tmp_path, name):
    whole = (SAMPLES / name).read_bytes()
    for length in range(len(whole)):
        (path := tmp_path / name).write_bytes(whole[:length])
        with pytest.raises(ValueError, match=name):
            ow.load(path)


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def safetensors(header, data=bytes(4)):
    text = (header if isinstance(header, str) else json.dumps(header)).encode()
    return len(text).to_bytes(8, "little") + text + data


ENTRY = {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}
MALFORMED = {
    "pickled objects": npy(np.array([{}])),
    "a pickle": pickle.dumps(np.zeros(3)),
    "cannot have its dtype": npy(np.array(["a"])),
    "header is malformed": npy(np.zeros(3)).replace(b"}", b"("),
    "negative size": npy(np.zeros(10)).replace(b"(10,)", b"(-1,)"),
    "cut short": safetensors({"a": {"dtype": "U8", "shape": [1 << 50], "data_offsets": [0, 1 << 50]}}),
    "occurs twice": safetensors('{"a": 1, "a": 2}'),
    "starts at byte 0": safetensors({"a": ENTRY, "b": ENTRY}),
    "which is wrong": safetensors({"a": ENTRY | {"shape": [2]}}),
    "whole numbers": safetensors({"a": ENTRY | {"shape": [-1, -1]}}),
    "F8_E4M3": safetensors({"a": ENTRY | {"dtype": "F8_E4M3"}}),
    "after the last": safetensors({"a": ENTRY}, bytes(5)),
}


@pytest.mark.parametrize("message", MALFORMED)
def test_a_malformed_file_is_refused_with_the_cause(tmp_path, message):
    (path := tmp_path / "file").write_bytes(MALFORMED[message])
    with pytest.raises(ValueError, match=message):
        ow.load(path)


def test_a_failed_save_leaves_the_old_file(tmp_path):
    ow.save(path := tmp_path / "x.safetensors", {"a": ow.ones(3)})
    with pytest.raises(ValueError, match="no values"):
        ow.save(path, {"a": ow.zeros(3), "b": ow.ones(3, device="meta")})
    with pytest.raises(TypeError, match="no bfloat16"):
        ow.save(tmp_path / "x.npy", ow.ones(3, dtype=ow.bfloat16))
    with pytest.raises(ValueError, match="must end in"):
        ow.save(tmp_path / "x.pt", ow.ones(3))
    assert list(tmp_path.iterdir()) == [path] and ow.load(path)["a"].tolist() == [1, 1, 1]

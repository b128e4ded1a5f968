"""Saving and loading tensors. The samples were written by NumPy and by the safetensors package."""

import io
import json
import pickle
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
from frontend.checks import DTYPES, assert_same
from safetensors.numpy import load_file, save_file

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
    arrays = ARRAYS | {"bfloat16": np.ones(3, ow.bfloat16)}
    ow.save(path := tmp_path / "x.safetensors", {name: ow.asarray(x).T for name, x in arrays.items()}, metadata={})
    assert list(ow.load(path)) == list(arrays)
    for loaded in (load_file(path), ow.load(path)):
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


def npz(**arrays):
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


def safetensors(header, data=bytes(4)):
    text = (header if isinstance(header, str) else json.dumps(header)).encode()
    return len(text).to_bytes(8, "little") + text + data


ENTRY = {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}
MALFORMED = {
    "pickled objects": npy(np.array([{}])),
    "a pickle": pickle.dumps(np.zeros(3)),
    "cannot have its dtype": npy(np.array(["a"])),
    "damaged": npy(np.zeros(3)).replace(b"}", b"("),
    "negative size": npy(np.zeros(10)).replace(b"(10,)", b"(-1,)").replace(b"<f8", b"|V0"),
    "cut short": npy(np.zeros(3)).replace(b"(3,), }" + b" " * 15, b"(1000000000000000,), }"),
    "incomplete": safetensors({"a": {"dtype": "U8", "shape": [1 << 50], "data_offsets": [0, 1 << 50]}}),
    "invalid offset": safetensors({"a": ENTRY, "b": ENTRY}),
    "invalid shape": safetensors({"a": ENTRY | {"shape": [2]}}),
    "invalid JSON": safetensors({"a": ENTRY | {"shape": [-1, -1]}}),
    "'names': a tensor cannot": npz(names=np.array(["a"])),
    "'objects': Object arrays": npz(objects=np.array([{}])),
    "F8_E4M3": safetensors({"a": ENTRY | {"dtype": "F8_E4M3", "shape": [4]}}),
    "not fully covered": safetensors({"a": ENTRY}, bytes(5)),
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


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
def test_npz_goes_both_ways(tmp_path, write):
    arrays = ARRAYS | {"a/swapped": np.arange(6).reshape(2, 3).astype(">c16").T}
    write(path := tmp_path / "x.npz", **arrays)
    ours = ow.load(path)
    assert list(ours) == list(arrays) and ow.load(path, device="meta")["a/swapped"].shape == (3, 2)
    ow.save(path, ours | {"file": ow.ones(2)})
    with np.load(path) as theirs:
        assert theirs["file"].tolist() == [1, 1]
        for name, array in arrays.items():
            assert_same(theirs[name], array.astype(array.dtype.name), name)


def test_any_byte_but_zero_is_true(tmp_path):
    for count in (1, 50_000):
        np.save(path := tmp_path / "x.npy", np.tile(np.uint8([0, 1, 2, 255]), count).view(bool))
        assert int(ow.load(path).sum()) == 3 * count


def test_a_safetensors_header_may_follow_spaces(tmp_path):
    (path := tmp_path / "x").write_bytes(safetensors(" \n" + json.dumps({"a": ENTRY}), np.float32(2.5).tobytes()))
    assert ow.load(path)["a"].tolist() == [2.5]


def test_an_index_gives_the_tensors_of_all_shards(tmp_path):
    def load(**homes):
        (path := tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": homes}))
        return [(name, x.tolist()) for name, x in ow.load(path).items()]

    save_file({"a": np.float32([1]), "c": np.int8([3])}, tmp_path / "1.safetensors")
    save_file({"b": np.float16([2])}, tmp_path / "2.safetensors")
    (tmp_path / "3.bin").write_bytes(pickle.dumps({}))
    assert load(c="1.safetensors", b="2.safetensors", a="1.safetensors") == [("c", [3]), ("b", [2]), ("a", [1])]
    for home, message in [("2.safetensors", "lacks 'a'"), ("../x", "outside"), ("3.bin", "pickle"), (1, "no index")]:
        with pytest.raises(ValueError, match=f"index.json: .*{message}"):
            load(a=home)
    with pytest.raises(FileNotFoundError, match=r"4\.safetensors"):
        load(a="4.safetensors")


def zipped(name):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(name, b"\x80\x02}.")
    return file.getvalue()


FOREIGN = {
    "ONNX": b"\x08\x08\x12\x07pytorch\x1a\x052.1.0:\xb1\x01",
    "torch.save": zipped("archive/data.pkl"),
    "not a .npz": zipped("config.json"),
    "HDF5": b"\x89HDF\r\n\x1a\n" + bytes(8),
    "GGUF": b"GGUF\x03\0\0\0{" + bytes(7),
    "read_matrix_market": b"%%MatrixMarket matrix array real general\n1 1\n1\n",
    "Git LFS": b"version https://git-lfs.github.com/spec/v1\n",
    "unknown format": np.random.default_rng(0).bytes(1000),
}


@pytest.mark.parametrize("name", ["model", "model.safetensors"])
@pytest.mark.parametrize("what", FOREIGN)
def test_another_format_is_named_without_its_bytes(tmp_path, what, name):
    (path := tmp_path / name).write_bytes(FOREIGN[what])
    with pytest.raises(ValueError) as raised:
        ow.load(path)
    message = str(raised.value).removeprefix(str(path))
    assert what in message and message.isascii() and message.isprintable() and "\\" not in message

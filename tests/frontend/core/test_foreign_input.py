"""Arrays in every state that NumPy and DLPack allow."""

import numpy as np
import pytest
from frontend.checks import assert_same

import opweave as ow

PLAIN = np.tile(np.arange(67, dtype="float32"), (5, 1))
MASKED = np.ma.array([0, 1], mask=[False, True])


def unaligned(array):
    copy = np.frombuffer(bytearray(array.nbytes + 1), array.dtype, offset=1).reshape(array.shape)
    copy[...] = array
    return copy


def mapped(folder):
    np.save(folder / "plain.npy", PLAIN)
    return np.load(folder / "plain.npy", mmap_mode="r")


FORMS = {
    "read-only": lambda _: np.frombuffer(PLAIN.tobytes(), PLAIN.dtype).reshape(PLAIN.shape),
    "unaligned": lambda _: unaligned(PLAIN),
    "byte-swapped": lambda _: PLAIN.astype(PLAIN.dtype.newbyteorder()),
    "reversed": lambda _: PLAIN[::-1, ::-1].copy()[::-1, ::-1],
    "zero-strided": lambda _: np.broadcast_to(PLAIN[0], PLAIN.shape),
    "mapped": mapped,
}


@pytest.mark.parametrize("form", FORMS)
def test_any_layout_gives_the_values_of_a_plain_array(form, tmp_path):
    array = FORMS[form](tmp_path)
    operands = [array, ow.asarray(array)]
    if form in ("unaligned", "byte-swapped"):
        with pytest.raises(ValueError, match="needs a copy"):
            ow.asarray(array, copy=False)
    else:
        operands.append(ow.asarray(array, copy=False))
    if form != "byte-swapped":
        operands.append(ow.from_dlpack(array))
    with ow.context(fuse="always"):
        for operand in operands:
            assert_same(ow.multiply(operand, 2), PLAIN * 2)
    assert np.array_equal(array, PLAIN)


def cyclic():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize("dtype", [None, ow.int32, ow.float32])
@pytest.mark.parametrize(
    ("make", "problem"),
    [
        (lambda: np.array([1, 2], object), "object is not supported"),
        (lambda: np.array(["1"]), "U1 is not supported"),
        (lambda: [["1", "2"]], "not strings"),
        (lambda: MASKED, "mask"),
        (lambda: [MASKED, MASKED], "mask"),
        (lambda: [1.0, np.ma.masked], "mask"),
        (lambda: [[1], [1, 2]], "inhomogeneous"),
        (lambda: [ow.ones(1), ow.ones(2)], "ragged"),
        (cyclic, "cannot contain themselves"),
    ],
)
def test_what_is_no_array_of_numbers_is_refused(make, problem, dtype):
    with pytest.raises((TypeError, ValueError), match=problem):
        ow.asarray(make(), dtype=dtype)


@pytest.mark.parametrize("use", [ow.from_dlpack, lambda m: ow.ones(2)[m], lambda m: ow.ones(2) + m])
def test_a_mask_is_never_dropped(use):
    with pytest.raises(TypeError, match="mask"):
        use(MASKED)


def test_negative_strides_are_lent_only_to_those_who_forbid_a_copy():
    x = ow.arange(4)[::-1]
    copied, lent = np.from_dlpack(x), np.from_dlpack(x, copy=False)
    assert (copied.strides, lent.strides) == ((8,), (-8,)) and copied.tolist() == lent.tolist() == [3, 2, 1, 0]


@pytest.mark.parametrize(("device", "wanted"), [("meta", None), ("cpu", (3, 0)), ("cpu", (4, 0))])
def test_what_cannot_be_lent_raises_buffer_error(device, wanted):
    with pytest.raises(BufferError):
        ow.ones(2, device=device).__dlpack__(dl_device=wanted)


class OnAnotherDevice:
    def __dlpack_device__(self):
        return 8, 0

    def __dlpack__(self, *, max_version, dl_device, copy):
        assert dl_device == (1, 0)
        if copy is False:
            raise BufferError("this needs a copy")
        return PLAIN.copy().__dlpack__(max_version=max_version)


def test_a_producer_is_asked_to_bring_its_array_to_the_host():
    assert_same(ow.from_dlpack(OnAnotherDevice(), device="cpu"), PLAIN)
    for options in ({}, {"device": "cpu", "copy": False}):
        with pytest.raises(BufferError):
            ow.from_dlpack(OnAnotherDevice(), **options)

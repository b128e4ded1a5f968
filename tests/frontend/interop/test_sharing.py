"""Which conversions copy, and which share memory."""

import copy
import pickle

import numpy as np
import pytest
from frontend.checks import assert_same, counted

import opweave as ow

pytestmark = pytest.mark.host_only
sizes = pytest.mark.parametrize("size", [4, 100_000])


def test_asarray_copies():
    a = np.zeros(3)
    x = ow.asarray(a)
    a[0] = 1
    x[1] = 2
    assert (a.tolist(), x.tolist()) == ([1, 0, 0], [0, 2, 0])


@sizes
def test_a_snapshot_is_free_read_only_and_never_changes(each_path, size):
    x = ow.asarray(np.zeros(size))
    first, second = np.asarray(x), np.asarray(x)
    assert np.shares_memory(first, second) and not first.flags.writeable
    x += 1
    assert float(x[0]) == 1
    third = np.asarray(x)
    x[0] = 5
    assert (float(x[0]), first[0], third[0]) == (5, 0, 1)


def test_np_array_is_a_writable_copy():
    x = ow.zeros(2)
    np.array(x)[0] = 1
    assert x.tolist() == [0, 0]


@pytest.mark.parametrize("share", [lambda a: ow.asarray(a, copy=False), ow.from_dlpack])
@pytest.mark.parametrize("view", [lambda a: a, lambda a: a.T, lambda a: a[::-1, 1::2]])
def test_shared_memory_is_seen_from_both_sides(each_path, share, view):
    a = view(np.arange(12.0).reshape(3, 4))
    x, expected = share(a), a + 1
    earlier, copied, part = x + 1, ow.zeros(x.shape, dtype=x.dtype), ow.zeros(x.shape, dtype=x.dtype)
    copied[...], part[0] = x, x[0]
    a[...] = 7
    x[0] += 1
    assert a[:2, 0].tolist() == [8, 7]
    assert_same(x, a)
    assert_same(earlier, expected)
    assert_same(copied, expected - 1)
    assert_same(part[0], expected[0] - 1)


@sizes
def test_exporting_leaves_earlier_readers_their_value(size):
    x = ow.asarray(np.zeros(size))
    view, snapshot, reader = x[1:], np.asarray(x), x + 1
    a = np.from_dlpack(x)
    a[1] = 5
    x[2] = 6
    assert (float(view[0]), a[2], snapshot[1], float(reader[1])) == (5, 6, 0, 1)


def test_a_snapshot_of_shared_memory_does_not_change():
    a = np.zeros(2)
    snapshot = np.asarray(ow.asarray(a, copy=False))
    a[0] = 1
    assert snapshot[0] == 0


def test_shared_memory_is_never_reused():
    a = np.ones(200_000)
    exported = np.from_dlpack(ow.asarray(a) * 2)
    ow.evaluate(ow.asarray(a, copy=False) + 1, ow.asarray(a) * 3)
    assert (a == 1).all() and (exported == 2).all()


def test_sharing_allocates_nothing():
    with counted() as grown:
        x = ow.asarray(np.zeros(10**6), copy=False)
    assert grown["bytes_in_use"] <= 0 and x.shape == (10**6,)


def test_what_cannot_be_shared_or_written_raises():
    a = np.zeros(2)
    a.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        ow.asarray(a, copy=False)[0] = 1
    for data, dtype in (([1.0], None), (a, ow.float32), (a.astype(">f8"), None)):
        with pytest.raises(ValueError, match="copy=False"):
            ow.asarray(data, dtype=dtype, copy=False)


def test_torch_shares_in_both_directions():
    torch = pytest.importorskip("torch")
    theirs, ours = torch.zeros(2, 3), ow.zeros((2, 3))
    ow.from_dlpack(theirs.T)[1] = 1
    torch.from_dlpack(ours.T)[1] = 1
    assert theirs.tolist() == ours.tolist() == [[0, 1, 0]] * 2


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_are_independent(duplicate):
    x = ow.arange(3)
    y = duplicate(x[::-1])
    x[0], y[0] = 8, 9
    assert (x.tolist(), y.tolist()) == ([8, 1, 2], [9, 1, 0])

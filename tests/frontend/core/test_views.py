import numpy as np
import pytest
from frontend.checks import assert_same

import opweave as ow

A = np.arange(24, dtype="float32").reshape(2, 3, 4)
KEYS = np.s_[1, -1, :, ..., None, ::-1, 5:, -99:99, 1:0], np.s_[(1, 2, 3), (..., 1), (0, None, -1)]
KEYS = [*KEYS[0], *KEYS[1], np.s_[:, ::2, 3:0:-2], np.s_[..., :: 10**30], np.s_[:, -99::-1], ()]


@pytest.mark.parametrize("key", KEYS, ids=str)
def test_indexing_reads_and_writes_as_numpy_does(each_path, key):
    a, x = A.copy(), ow.asarray(A)
    assert_same(x[key], a[key])
    a[key] *= -2
    x[key] *= -2
    assert_same(x, a)


@pytest.mark.parametrize(
    "make",
    [
        lambda xp, x: xp.reshape(x.mT, [4, -1]),
        lambda xp, x: xp.moveaxis(x, (0, 1), (2, 0)),
        lambda xp, x: xp.squeeze(xp.expand_dims(x, axis=(0, -1)), axis=0),
        lambda xp, x: xp.broadcast_to(x[:, :1], [5, 2, 3, 4]),
        lambda xp, x: xp.flip(x, axis=(0, 2)),
        lambda xp, x: xp.roll(x, (1, -5), axis=(1, 2)),
        lambda xp, x: xp.roll(x, 7),
        lambda xp, x: xp.concat([x, x[:, :0], x[:, ::2]], axis=1),
        lambda xp, x: xp.stack(xp.unstack(x, axis=1), axis=-1),
        lambda xp, x: xp.meshgrid(x[0, 0], x[1, :, 0])[1],
        lambda xp, x: xp.tril(x, k=1) + xp.triu(x, k=-1),
        lambda xp, x: xp.eye(3, 4, k=1, dtype="int8"),
        lambda xp, x: xp.arange(10, -3, -4),
        lambda xp, x: xp.linspace(0, 1, 7, dtype="float64"),
        lambda xp, x: xp.full_like(x.T, 3),
    ],
)
def test_functions_that_make_and_rearrange(make):
    assert_same(make(ow, ow.asarray(A)) * 1, make(np, A))


def test_dim_stands_for_axis():
    x = ow.ones([2, 3])
    assert (ow.concat([x, x], dim=1).shape, x.unsqueeze(dim=1).shape) == ((2, 6), (2, 1, 3))


def test_strides_and_offsets():
    x = ow.asarray(A)
    assert (x[1, :, 1::2].stride(), x[1, :, 1::2].storage_offset()) == ((4, 2), 13)
    assert (x.T + 1).stride() == x.T.clone().stride() == ow.zeros_like(x.T).stride() == (1, 4, 12)
    assert (x.T[::2] * 2).stride() == (1, 2, 6)
    assert ow.broadcast_to(x[0], (5, 3, 4)).stride() == (0, 4, 1)
    assert x.T.contiguous().stride() == (6, 2, 1)


def test_a_write_does_not_change_strides():
    x = ow.zeros((3, 1))
    before = x.stride()
    x[...] = ow.ones((1, 3)).T.clone()
    x += ow.ones((1, 3)).T
    assert x.stride() == before


def test_strides_follow_torch():
    torch = pytest.importorskip("torch")
    rng = np.random.default_rng(0)

    def steps(xp, x, order, sliced, shape):
        view = x.permute(*order)[sliced]
        # Beside a broadcast axis PyTorch lets the strides of axes of size 1 sway the order, and we do not.
        spread = view if 1 in view.shape else view[:, :1].expand(*view.shape)
        computed = view + 1, spread * view, view.contiguous() + view, spread + 1, view.clone(), spread.clone()
        return view, spread, *computed, view.reshape(shape), view.sum(1), xp.ones_like(view), view[0] > view

    for _ in range(200):
        a = np.zeros(rng.integers(1, 8, 4), "float32")
        sliced = tuple(
            slice(int(rng.integers(2)) if min(a.shape) > 1 else 0, None, int(rng.integers(1, 3))) for _ in a.shape
        )
        choices = rng.permutation(4).tolist(), sliced, [(-1,), (1, -1)][rng.integers(2)]
        for at, results in enumerate(zip(steps(ow, ow.asarray(a), *choices), steps(torch, torch.tensor(a), *choices))):
            # The stride of an axis of size 1 is never used.
            ours, theirs = ([s for s, n in zip(x.stride(), x.shape) if n > 1] + [x.storage_offset()] for x in results)
            assert ours == theirs, (at, a.shape, choices)


def test_reshape_is_a_view_if_the_strides_allow(each_path):
    x = ow.zeros((2, 3))
    view, copy = x.reshape(6), x.T.reshape(6)
    x[0, 1] = 1
    assert (view.tolist(), copy.tolist()) == ([0, 1, 0, 0, 0, 0], [0] * 6)


def test_a_long_chain_of_views_still_aliases():
    view = x = ow.arange(200)
    for _ in range(50):
        view = view[::-1][1:]
    view[0] = -1
    assert x.tolist() == [-1 if n == 25 else n for n in range(200)]


@pytest.mark.parametrize("wrap", [lambda function: function, ow.jit], ids=["eager", "jit"])
def test_a_view_that_was_read_sees_a_later_write(wrap):
    def program(x):
        a, b = x[:, 0], x[:, 1]
        before = a * a + a * b - b
        x[:, 0] += 1
        return before, a * a + b

    array = np.arange(600.0).reshape(300, 2)
    x, function = ow.asarray(array), wrap(program)
    for _ in range(3):
        with ow.context(fuse="always"):
            np.testing.assert_array_equal(function(x), program(array))


@pytest.mark.parametrize("wrap", [lambda function: function, ow.jit], ids=["eager", "jit"])
def test_a_view_that_is_read_again_is_one_op(wrap):
    def program(x):
        a = x[1:]
        return a * a + a

    with ow.profile() as profile, ow.context(fuse="always"):
        ow.evaluate(wrap(program)(ow.asarray(np.ones(300))))
    assert "3 ops" in str(profile)

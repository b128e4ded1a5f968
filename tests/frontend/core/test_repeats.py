"""Calls that are repeated from a memo, products by BLAS, and the progress of a compile."""

import numpy as np
import pytest
from frontend.checks import assert_same, counted

import opweave as ow
from opweave.runtime.plan import progress

RNG = np.random.default_rng(0)


def test_a_layer_follows_its_operands_their_aliasing_and_their_offsets():
    a, b = RNG.standard_normal((2, 6, 4))
    x, y = ow.asarray(a), ow.asarray(b)
    for _ in range(2):
        for pick in (lambda x, y: (x, x), lambda x, y: (x, y), lambda x, y: (x[1:5], y), lambda x, y: (x[2:], y)):
            left, right = pick(a, b)
            np.testing.assert_allclose(ow.nn.linear(*pick(x, y)), left @ right.T)
        for eps in (0.5, 2.0):
            np.testing.assert_allclose(ow.nn.rms_norm(x, 4, eps=eps), a / np.sqrt((a * a).mean(1, keepdims=True) + eps))
        x += 1
        a += 1


def test_dropout_in_a_layer_draws_anew():
    x = ow.asarray(RNG.standard_normal((20, 4)))
    first, second = (np.asarray(ow.nn.scaled_dot_product_attention(x, x, x, dropout_p=0.5)) for _ in range(2))
    assert not np.array_equal(first, second)


def test_a_view_starts_from_its_own_source():
    array = np.arange(60).reshape(5, 3, 4)
    x = ow.asarray(array)
    for row in (0, 3, 1):
        view = x[row][1:, ::-2].swapaxes(0, 1)
        assert_same(view, array[row][1:, ::-2].T)
        assert_same(x[row].reshape(2, 6)[1], array[row].reshape(2, 6)[1])
        assert view.storage_offset() == 12 * row + 7
    assert x[1].shape == (3, 4) and x[True].shape == (1, 5, 3, 4)
    with pytest.raises((TypeError, IndexError)):
        x[1.0]


def test_blas_takes_the_float_products():
    a, b = RNG.standard_normal((2, 30, 20))
    with ow.context(blas=True), counted() as growth:
        for _ in range(2):
            np.testing.assert_allclose(ow.asarray(a) @ ow.asarray(b).T, a @ b.T)
        assert int(ow.arange(3) @ ow.arange(3)) == 5
    assert growth["external_calls"] == 2


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_long_compile_shows_progress_only_on_a_terminal(is_terminal, monkeypatch, capsys):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr("sys.stderr.isatty", lambda: is_terminal)
    monkeypatch.setattr("opweave.runtime.cache.disk_cache.read", lambda key: None)
    x = ow.ones((7, 3, 2)).cumsum(1) if is_terminal else ow.ones((7, 3, 2)).cumsum(0)
    with ow.context(fuse="always"):
        ow.evaluate(x.sin().cos().sum(2) // 3)
    shown = capsys.readouterr().err
    assert ("kernel 1 of" in shown and shown.endswith("\x1b[K")) if is_terminal else not shown


REPEATED = {
    "roll": lambda xp, x: xp.roll(x, (1, -2), (0, 1)),
    "pad": lambda xp, x: xp.pad(x, 1, constant_values=-2.5),
    "stack": lambda xp, x: xp.stack([x, x * 2, x], axis=1),
    "einsum": lambda xp, x: xp.einsum("ij,kj->ik", x, x),
    "norm": lambda xp, x: xp.linalg.vector_norm(x, axis=1),
    "flattened": lambda xp, x: xp.reshape(x.T, (-1,)),
    "columns": lambda xp, x: x[1:, xp.asarray([2, 0, 2])],
    "rows": lambda xp, x: x[xp.asarray([2, 0, 2]), 1:],
    "powers": lambda xp, x: sum(x**n for n in (1.5, 2, 2.5, 4, 2.0, 7)) + 2**x,
}


@pytest.mark.parametrize("name", REPEATED)
def test_a_repeated_call_gives_a_new_tensor_of_its_own_operands(name):
    results = []
    for array in RNG.uniform(1, 2, (4, 4, 3)):
        results.append((REPEATED[name](ow, ow.asarray(array)), REPEATED[name](np, array)))
    results.pop()[0][...] = 0
    for actual, expected in results:
        np.testing.assert_allclose(actual, expected, rtol=1e-14)


def test_a_call_that_gives_a_view_gives_one_each_time():
    for _ in range(3):
        x = ow.zeros((2, 3))
        ow.reshape(x, (3, 2), copy=False)[2, 1] = 1
        assert float(x[1, 2]) == 1

"""Weights are packed once while they do not change, and every kind of write is noticed."""

import numpy as np
import pytest
from frontend.checks import counted

import opweave as ow
from opweave.backends.cpu.target import runs_here
from opweave.runtime.graph import evaluation
from opweave.runtime.plan import families

ROWS, INNER, COLUMNS = 100, 256, 512


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def assert_product(actual, x, w):
    np.testing.assert_allclose(actual, np.asarray(x, np.float64) @ np.asarray(w, np.float64), rtol=0, atol=1e-3)


def packed_by(function, calls=6):
    """How many copies are made over so many calls, which must all give the same bits."""
    with counted() as growth:
        results = [np.array(function()) for _ in range(calls)]
    assert all(np.array_equal(result, results[0]) for result in results)
    return growth["weights_packed"]


@pytest.fixture(autouse=True)
def exact_sizes():
    families._families.clear()
    evaluation._known.clear()


@pytest.mark.parametrize("target", ["host", *filter(runs_here, ["avx2"])])
@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    "left, right", [((100, 256), (256, 512)), ((130, 2100), (2100, 700)), ((3, 70, 300), (3, 300, 250))]
)
def test_unchanged_weights_are_packed_once(left, right, threads, target):
    w, inputs = ow.asarray(normal(*right)), [normal(*left, seed=seed) for seed in range(6)]
    with ow.context(threads=threads, target=target), counted() as growth:
        for x in inputs:
            assert_product(ow.asarray(x) @ w, x, w)
    assert growth["weights_packed"] == 1


def test_a_copy_serves_any_number_of_rows():
    w = ow.asarray(normal(INNER, COLUMNS))
    with counted() as growth:
        for rows in range(90, 100):
            x = normal(rows, INNER)
            assert_product(ow.asarray(x) @ w, x, w)
    assert growth["weights_packed"] == 1


def set_one(w):
    w[3, 5] = 100


def set_through_a_view(w):
    w.T[7] *= 2


def set_through_dlpack(w):
    np.from_dlpack(w)[1] = 9


WRITES = [set_one, set_through_a_view, set_through_dlpack, lambda w: w.mul_(3), ow.jit(lambda w: w.add_(1))]


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("wrap", [lambda f: f, ow.jit], ids=["eager", "jit"])
def test_a_write_is_noticed(write, wrap):
    x, w = ow.asarray(normal(ROWS, INNER)), ow.asarray(normal(INNER, COLUMNS))
    product = wrap(lambda x: x @ w)
    assert packed_by(lambda: product(x)) == 1
    for _ in range(2):
        write(w)
        ow.evaluate(w)
        packed_by(lambda: product(x))
        assert_product(product(x), x, w)


def test_weights_that_change_in_each_step_are_not_kept():
    x, w = ow.asarray(normal(ROWS, INNER)), ow.asarray(normal(INNER, COLUMNS))
    with counted() as growth:
        for _ in range(8):
            ow.evaluate(x @ w)
            ow.evaluate(w.mul_(0.5))
    assert growth["weights_packed"] == 0


def test_shared_memory_is_never_kept():
    x, memory = ow.asarray(normal(ROWS, INNER)), normal(INNER, COLUMNS)
    w = ow.asarray(memory, copy=False)
    assert packed_by(lambda: x @ w) == 0
    memory[0] = 5
    assert_product(x @ w, x, memory)


def test_weights_that_one_graph_uses_again_and_again():
    x, w = normal(ROWS, COLUMNS), normal(COLUMNS, COLUMNS) / 23
    ours = ow.asarray(w)
    with counted() as growth:
        assert_product(ow.asarray(x) @ ours @ ours @ ours @ ours @ ours, x @ w @ w @ w @ w, w)
    assert growth["weights_packed"] == 1


def test_the_bound_keeps_a_part_of_a_model_and_idle_copies_give_way():
    x = ow.asarray(normal(ROWS, INNER))
    first, second = ([ow.asarray(normal(INNER, COLUMNS, seed=seed)) for seed in range(5)] for _ in range(2))
    before = ow.stats()["bytes_in_use"]
    with ow.context(packed_bytes=0):
        assert packed_by(lambda: x @ first[0]) == 0
    with ow.context(packed_bytes=(bound := 2 * first[0].nbytes)):
        for model in (first, second):
            assert packed_by(lambda model=model: [np.array(x @ w) for w in model], calls=24) == 2
            assert ow.stats()["bytes_in_use"] - before <= bound
    first.clear()
    second.clear()
    assert ow.stats()["bytes_in_use"] < before

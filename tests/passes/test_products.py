"""Tiled matrix products and attention, on every vector width, against float64."""

import itertools

import numpy as np
import pytest
from frontend.checks import counted

import opweave as ow
from opweave.backends.cpu.target import runs_here
from opweave.ir.text import print_module
from opweave.passes.running import run_passes
from opweave.tools.observing import on_first_run, pipeline_of

TARGETS = ["host", *filter(runs_here, ["avx2", "avx128"])]


def check(function, *shapes, dtype="float32", kernels=1, seed=0, **settings):
    """Gives the text of the loops that ran."""
    rng, texts = np.random.default_rng(seed), []
    arrays = [(rng.standard_normal(shape) * (9 if "int" in dtype else 1)).astype(dtype) for shape in shapes]

    def lower(run):
        run_passes(module := run.module(), pipeline_of(run.planned), verify_each=False)
        texts.append(print_module(module))

    with ow.context(fuse="always", **settings), on_first_run(lower), counted() as growth:
        actual = np.asarray(function(ow, *map(ow.asarray, arrays)))
    expected = function(np, *(array.astype(np.float64) for array in arrays))
    tolerance = {"float32": 3e-6, "float64": 1e-14, "float16": 2e-3}.get(dtype, 0) * np.nanmax(np.abs(expected))
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)
    assert actual.dtype == dtype and kernels in (None, growth["kernels_launched"])
    return "".join(texts)


def is_tiled(text):
    return "role =" not in text and "loop.for job" in text


LAYOUTS = {
    "nn": (lambda xp, a, b: a @ b, lambda m, k, n: ((m, k), (k, n))),
    "nt": (lambda xp, a, b: a @ b.T, lambda m, k, n: ((m, k), (n, k))),
    "tn": (lambda xp, a, b: a.T @ b, lambda m, k, n: ((k, m), (k, n))),
    "tt": (lambda xp, a, b: a.T @ b.T, lambda m, k, n: ((k, m), (n, k))),
    "strided": (lambda xp, a, b: a[::-1, 1::2] @ b[:, ::3], lambda m, k, n: ((m, 2 * k), (k, 3 * n))),
}
SIZES = [(97, 1100, 131), (3, 70, 300), (800, 1030, 5), (11, 33, 17), (50, 9000, 9), (2, 600, 1000), (7, 64, 64)]


@pytest.mark.parametrize(("layout", "number"), list(itertools.product(LAYOUTS, range(len(SIZES))))[::2])
def test_layouts_and_sizes(layout, number):
    function, shapes = LAYOUTS[layout]
    # Without history every size is a symbol.
    settings = {"target": TARGETS[number % len(TARGETS)], "threads": 1 + number, "deterministic": number % 4 == 0}
    assert is_tiled(check(function, *shapes(*SIZES[number]), kernels=None, **settings))


@pytest.mark.parametrize("dtype", ["float64", "float16", "int32"])
def test_dtypes_with_a_batch(dtype):
    assert is_tiled(check(lambda xp, a, b: a @ b, (3, 1, 20, 40), (2, 40, 70), dtype=dtype))


def test_a_vector_times_a_matrix_streams_its_rows():
    assert is_tiled(check(lambda xp, a, b: a @ b, (100,), (100, 5003)))


def test_what_follows_a_product_is_fused():
    def layer(xp, x, w, b, residual):
        return xp.permute_dims(xp.reshape(xp.tanh(x @ w.T + b) + residual, (2, 35, 4, 20)), (0, 2, 1, 3)) * 2

    assert is_tiled(check(layer, (2, 35, 50), (80, 50), (80,), (2, 35, 80), kernels=1))


def test_a_product_can_be_written_in_place():
    def accumulate(xp, c, a, b):
        c = c * 1
        c[3:, 1:-2] += a @ b
        return c

    assert is_tiled(check(accumulate, (63, 73), (60, 30), (30, 70), kernels=None))


@pytest.mark.parametrize("fold", ["sum", "max"])
def test_pairwise_distances_are_tiled_too(fold):
    assert is_tiled(check(lambda xp, a, b: getattr(xp, fold)(abs(a[:, None] - b), axis=-1), (70, 200), (90, 200)))


def test_the_bits_do_not_depend_on_the_threads():
    a, b = (ow.asarray(np.random.default_rng(n).standard_normal((300, 1300), np.float32)) for n in range(2))
    results = []
    for threads in (1, 2, 7):
        with ow.context(threads=threads):
            results.append(np.asarray(a @ b.T).tobytes())
    assert len(set(results)) == 1


def softmax(xp, x):
    e = xp.exp(x - xp.max(x, axis=-1, keepdims=True))
    return e / xp.sum(e, axis=-1, keepdims=True)


def causal(xp, q, k, v):
    visible = xp.arange(q.shape[-2])[:, None] >= xp.arange(k.shape[-2])
    return softmax(xp, xp.where(visible, q @ k.mT * 0.3, -np.inf)) @ v


ATTENTION = {
    "plain": (lambda xp, q, k, v: softmax(xp, q @ k.mT * 0.2) @ v, [(2, 3, 70, 24), (2, 3, 200, 24), (2, 3, 200, 17)]),
    "causal": (causal, [(2, 250, 16)] * 3),
    "grouped": (causal, [(2, 3, 41, 8), (2, 1, 41, 8), (2, 1, 41, 8)]),
    "biased": (lambda xp, q, k, v, b: softmax(xp, q @ k.mT + b) @ v, [(2, 33, 8), (2, 101, 8), (2, 101, 8), (33, 101)]),
    "wide": (lambda xp, q, k, v: softmax(xp, q @ k.mT * 0.05) @ v, [(20, 500), (30, 500), (30, 490)]),
}


@pytest.mark.parametrize("settings", [{}, {"deterministic": True, "target": TARGETS[-1]}])
@pytest.mark.parametrize("name", ATTENTION)
def test_attention_is_one_tiled_kernel(name, settings):
    function, shapes = ATTENTION[name]
    assert is_tiled(check(function, *shapes, **settings))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_attention_with_a_mask_that_hides_a_first_block_and_a_whole_row():
    mask = np.random.default_rng(0).random((40, 300)) < 0.5
    mask[:, :200] = mask[7] = False

    def masked(xp, q, k, v):
        return softmax(xp, xp.where(xp.asarray(mask), q @ k.mT, -np.inf)) @ v

    assert is_tiled(check(masked, (40, 8), (300, 8), (300, 8), dtype="float64"))


def test_weights_that_are_wanted_too_are_stored():
    def both(xp, q, k, v):
        weights = softmax(xp, q @ k.mT)
        return (weights @ v) + weights[:, :8]

    check(both, (40, 8), (50, 8), (50, 8), kernels=None)


def test_a_softmax_may_be_more_precise_than_the_products_around_it():
    def attention(xp, q, k, v):
        return xp.astype(softmax(xp, xp.astype(q @ k.mT, xp.float64)), q.dtype) @ v

    check(attention, (38, 8), (110, 8), (110, 8), kernels=None)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("wild", [np.nan, np.inf])
def test_a_wild_value_that_a_mask_hides_still_gives_nan(wild):
    rng = np.random.default_rng(0)
    q, k, v = (rng.standard_normal((300, 20)) for _ in range(3))
    v[290, 18] = wild
    with ow.context(fuse="always"), counted() as growth:
        result = np.asarray(causal(ow, *map(ow.asarray, (q, k, v))))
    np.testing.assert_allclose(result, causal(np, q, k, v), atol=1e-12)
    assert growth["kernels_launched"] == 1 and np.isnan(result[0, 18])


def test_weights_that_the_user_rounds_stay_rounded():
    def attention(q, k, v):
        return softmax(ow, q @ k.mT).astype(ow.bfloat16).astype(ow.float32) @ v

    # Equal scores give weights of 1/70, which bfloat16 cannot hold.
    q, k, v = ow.asarray(np.zeros((40, 8), "f")), ow.asarray(np.ones((70, 8), "f")), ow.asarray(np.ones((70, 8), "f"))
    with ow.context(fuse="always"):
        np.testing.assert_allclose(attention(q, k, v), 70 * float(ow.bfloat16.numpy.type(1 / 70)), rtol=1e-6)


@pytest.mark.parametrize("rows", [50, 61])
def test_a_product_may_overwrite_what_it_is_added_to(rows):
    def accumulate(xp, c, a, b):
        c = c * 1
        c += a @ b
        c[:] += a @ b
        return c

    assert is_tiled(check(accumulate, (rows, 90), (rows, 30), (30, 90), kernels=None))


@pytest.mark.parametrize("queries", [77, 96])
def test_attention_with_weights_that_underflow(queries):
    def peaked(xp, q, k, v):
        return softmax(xp, q @ k.mT - xp.arange(200, dtype=q.dtype) % 120) @ v

    assert is_tiled(check(peaked, (queries, 8), (200, 8), (200, 8), kernels=2))


def test_each_product_of_a_sum_adds_to_those_before_it():
    def total(xp, a, b):
        return sum((a[n] @ b[n] for n in range(1, 5)), a[0] @ b[0])

    text = check(total, (5, 40, 30), (5, 30, 50), kernels=5)
    launches = [line for line in text.splitlines() if "loop.launch" in line]
    assert max(line.count("%") for line in launches) == 4


@pytest.mark.parametrize(("rows", "columns"), [(1, 4100), (1, 50257), (3, 9001)])
def test_a_few_rows_times_a_wide_matrix(rows, columns):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-9, 9, shape).astype(np.float32) for shape in ((rows, 43), (43, columns)))
    with ow.context(fuse="always", threads=3):
        np.testing.assert_array_equal(ow.asarray(a) @ ow.asarray(b), a @ b)

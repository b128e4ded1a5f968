from contextlib import contextmanager

import numpy as np
import pytest

import opweave as ow
from opweave.runtime.memory.buffers import release_cache


@pytest.fixture(autouse=True)
def _always_fuse():
    with ow.context(fuse="always"):
        yield


@contextmanager
def counting():
    # Or `bytes_allocated` would miss the buffers that earlier tests left behind.
    release_cache(0)
    before, counts = ow.stats(), {}
    yield counts
    counts.update({name: value - before[name] for name, value in ow.stats().items()})


def run(function, *shapes):
    """Check the function against NumPy in float64, and give what evaluating it added to the counters."""
    rng = np.random.default_rng(0)
    arrays = [rng.uniform(0.5, 1.5, shape).astype(np.float32) for shape in shapes]
    tensors = list(map(ow.asarray, arrays))
    with counting() as counts:
        results = as_tuple(function(ow, *tensors))
        ow.evaluate(*results)
    expected = as_tuple(function(np, *(array.astype(np.float64) for array in arrays)))
    for ours, theirs in zip(results, expected, strict=True):
        np.testing.assert_allclose(np.asarray(ours), theirs, rtol=1e-5, atol=2e-6 * np.abs(theirs).max())
    return counts


def launches(function, *shapes):
    return run(function, *shapes)["kernels_launched"]


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def bias_gelu(xp, x, b):
    h = x + b
    return 0.5 * h * (1.0 + xp.tanh(0.7978845608 * (h + 0.044715 * h * h * h)))


def softmax(xp, x):
    e = xp.exp(x - xp.max(x, axis=-1, keepdims=True))
    return e / xp.sum(e, axis=-1, keepdims=True)


def layer_norm(xp, x, w, b):
    d = x - xp.mean(x, axis=-1, keepdims=True)
    return d / xp.sqrt(xp.mean(d * d, axis=-1, keepdims=True) + 1e-5) * w + b


def adam(xp, p, g, m, v):
    m = 0.9 * m + 0.1 * g
    v = 0.999 * v + 0.001 * g * g
    return p - 1e-3 * m / (xp.sqrt(v) + 1e-8), m, v


def laplacian(xp, u):
    return u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4.0 * u[1:-1, 1:-1]


def symmetrize(xp, a):
    return 0.5 * (a + a.T)


def row_statistics(xp, x):
    return xp.mean(x, axis=1), xp.max(x, axis=1), xp.sum(x * x, axis=1)


def rows_and_their_sums(xp, x):
    sums = xp.sum(x, axis=1, keepdims=True)
    return x / sums, sums


def nbody(xp, pos, mass):
    d = pos[None, :, :] - pos[:, None, :]
    r2 = xp.sum(d * d, axis=-1) + 0.01
    return xp.sum(d * (mass / (r2 * xp.sqrt(r2)))[:, :, None], axis=1)


ONE_KERNEL = {
    bias_gelu: lambda n, m: [(n, m), (m,)],
    softmax: lambda n, m: [(n, m)],
    layer_norm: lambda n, m: [(n, m), (m,), (m,)],
    adam: lambda n, m: [(n * m,)] * 4,
    laplacian: lambda n, m: [(n, m)],
    symmetrize: lambda n, m: [(n, n)],
    row_statistics: lambda n, m: [(n, m)],
    rows_and_their_sums: lambda n, m: [(n, m)],
}


@pytest.mark.parametrize("function", ONE_KERNEL)
def test_one_kernel_at_exact_and_then_symbolic_sizes(function):
    counts = [run(function, *ONE_KERNEL[function](*sizes)) for sizes in [(256, 768), (301, 500), (190, 1031)]]
    assert [count["kernels_launched"] for count in counts] == [1, 1, 1]
    assert counts[-1]["graphs_compiled"] == counts[-1]["kernels_compiled"] == 0


@pytest.mark.parametrize("n", [1500, 1777])
def test_nbody_allocates_nothing_square(n):
    counts = run(nbody, (n, 3), (n,))
    assert counts["kernels_launched"] == 1
    assert counts["bytes_allocated"] < n * n


def test_sibling_sums_of_a_whole_array_share_their_kernels():
    assert launches(lambda xp, x: (xp.sum(x), xp.sum(x * x), xp.max(x)), (300_000,)) == 2


def test_sums_along_different_axes_stay_apart():
    assert launches(lambda xp, x: (xp.sum(x, axis=1), xp.sum(x, axis=2)), (40, 40, 40)) == 2


def test_standardizing_columns_stores_only_the_result():
    def standardize(xp, x):
        d = x - xp.mean(x, axis=0, keepdims=True)
        return d / xp.sqrt(xp.mean(d * d, axis=0, keepdims=True))

    counts = run(standardize, (20_000, 40))
    assert counts["kernels_launched"] <= 5
    assert counts["bytes_allocated"] < 1.5 * 20_000 * 40 * 4


def test_an_expensive_value_is_not_recomputed_under_a_broadcast():
    assert launches(lambda xp, x, b: x + xp.tanh(xp.exp(b)), (512, 512), (512,)) == 2


def test_an_iterated_stencil_is_not_recomputed_exponentially():
    def smooth(xp, u):
        for _ in range(12):
            u = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
        return u

    assert 6 <= launches(smooth, (300, 300)) <= 12


def test_a_write_of_a_slice_is_one_kernel_and_no_copy():
    x = ow.asarray(np.ones((512, 512), np.float32))
    with counting() as counts:
        x[3] += 2
        ow.evaluate(x)
    assert (counts["kernels_launched"], counts["bytes_allocated"]) == (1, 0)
    assert np.asarray(x)[2:5, 7].tolist() == [1, 3, 1]


def test_a_long_chain_is_cut_into_few_kernels():
    def chain(xp, x, y):
        for _ in range(100):
            x = xp.tanh(x * y) + y
        return x

    assert 2 <= launches(chain, (5000,), (5000,)) <= 12


def test_a_kernel_takes_a_limited_number_of_arguments():
    assert 3 <= launches(lambda xp, *terms: sum(terms), *[(5000,)] * 100) <= 5


def test_diamonds_are_computed_once():
    def diamonds(xp, x):
        for _ in range(40):
            x = xp.maximum(x, -x)
        return x

    assert launches(diamonds, (5000,)) == 1


def test_diamonds_of_views_are_computed_once():
    def diamonds(xp, x):
        for _ in range(30):
            x = xp.maximum(x[::-1], x.T)
        return x

    assert launches(diamonds, (100, 100)) <= 30


def test_divisions_do_not_pile_up_along_a_chain_of_reshapes():
    def shuffle(xp, x):
        for _ in range(30):
            x = xp.reshape(xp.permute_dims(x, (2, 1, 0, 3))[::-1], x.shape)
        return x

    assert 2 <= launches(shuffle, (5, 6, 7, 16)) <= 16


@pytest.mark.parametrize("lengths", [[8] * 1000, range(2, 302)], ids=["equal", "ragged"])
def test_the_pieces_of_a_concatenation_share_kernels(lengths):
    counts = run(lambda xp, *pieces: xp.concat(pieces), *[(length, 5) for length in lengths])
    assert counts["kernels_compiled"] <= 4


@pytest.mark.parametrize("symbolic", [False, True])
def test_a_reduction_in_blocks_stores_none_of_its_terms(symbolic):
    with ow.context(deterministic=symbolic):
        assert launches(lambda xp, a, b: xp.mean(xp.exp(a - b) * a), (300_001,), (300_001,)) == 2
        assert launches(lambda xp, a: xp.sum(xp.exp(a) * a, axis=0), (9000, 40)) == 2

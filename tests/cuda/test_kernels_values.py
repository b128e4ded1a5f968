"""Each form of kernel against NumPy, with ragged edges, and on a grid so small that every block goes round again."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np
import pytest
from xdsl.passes import ModulePass

import opweave as ow
from opweave.backends.cuda.device import launcher
from opweave.ir.loops import kernels
from opweave.ir.text import print_module
from opweave.passes.running import run_passes
from opweave.plugins import find
from opweave.runtime.plan import families
from opweave.tools.observing import on_first_run, pipeline_of


@pytest.fixture(autouse=True)
def _on_three_blocks(monkeypatch):
    monkeypatch.setattr(launcher, "MOST_BLOCKS", 3)
    families._families.clear()  # so that a test's first sizes are compiled as constants
    with ow.context(device="cuda", fuse="always"):
        yield


def numbers(shape, dtype="float32", seed=0):
    """Small whole numbers, whose sums are exact in any order."""
    return np.random.default_rng(seed).integers(0 if np.dtype(dtype).kind in "ub" else -9, 10, shape).astype(dtype)


def normal(shape, dtype="float32"):
    return np.random.default_rng(1).standard_normal(shape).astype(dtype)


def check(function, *arrays, shows=()):
    """`shows` is text of the IR, to prove that the test reached the form that it is about."""
    texts = []

    def note(run):
        module = run.module()
        run_passes(
            module,
            pipeline_of(run.planned),
            after_each=lambda _, it: texts.extend([print_module(it)] * bool(kernels(it))),
        )

    with on_first_run(note if shows else id):
        result = np.asarray(function(ow, *map(ow.asarray, arrays)))
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(result, function(np, *arrays).astype(result.dtype))
    assert all(wanted in "".join(texts) for wanted in shows), texts[-1][:3000]


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "float32", "float64"])
def test_pointwise_with_a_tail(dtype):
    x, y = numbers((37, 401), dtype), numbers(401, dtype, 1)
    check(lambda xp, x, y: xp.where(x == y, x, xp.maximum(x, y)), x, y, shows=["rest"])


def test_pointwise_with_rows_of_a_length_that_is_known_only_at_run_time():
    def biased(xp, x, y):
        return x + y

    check(biased, numbers((6, 7)), numbers(7))
    for shape in [(300, 9), (7, 100), (2, 17001)]:
        check(biased, numbers(shape), numbers(shape[1]), shows=["loop.let team", "piece"])


def test_reversed_runs():
    check(lambda xp, x: xp.flip(x, axis=1) - x, normal((9, 400)))


@pytest.mark.parametrize(("shape", "dtype"), [((70, 45), "float32"), ((3, 33, 64), "int8"), ((64, 40), "float64")])
def test_transposes(shape, dtype):
    x, y = numbers(shape, dtype), numbers((*shape[:-2], shape[-1], shape[-2]), dtype, 1)
    check(lambda xp, x, y: x.mT - y, x, y, shows=["gpu.shared"])


def test_a_write_through_a_transpose():
    def write(xp, x, y):
        x.T[1:, :-2] = y
        return x

    check(write, numbers((50, 41)), numbers((40, 48), seed=1), shows=["gpu.shared"])


ROWS = [(700, 5), (70, 33), (9, 768), (5, 1001), (2, 16384), (2, 20002)]


@pytest.mark.parametrize("shape", ROWS, ids=str)
def test_rows(shape):
    def centred(xp, x):
        lowered = x - xp.max(x, axis=1, keepdims=True)
        return lowered / xp.sum(lowered, axis=1, keepdims=True)

    check(centred, numbers(shape))


def test_rows_of_a_length_that_is_known_only_at_run_time():
    def centred(xp, x):
        return x * 3 - xp.sum(x, axis=1, keepdims=True) - xp.min(x, axis=1, keepdims=True)

    check(centred, numbers((6, 7)))
    check(centred, numbers((7, 9)), shows=["loop.let team", "chosen"])
    for length in (128, 129, 512, 513, 4096, 4097):
        check(centred, numbers((5, length)))


@pytest.mark.parametrize(
    ("shape", "axis", "dtype", "shows"),
    [
        ((70001,), 0, "float32", "range(9)"),
        ((3, 40001), 1, "int64", "gpu.reduce"),
        ((1100, 37), 0, "float64", "stride = 16"),
        ((300, 6), 0, "int8", "stride = 8"),
        ((17, 8200), 0, "int32", "stride = 128"),
        ((7, 30, 50), (0, 2), "float32", "gpu.reduce"),
    ],
    ids=str,
)
def test_reductions(shape, axis, dtype, shows):
    x = numbers(shape, dtype)
    check(lambda xp, x: xp.sum(x, axis=axis, dtype=x.dtype) - xp.max(x, axis=axis), x, shows=[shows])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_nan_wins_from_any_lane(dtype):
    x = np.where(np.eye(70, dtype=bool), np.nan, normal((70, 70))).astype(dtype)[:, :-3]
    check(lambda xp, x: xp.max(x, axis=1), x)


def test_a_short_reduction_does_not_keep_a_long_loop_on_one_block():
    check(lambda xp, x, w: x * xp.sum(w), numbers(50003), numbers(100), shows=["piece"])


def test_a_short_loop_around_long_ones_is_not_the_one_that_is_shared():
    def centred(xp, x):
        lowered = x - xp.min(x, axis=(1, 2), keepdims=True)
        return lowered - xp.sum(lowered, axis=2, keepdims=True)

    check(centred, numbers((9, 6, 1500)), shows=['(kinds = ["min"], size', '(kinds = ["add"], size'])
    check(lambda xp, x: xp.max(xp.sum(x, axis=2), axis=1), numbers((9, 6, 700)))


def test_a_matrix_product():
    check(lambda xp, a, b: a @ b, numbers((2, 37, 50)), numbers((50, 70), seed=1))


def test_a_kept_row_that_holds_reductions_of_its_own():
    def weighted(xp, q, k):
        scores = xp.floor(xp.sqrt(abs(xp.sum(q[:, None, :] * k, axis=2))) / 0.3)
        return scores - xp.max(scores, axis=1, keepdims=True)

    check(weighted, numbers((5, 12)), numbers((40, 12), seed=1))


def test_a_plugin_can_run_between_the_gpu_passes():
    @dataclass(frozen=True)
    class LargestForSum(ModulePass):
        name = "largest-for-sum"
        after = "map-to-grid"

        def apply(self, ctx, module):
            for op in find(module, "gpu.fold_lanes"):
                op.kind = "max"
            for op in find(module, "gpu.reduce"):
                op.kinds = ("max",)

    x = numbers((9, 100))
    with ow.context(plugins=[LargestForSum]):
        np.testing.assert_array_equal(ow.sum(ow.asarray(x), axis=1), x.max(axis=1))
        np.testing.assert_array_equal(ow.sum(ow.asarray(x, device="cpu"), axis=1), x.sum(axis=1))


def test_a_long_sum_stays_accurate():
    x = np.full(300_000, 0.1, np.float32)
    assert float(ow.sum(ow.asarray(x))) == pytest.approx(x.sum(dtype=np.float64), rel=3e-7)


@pytest.mark.parametrize(("shape", "axis"), [((3, 700), 1), ((40, 21), 1), ((20, 1030), 0), ((300, 3), 0)], ids=str)
def test_a_scan_of_floats_has_numpys_bits(shape, axis):
    check(lambda xp, x: xp.cumulative_sum(x, axis=axis), normal(shape), shows=["gpu.scan"])


@pytest.mark.parametrize("shape", [(2, 5001), (50, 100)], ids=str)
def test_a_scan_of_integers(shape):
    check(lambda xp, x: xp.cumulative_sum(x, axis=1), numbers(shape, "int64"), shows=["in_order = false"])


@pytest.mark.parametrize(("shape", "axis"), [((33001,), 0), ((32768, 2), 0)], ids=str)
def test_a_long_scan_of_integers_is_shared_by_blocks(shape, axis):
    def scanned(xp, x):
        return xp.cumulative_sum(x, axis=axis)

    check(scanned, numbers(shape, "int64"), shows=[",4096"])
    check(scanned, numbers((33003, *shape[1:]), "int64"), shows=[",4096", "s0"])
    check(scanned, numbers((50, *shape[1:]), "int64"))


def test_a_scan_down_columns_of_what_a_row_was_reduced_to():
    check(lambda xp, x: xp.cumulative_sum(x - xp.max(x, axis=1, keepdims=True), axis=0), normal((6, 300)))


def scattered(base, index, values, **how):
    return np.asarray(ow.asarray(base).index_put_((ow.asarray(index),), ow.asarray(values), **how))


@pytest.mark.parametrize("dtype", ["bool", "int8", "int16", "int32", "uint64", "float16", "float32", "float64"])
def test_a_scatter_adds_every_value(dtype):
    base, index, values = numbers((20, 5), dtype), numbers(150, "int64"), numbers((150, 5), dtype, 1)
    result = scattered(base, index, values, accumulate=True)
    np.add.at(base, index, values)
    np.testing.assert_array_equal(result, base)


@pytest.mark.parametrize("dtype", ["uint32", "int64", "float32"])
@pytest.mark.parametrize(("fold", "ufunc"), [("max", np.maximum), ("min", np.minimum), ("mul", np.multiply)])
def test_a_scatter_folds_by_any_reduction(dtype, fold, ufunc):
    base, index, values = numbers(10, dtype), abs(numbers(30, "int64")), numbers(30, dtype, 1)
    result = ow.ops.opweave.scatter(*map(ow.asarray, (base, index, values)), (0,), 0, True, fold)
    ufunc.at(base, index, values)
    np.testing.assert_array_equal(result, base)


def test_an_atomic_addition_keeps_subnormals():
    values = np.full(40, 1e-42, np.float32)
    assert scattered(np.zeros(2, np.float32), np.zeros(40, np.int64), values, accumulate=True)[0] == values.sum()


@pytest.mark.parametrize("row", [(), (300,)], ids=str)
@pytest.mark.parametrize("accumulate", [False, True])
def test_a_deterministic_scatter_keeps_the_order(row, accumulate):
    base, index, values = np.ones((20, *row), np.float32), numbers(40, "int64"), normal((40, *row))
    with ow.context(deterministic=True):
        result = scattered(base, index, values, accumulate=accumulate)
    for at, value in zip(index, values):
        base[at] = base[at] * accumulate + value
    np.testing.assert_array_equal(result, base)


@pytest.mark.parametrize("wild", [20, -21, 2**62])
def test_an_index_out_of_range_raises_and_touches_nothing(wild):
    x, index = numbers((20, 8)), np.array([1, wild, 3])
    with pytest.raises(IndexError, match="out of range"):
        np.asarray(ow.asarray(x)[ow.asarray(index)])
    with pytest.raises(IndexError, match="out of range"):
        scattered(x, index, x[:3], accumulate=True)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_remainder_of_floats_is_exact(dtype):
    limits, rng = np.finfo(dtype), np.random.default_rng(2)
    special = np.array([0, -0.0, 1, 3, np.inf, np.nan, limits.max, limits.tiny, limits.smallest_subnormal * 3], dtype)
    any_bits = np.frombuffer(rng.bytes(60 * special.itemsize), dtype)
    x = np.concatenate([special, any_bits, normal(20, dtype) * 1e6])
    check(lambda xp, x: x[:, None] % x, x)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_halves_round_after_each_operator(dtype):
    x = np.arange(0, 1 << 16, 7, dtype=np.uint16).view(dtype)
    result = np.asarray(ow.asarray(x) * ow.asarray(x[::-1]) + ow.asarray(x))
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(result.astype(np.float32), (x * x[::-1] + x).astype(np.float32))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_math_functions_have_the_cpus_bits(dtype):
    x = np.concatenate([normal(200, dtype) * 10, np.array([0, 1e-40, 1e30, np.inf, np.nan], dtype)])

    def computed(device):
        t = ow.asarray(x, device=device)
        return np.asarray(ow.stack([ow.exp(t), ow.log(t), ow.sin(t), ow.tanh(t), abs(t) ** t]))

    np.testing.assert_array_equal(computed("cuda"), computed("cpu"))

"""A call gives the same with the call cache as without it, whatever calls came before."""

import contextlib
import operator
import random
import threading

import numpy as np
import pytest
from frontend.checks import assert_same, counted, stored
from tiers import small_below, without_credit, without_the_call_cache

import opweave as ow
from opweave.frontend.core import call_cache
from opweave.opset.registry import OPERATORS
from opweave.runtime.settings import SMALL
from opweave.tools.operator_checks.running import called, flattened, strided
from opweave.tools.operator_checks.samples import samples_of, usual_dtype

RNG = np.random.default_rng(0)


def outcome(call, operands):
    """All that can be seen of a call: its error, or its results and which operands they alias."""
    try:
        results = flattened(call())
        tensors = [x for x in results if isinstance(x, ow.Tensor)]
        values = [np.array(x) for x in (*tensors, *operands)]
    except (TypeError, ValueError, IndexError, OverflowError) as error:
        return type(error), []
    steps = [[step for step, extent in zip(x.stride(), x.shape) if extent > 1 and x.size] for x in tensors]
    same = [[x is operand for operand in operands] for x in tensors]
    for x in tensors:
        with contextlib.suppress(ValueError):  # its elements may overlap
            x[...] = 1
    return (len(results), steps, same), values + list(map(np.array, operands))


def require_same(found, expected, label):
    assert found[0] == expected[0], label
    for ours, theirs in zip(found[1], expected[1], strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), label
        if ours.dtype.kind in "fc":
            # Sums may be taken in another order.
            tolerance = 50 * np.finfo(ours.dtype).eps * np.abs(theirs[np.isfinite(theirs)]).max(initial=1)
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance, err_msg=label)
        else:
            np.testing.assert_array_equal(ours, theirs, err_msg=label)


def pending(array):
    with small_below(0):
        return ow.asarray(array).clone()


@pytest.mark.parametrize("name", [name for name in OPERATORS if name.startswith(("aten.", "opweave."))])
def test_each_operator(name):
    op = OPERATORS[name]
    if "uninitialized" in op.tags:
        return

    def of(sample, make):
        operands = []
        return outcome(lambda: called(sample, lambda array: operands.append(make(array)) or operands[-1]), operands)

    for sample in samples_of(op, usual_dtype(op)):
        for make in (ow.asarray, pending, strided):
            with without_the_call_cache():
                expected = of(sample, make)
            # The first call of each kind is learnt, and the second repeated.
            for size in (SMALL, SMALL, 0, 0):
                with small_below(size):
                    require_same(of(sample, make), expected, f"{sample}, {make.__name__}, small below {size}")


BINARY = [operator.add, operator.sub, operator.mul, operator.truediv, operator.floordiv, operator.mod, operator.pow]
BINARY += [operator.lt, operator.eq, operator.and_, operator.lshift, operator.iadd, operator.imul, operator.itruediv]
BINARY += [operator.matmul, ow.maximum, ow.atan2, ow.ops.aten.add, ow.ops.aten.mul, ow.Tensor.copy_]
BINARY += [lambda x, y: y - x, lambda x, y: y**x, lambda x, y: ow.stack([x, y]), lambda x, y: ow.concat([x, y, x])]
BINARY += [lambda x, y: ow.where(x > 0, x, y), lambda x, y: ow.clip(x, y), lambda x, y: ow.asarray([x, y])]
UNARY = [operator.neg, abs, ow.exp, ow.round, ow.sqrt, ow.zeros_like, ow.Tensor.clone, ow.flip, lambda x: x.T]
UNARY += [lambda x: x.astype(ow.int16 if x.dtype is ow.bool else ow.float32), lambda x: x.reshape(-1), ow.tril]
ALONG = [ow.sum, ow.mean, ow.max, ow.argmin, ow.any, ow.prod, ow.Tensor.cumsum, ow.expand_dims, ow.squeeze]
NUMBERS = [0, 1, 2, 3, -1, 200, 2**40, 2**70, 0.0, -0.0, 0.5, 1.0, 2.0, 2.5, True, False, float("nan")]
KEYS = [0, -1, 2, None, ..., slice(1, None), slice(None, None, 2), slice(None, None, -1), slice(2, 1), (..., 0)]
KEYS += [(0, slice(1, 3)), (None, ..., 1), [0, 0], [1, 5], np.int64(1), True, 1.0]


def drawn_call(rng):
    """A function of nothing that makes operands, and the call of them. Few kinds are drawn, so that keys come back."""

    def operand():
        dtype = rng.choice(["float32", "float32", "float64", "int64", "uint8", "bool"])
        shape = rng.choice([(), (1,), (3,), (3,), (4,), (0,), (3, 3), (3, 3), (3, 1), (2, 3)])
        array = np.random.default_rng(rng.randrange(99)).integers(0, 5, shape).astype(dtype)
        make = rng.choice([ow.asarray, ow.asarray, pending, strided, lambda it: ow.asarray(it, copy=True).T])
        return lambda: make(array)

    first, second, kind = operand(), operand(), rng.randrange(9)
    number, key, axis = rng.choice(NUMBERS), rng.choice(KEYS), rng.choice([0, -1, 1, None])
    binary, unary, along = rng.choice(BINARY), rng.choice(UNARY), rng.choice(ALONG)
    calls = [binary, binary, lambda x, _: binary(x, x), lambda x, _: binary(x, number), lambda x, _: unary(x)]
    calls += [lambda x, _: along(x, axis), lambda x, _: x[key], lambda x, y: x.__setitem__(key, y)]
    calls += [lambda x, _: x.__setitem__(key, number if number in range(5) else 1)]
    return lambda: [first(), second()], calls[kind], f"{kind} {binary} {unary} {along} {number!r} {key} {axis}"


@pytest.mark.parametrize("seed", range(4))
def test_drawn_calls(seed):
    rng = random.Random(seed)
    for _ in range(600):
        make, call, label = drawn_call(rng)

        def run(make=make, call=call):
            operands = make()
            return outcome(lambda: call(*operands), operands)

        with without_the_call_cache(), ow.context(device="reference"):
            expected = run()
        for size in (SMALL, SMALL, 0):
            with small_below(size), without_credit():
                require_same(run(), expected, f"{label} of {make()}, small below {size}")


@pytest.mark.parametrize("make", [stored, pending])
def test_no_entry_and_no_plan_is_made_for_a_new_index_or_length(make):
    array = np.arange(4000.0)
    x = make(array)

    def step(i):
        x[i] = 2 * i
        return float(x[i]) + float((x[1 : i + 2] + x[: i + 1]).sum())

    for i in range(200):
        step(i)
    entries = len(call_cache.entries)
    with counted() as grown:
        last = [step(i) for i in range(200, 3000)][-1]
    array[:3000] *= 2
    assert last == array[2999] + (array[1:3001] + array[:3000]).sum()
    assert (len(call_cache.entries), grown["plans_bound"], grown["kernels_launched"]) == (entries, 0, 0)


def test_a_line_whose_sizes_keep_changing_stops_making_plans():
    array = np.arange(60_000.0)
    x = stored(array)
    with counted() as grown:
        sums = [float((x[i:] * 2).sum()) for i in range(400)]
    assert sums == [2 * array[i:].sum() for i in range(400)]
    assert 0 < grown["plans_bound"] < 70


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


def test_another_threads_write_during_a_first_call_is_not_learnt():
    writers = [threading.Thread(target=lambda: first.__iadd__(1))]

    @call_cache.memoised
    def doubled(x):
        if writers:
            writers[0].start()
            writers.pop().join()
        return x * 2

    first, second = (stored(np.ones(2 * SMALL)) for _ in range(2))
    assert [float(doubled(x)[0]) for x in (first, second)] == [4, 2]

import copy
import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from frontend.checks import assert_same, counted, stored

import opweave as ow

aten = ow.ops.aten
MANY = 200_000


def assert_uniform(unit):
    """Kolmogorov and Smirnov's test, at a level of 0.001."""
    unit = np.sort(np.asarray(unit, np.float64).ravel())
    assert np.abs(unit - (np.arange(unit.size) + 0.5) / unit.size).max() < 1.95 / math.sqrt(unit.size)


def assert_frequencies(labels, weights):
    expected = np.asarray(weights) / np.sum(weights) * labels.size
    counts = np.bincount(np.asarray(labels).ravel(), minlength=len(weights))
    assert np.all(np.abs(counts - expected) <= 4.5 * np.sqrt(expected))


@pytest.mark.parametrize(
    ("key", "block", "expected"),
    [
        (0, 0, 0x6B200159_99BA4EFE),
        (2**64 - 1, 2**64 - 1, 0x1CB996FC_BB002BE7),
        (0x13198A2E_03707344, 0x243F6A88_85A308D3, 0xC4923A9C_483DF7A0),
    ],
)
def test_the_published_answers_of_threefry(each_path, key, block, expected):
    rng = ow.random.default_rng()
    rng.bit_generator.state = key, (block - 37) % 2**64
    assert int(rng.integers(2**64, size=70, dtype=ow.uint64)[37]) == expected


def test_an_element_depends_only_on_the_seed_and_its_number(each_path):
    with ow.context(device="cpu", fuse="always", threads=3):
        whole = np.asarray(ow.random.default_rng(5).random(MANY))
    rng = ow.random.default_rng(5)
    assert_same(rng.random((3, 7)), whole[:21].reshape(3, 7))
    assert_same(rng.random(MANY - 21)[::-997], whole[21:][::-997])


@pytest.mark.parametrize("dtype", [ow.float32, ow.float64])
def test_uniform_and_normal(dtype):
    rng = ow.random.default_rng(0)
    assert_uniform((rng.uniform(-1, 3, 8000, dtype=dtype) + 1) / 4)
    normal = np.asarray((rng.normal(2, 3, MANY, dtype=dtype) - 2) / 3, np.float64)
    assert_uniform(np.vectorize(math.erfc)(normal / math.sqrt(2)) / 2)
    assert 4 < np.abs(normal).max() < 6
    other = np.asarray((ow.random.default_rng(1).normal(2, 3, MANY, dtype=dtype) - 2) / 3)
    assert np.abs(np.corrcoef([normal[1:], normal[:-1], other[1:]]) - np.eye(3)).max() < 4 / math.sqrt(MANY)


def test_halves_never_round_up_to_one():
    unit = np.asarray(ow.random.default_rng(0).random(5000, ow.bfloat16).astype(ow.float32))
    assert np.array_equal(np.unique(unit), np.arange(256) / 256)


def test_integers_favour_no_value():
    rng = ow.random.default_rng(0)
    assert_frequencies(rng.integers(-3, 3, 8000, endpoint=True) + 3, [1] * 7)
    # A remainder of 64 bits would favour the low values, and a product of them the multiples of 3.
    huge = np.asarray(rng.integers(3 << 62, size=5000, dtype=ow.uint64))
    assert_uniform(huge / float(3 << 62))
    assert_frequencies((huge % 3).astype(int), [1] * 3)


def test_weighted_choices():
    rng, weights, count = ow.random.default_rng(0), [0, 1, 0, 5, 2.0, 0], 1500
    assert_frequencies(rng.choice(6, count, p=weights), weights)
    assert_frequencies(rng.categorical(ow.log(ow.asarray(weights))[:, None], axis=0, size=(count, 1)), weights)
    assert_frequencies(np.repeat(range(6), rng.multinomial(count // 3, weights, 3).sum(0)), weights)
    assert_frequencies(rng.bernoulli(0.25, count).astype(ow.int64), [3, 1])
    assert_frequencies(np.array([rng.choice(6, 3, False, weights).tolist()[0] for _ in range(50)]), weights)
    assert sorted(rng.choice([9, 8, 7, 6, 5, 4], 3, False, weights).tolist()) == [5, 6, 8]
    with pytest.raises(IndexError, match="a probability is negative"):
        rng.choice(2, p=[2, -1]).tolist()


def test_permutations():
    rng = ow.random.default_rng(0)
    order = np.asarray(rng.permutation(2000))
    assert sorted(order) == list(range(2000))
    assert_uniform(order[:100] / 2000)
    rng.shuffle(rows := ow.arange(40).reshape(20, 2))
    assert sorted(rows.tolist()) == np.arange(40).reshape(20, 2).tolist() != rows.tolist()


def test_dropout_is_one_kernel_and_new_draws_compile_nothing():
    x = stored(np.ones(MANY, np.float32))
    ow.random.seed(0)
    ow.evaluate(*aten.native_dropout(x, 0.5, True))
    with counted() as growth:
        result, mask = aten.native_dropout(x, 0.2, True)
        ow.evaluate(result, mask)
    assert (growth["kernels_launched"], growth["graphs_compiled"]) == (1, 0)
    assert_same(result, np.asarray(mask) * np.float32(1.25))
    assert_frequencies(np.asarray(mask).astype(int), [1, 4])
    assert ow.nn.dropout(x, training=False) is x
    assert not ow.nn.dropout(x[:9], 1.0).any()


def test_threads_never_share_a_counter():
    rng = ow.random.default_rng(3)
    with ThreadPoolExecutor(4) as pool:
        draws = list(pool.map(lambda _: np.asarray(rng.random(5, ow.float64)), range(200)))
    assert_same(np.sort(np.concatenate(draws)), np.sort(np.asarray(ow.random.default_rng(3).random(1000, ow.float64))))


def test_a_copy_continues_the_stream():
    rng = ow.random.default_rng(3)
    rng.random(4)
    copies = copy.deepcopy(rng), pickle.loads(pickle.dumps(rng))
    assert copies[0].random(3).tolist() == copies[1].random(3).tolist() == rng.random(3).tolist()


def test_jit_draws_what_the_plain_function_would():
    rng = ow.random.default_rng()

    def step(x, p):
        ow.random.random(3)  # unused, but it moves the counter
        fixed = ow.random.default_rng(7).random(x.shape)
        return ow.nn.dropout(x * 2.5, p) + rng.normal(x, p) + aten.rand.default(x.shape) + fixed

    def results(function):
        ow.random.seed(1)
        rng.seed(2)
        return [function(ow.ones(6), p).tolist() for p in (0.5, 0.5, 0.25)], ow.random.random(2).tolist()

    assert results(ow.jit(step)) == (expected := results(step))
    assert expected[0][0] != expected[0][1]


def test_export_refuses_a_draw():
    with pytest.raises(ValueError, match="cannot export a function that uses a random generator"):
        ow.export(lambda x: ow.nn.dropout(x), ow.ones(3))


@pytest.mark.parametrize(
    ("bad_call", "message"),
    [
        (lambda rng: rng.seed(-1), "seed: the seed must be from 0"),
        (lambda rng: rng.random(3, ow.int32), "random: .*not defined for int32"),
        (lambda rng: rng.integers(3, 3), "integers: .*no integer from 3"),
        (lambda rng: rng.normal([0.0, 1.0], size=3), "normal: .*do not broadcast"),
        (lambda rng: rng.bernoulli(math.nan), "bernoulli: a probability"),
        (lambda rng: rng.choice(3, 4, replace=False), "choice: cannot choose 4 of 3"),
        (lambda rng: aten.rand.generator([1], generator=np.random.default_rng()), "expected an ow.random.Generator"),
    ],
)
def test_a_bad_call_raises_and_draws_nothing(bad_call, message):
    rng = ow.random.default_rng(1)
    with pytest.raises((TypeError, ValueError), match=message):
        bad_call(rng)
    assert rng.bit_generator.state == (1, 0)

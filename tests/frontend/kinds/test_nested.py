"""Nested tensors, against NumPy on each sequence alone."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import opweave as ow
from opweave import nested, nn

EXAMPLE = runpy.run_path(Path(__file__).parents[3] / "examples/nested_transformer.py")
LENGTHS = (3, 40, 1, 17, 3)


def batch(lengths=LENGTHS, shape=(6,), seed=0):
    rng = np.random.default_rng(seed)
    arrays = [rng.standard_normal((length, *shape), np.float32) for length in lengths]
    return nested.from_list(arrays), arrays


def assert_sequences(result, expected, tolerance=1e-5):
    for got, wanted in zip(result, expected, strict=True):
        assert got.shape == np.shape(wanted)
        np.testing.assert_allclose(np.asarray(got), wanted, rtol=tolerance, atol=tolerance)


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def attention(q, k, v, is_causal=False):
    scores = q @ k.mT / q.shape[-1] ** 0.5
    return softmax(np.where(np.tri(*scores.shape[-2:]) + (not is_causal), scores, -np.inf), -1) @ v


W = np.linspace(-1, 1, 240, dtype=np.float32).reshape(40, 6)
# On the batch, and on one sequence.
CASES = {
    "pointwise": (lambda x: ow.where(x > 0, x * x, 2) + W[0], lambda a: np.where(a > 0, a * a, 2) + W[0]),
    "positions": (lambda x: x + W, lambda a: a + W[: len(a)]),
    "centred": (lambda x: x - x.mean(1, keepdims=True), lambda a: a - a.mean(0)),
    "linear": (lambda x: nn.linear(x, W, W[:, 0]), lambda a: a @ W.T + W[:, 0]),
    "layer_norm": (lambda x: nn.layer_norm(x, 6, eps=0), lambda a: (a - a.mean(1)[:, None]) / a.std(1)[:, None]),
    "rms_norm": (lambda x: nn.rms_norm(x, 6, eps=0), lambda a: a / np.sqrt((a * a).mean(1))[:, None]),
    "norm": (lambda x: ow.linalg.vector_norm(x, axis=1), lambda a: np.linalg.norm(a, axis=0)),
    "softmax": (lambda x: nn.softmax(x, -1), lambda a: softmax(a, -1)),
    "ragged softmax": (lambda x: nn.softmax(x.mT, -1), lambda a: softmax(a.T, -1)),
    "cumsum": (lambda x: ow.cumulative_sum(x, axis=1), lambda a: a.cumsum(0)),
    "sum of features": (lambda x: x.mT.sum(1), lambda a: a.sum(1)),
    "sum": (lambda x: x.sum((1, 2)), lambda a: a.sum()),
    "max": (lambda x: ow.max(x - 9, axis=1), lambda a: a.max(0) - 9),
    "argmin": (lambda x: ow.argmin(x.mT + 9, axis=2), lambda a: a.argmin(0)),
    "all": (lambda x: ow.all(x > -1, axis=1), lambda a: (a > -1).all(0)),
    "std": (lambda x: ow.std(x, axis=1), lambda a: a.std(0)),
    "views": (lambda x: x.reshape(5, -1, 2, 3).permute(0, 3, 1, 2)[:, 1:, :, 0], lambda a: a[:, 1:3].T),
    "new axes": (lambda x: x[:, None].expand(5, 2, 40, 6)[..., None].squeeze(-1), lambda a: np.stack([a, a])),
    "cat": (lambda x: ow.concat([x, ow.ones_like(x)], axis=-1), lambda a: np.hstack([a, np.ones_like(a)])),
    "embedding": (lambda x: nn.embedding((x[..., 0] > 0).astype(ow.int64), W), lambda a: W[(a[:, 0] > 0) * 1]),
}


@pytest.mark.parametrize("name", CASES)
def test_an_operator_gives_what_it_does_on_each_sequence(name):
    (x, arrays), (ours, theirs) = batch(), CASES[name]
    assert_sequences(ours(x), map(theirs, arrays))


def test_a_reduction_of_everything_counts_only_tokens():
    x, arrays = batch()
    np.testing.assert_allclose(x.mean((0, 1)), np.concatenate(arrays).mean(0), atol=1e-6)
    np.testing.assert_allclose(float(ow.var(x)), np.concatenate(arrays).var(), rtol=1e-5)


def test_conversions_and_writes():
    x, arrays = batch()
    padded = np.asarray(nested.to_padded(x, -1, length=41))
    assert padded.shape == (5, 41, 6) and (padded == -1).sum() == (5 * 41 - sum(LENGTHS)) * 6
    assert_sequences(nested.from_padded(padded, LENGTHS), arrays)
    assert_sequences(x[1:4], arrays[1:4])
    values = nested.values(x).clone()
    y = nested.from_values(values, nested.offsets(x))
    y[2:, :, 0] = 7
    y += 1
    assert nested.lengths(y) == LENGTHS and np.asarray(values[:, 0] == 8).nonzero()[0].tolist() == list(range(43, 64))


@pytest.mark.parametrize("lengths", [(0, 2, 0), (0, 0)])
def test_empty_sequences(lengths):
    x, arrays = batch(lengths)
    assert_sequences(x.sum(1), [a.sum(0) for a in arrays])
    assert_sequences(nn.softmax(x, 1), [softmax(a, 0) for a in arrays])
    assert np.isnan(np.asarray(x.mean(1))[0]).all()
    with pytest.raises(ValueError, match=r"empty|size 0"):
        ow.max(x, axis=1)


def test_a_nan_stays_in_its_sequence():
    x, arrays = batch()
    x[0][0] = np.nan
    assert_sequences(nn.scaled_dot_product_attention(x, x, x)[1:], [attention(a, a, a) for a in arrays[1:]])


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_causal_attention_to_other_lengths(device, request):
    if device == "cuda":
        request.getfixturevalue("checked_cuda")
    with ow.context(device=device, fuse="always"):
        (q, queries), (k, keys) = batch((3, 5, 2), (2, 8)), batch((9, 1, 6), (2, 8), seed=1)
        q, k = q.transpose(1, 2), k.transpose(1, 2)
        result = nn.scaled_dot_product_attention(q, k, k, is_causal=True)
        pairs = ((a.swapaxes(0, 1), b.swapaxes(0, 1)) for a, b in zip(queries, keys))
        assert_sequences(result, [attention(a, b, b, is_causal=True) for a, b in pairs])


def test_gradients_are_those_of_a_loop():
    def score(x, w, axis):
        h = x @ w
        return (nn.scaled_dot_product_attention(h, h, x) * nn.softmax(h, axis)).mean(axis).square().sum()

    (x, arrays), w = batch((3, 20, 1)), ow.asarray(W[::7])
    expected = ow.grad(lambda w: sum(score(ow.asarray(a), w, 0) for a in arrays))(w)
    with ow.context(fuse="never"):
        np.testing.assert_allclose(ow.grad(lambda w: score(x, w, 1))(w), expected, rtol=1e-4, atol=1e-6)
        np.testing.assert_allclose(ow.jit(score)(x, w, 1), score(x, w, 1), rtol=1e-6)
        score(x, w.requires_grad_(), 1).backward()
        np.testing.assert_allclose(w.grad, expected, rtol=1e-4, atol=1e-6)


def test_the_layer_matches_the_padded_one_and_new_lengths_compile_nothing():
    rng = np.random.default_rng(0)
    w, compiled = EXAMPLE["weights"](64, rng), []
    for _ in range(8):
        x = nested.from_list(EXAMPLE["sequences"](12, 64, rng))
        with ow.context(fuse="always"):
            ow.evaluate(result := EXAMPLE["layer"](x, w))
        compiled.append(ow.stats()["graphs_compiled"])
    assert compiled[0] < compiled[3] == compiled[-1]
    with ow.context(fuse="never"):
        padded, mask = EXAMPLE["padded_with_mask"](x[:4])
        assert EXAMPLE["difference"](result[:4], EXAMPLE["layer"](padded, w, mask)) < 1e-5


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("aten.sort", lambda x: x.sort()),
        ("aten.matmul", lambda x: x @ x.mT),
        ("aten.view", lambda x: x.reshape(-1, 6)),
        ("aten.select", lambda x: x[:, 0]),
        ("aten.sum", lambda x: x.sum(0)),
        ("aten.copy_", lambda x: ow.zeros(x.shape).copy_(x)),
        ("batch_norm", lambda x: nn.batch_norm(x.mT, ow.zeros(6), ow.ones(6), training=True)),
        ("pool", lambda x: nn.adaptive_avg_pool1d(x.mT, 1)),
        ("complex", lambda x: x * 1j),
        ("array", np.asarray),
    ],
)
def test_what_is_lacking_names_the_conversion(name, function):
    with pytest.raises(TypeError, match=r"nested tensor.*ow\.nested\.to_padded") as error:
        function(batch()[0])
    assert name in str(error.value)


@pytest.mark.parametrize(
    ("message", "function"),
    [
        ("different lengths", lambda x: x + batch(LENGTHS[::-1])[0]),
        ("does not broadcast", lambda x: x + ow.ones((39, 6))),
        ("never fall", lambda x: nested.from_values(W, [0, 30, 20, 40])),
        ("from 0 to 40", lambda x: nested.from_values(W, [0, 41])),
        ("from 0 to 6", lambda x: nested.from_padded(W[:2], [7, 1])),
        ("differ only", lambda x: nested.from_list([W, W.T])),
        ("less than the longest", lambda x: nested.to_padded(x, length=39)),
    ],
)
def test_bad_input(message, function):
    with pytest.raises(ValueError, match=message):
        function(batch()[0])

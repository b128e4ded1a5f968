"""`vmap`, `autocast`, `grad`, `jvp` and `jit` inside each other."""

import itertools

import numpy as np
import pytest

import opweave as ow

RNG = np.random.default_rng(0)
# Small integers, so that bfloat16 holds every product and sum, and only the one rounding of W shows.
X = RNG.integers(-1, 2, (3, 4)).astype(np.float32)
ROUNDED = RNG.choice([-1.0, 1.0], (4, 2))
W = (ROUNDED * (1 + 2**-11)).astype(np.float32)


def cubes(x):
    out = ow.zeros(3)
    out[1:] = x @ ow.asarray(W)
    return (out * out * out).sum()


TRANSFORMS = {
    "vmap": ow.vmap,
    "jit": ow.jit,
    "autocast": ow.autocast(ow.bfloat16),
    "grad": lambda f: ow.grad(lambda x: f(x).sum()),
    "jvp": lambda f: lambda x: ow.jvp(f, (x,), (ow.ones_like(x),))[1],
}


@pytest.mark.parametrize("order", list(itertools.permutations(TRANSFORMS)), ids="-".join)
def test_every_order(order):
    f = cubes
    for name in order:
        f = TRANSFORMS[name](f)
    # The Hessian of each example, times ones.
    expected = (6 * (X @ ROUNDED) * ROUNDED.sum(0)) @ ROUNDED.T
    for scale in (1, 2):
        np.testing.assert_array_equal(f(ow.asarray(X * scale)), (expected * scale).astype(np.float32), strict=True)


def test_per_example_gradients_launch_as_many_kernels_for_any_batch():
    def loss(weights, x, label):
        return ow.nn.cross_entropy(ow.tanh(x @ weights[0]) @ weights[1], label)

    first, second = RNG.standard_normal((128, 96)) / 10, RNG.standard_normal((96, 10))
    weights, launches = [ow.asarray(first), ow.asarray(second)], []
    for size in (32, 64):
        x, labels = RNG.standard_normal((size, 128)), RNG.integers(0, 10, size)
        before = ow.stats()["kernels_launched"]
        ow.evaluate(gradients := ow.vmap(ow.grad(loss), (None, 0, 0))(weights, x, labels))
        launches.append(ow.stats()["kernels_launched"] - before)

        hidden = np.tanh(x @ first)
        odds = np.exp(hidden @ second)
        slopes = odds / odds.sum(1, keepdims=True) - np.eye(10)[labels]
        np.testing.assert_allclose(gradients[1], hidden[:, :, None] * slopes[:, None], atol=1e-12)
        np.testing.assert_allclose(
            gradients[0], x[:, :, None] * (slopes @ second.T * (1 - hidden**2))[:, None], atol=1e-12
        )
    assert 0 < launches[0] == launches[1] < 32


def written_through_views(x):
    out = ow.ones((2, 3))
    early, product = out[1], out[0] * x[0]
    out[:, 1:] = x[:, :2] * 2
    out[0, ow.asarray([2, 0])] += x[1, 1:]
    out.T.mul_(x.T)
    other = ow.ones(4)
    other[1:].add_(x[0])
    product = product * other[1:]
    return (early * out[0] + product).sum()


# Mostly where a derivative is not that of the operator's parts, as at ties, at zero, and for a padding row.
KINKS = {
    "max": lambda x: ow.ops.aten.max.dim(x, 1)[0].sum(),
    "pool": lambda x: ow.nn.max_pool1d(x, 3).sum(),
    "norm": lambda x: ow.linalg.vector_norm(x - 1),
    "embedding": lambda x: ow.nn.embedding(ow.asarray([0, 1, 1, 0, 1]), x, 0, scale_grad_by_freq=True).sum(),
    "attention": lambda x: ow.nn.scaled_dot_product_attention(x, ow.eye(2, 3), x, is_causal=True).sum(),
    "detach": lambda x: (x * x.detach()).sum(),
    "writes": written_through_views,
}


@pytest.mark.parametrize("name", KINKS)
def test_gradients_inside_and_outside_are_those_of_a_loop(name):
    f, x = KINKS[name], ow.asarray([[[1.0, 1, 1], [1, 1, 1]], [[0, 2, 2], [3, 1, 3]]])
    expected = np.stack([ow.grad(f)(example) for example in x])
    np.testing.assert_allclose(ow.vmap(ow.grad(f))(x), expected, rtol=1e-6, atol=1e-6)
    np.testing.assert_allclose(ow.grad(lambda x: ow.vmap(f)(x).sum())(x), expected, rtol=1e-6, atol=1e-6)
    ow.vmap(f)(x.requires_grad_()).sum().backward()
    np.testing.assert_allclose(x.grad, expected, rtol=1e-6, atol=1e-6)


def test_the_backward_pass_has_the_dtypes_of_the_forward_pass():
    w, seen = ow.asarray(W).requires_grad_(), []
    with ow.autocast(ow.bfloat16):
        product = ow.asarray(X) @ w
        product.register_hook(lambda grad: seen.append(grad.dtype))
        with ow.autocast(enabled=False):
            exact = (ow.asarray(W) @ w.T).sum()
        (product.sum() + exact).backward()
    assert (seen, w.grad.dtype) == ([ow.bfloat16], ow.float32)
    np.testing.assert_allclose(w.grad, X.sum(0)[:, None] + W.sum(0), rtol=1e-6, atol=1e-6)

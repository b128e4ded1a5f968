"""Derivatives of functions that are smooth where their parts are not. `hard_points` checks each operator alone."""

import numpy as np
import pytest

import opweave as ow
from opweave import linalg

RNG = np.random.default_rng(0)
ORTHONORMAL = np.linalg.qr(RNG.normal(size=(6, 3)))[0]
UNITARY = np.linalg.qr(RNG.normal(size=(3, 3)) + 1j * RNG.normal(size=(3, 3)))[0]
SINGULAR = [np.array([[3.0, 6], [1, 2]]), np.ones((3, 3)), np.zeros((2, 2)), np.diag([1.0, 1, 0]), np.zeros((1, 1))]


def weighted(x):
    return (x * ow.asarray(np.cos(np.arange(x.size) + 1.0).reshape(x.shape))).sum().real


def differences(function, a, step=1e-6):
    """The gradient of a NumPy function, as PyTorch defines it for complex numbers."""
    gradient = np.zeros_like(a)
    for at in np.ndindex(a.shape):
        for direction in (1, 1j)[: 1 + np.iscomplexobj(a)]:
            (change := np.zeros_like(a))[at] = direction * step
            gradient[at] += direction * (function(a + change) - function(a - change)) / (2 * step)
    return gradient


def check(function, a):
    def loss(x):
        return weighted(function(x))

    expected, x = differences(lambda a: float(loss(ow.asarray(a))), a), ow.asarray(a)
    gradient, batch = ow.grad(loss), ow.stack([x, x])
    mapped = ow.vmap(gradient)(batch)[1], ow.grad(lambda batch: ow.vmap(loss)(batch).sum())(batch)[1]
    for found in (gradient(x), ow.jit(gradient)(x), *mapped):
        np.testing.assert_allclose(found, expected, atol=1e-7, equal_nan=False)
    np.testing.assert_allclose(float(ow.jvp(loss, (x,), (x + 1,))[1]), np.vdot(expected, a + 1).real, atol=1e-6)


@pytest.mark.parametrize("a", [np.eye(2), ORTHONORMAL, ORTHONORMAL.T.copy(), UNITARY[:, :2].copy()])
def test_pseudo_inverses_where_singular_values_repeat(a):
    check(linalg.pinv, a)
    check(lambda x: linalg.lstsq(x, ow.ones(len(a), dtype=x.dtype)).solution, a)


@pytest.mark.parametrize("values", [(2, 2, 0.5), (2, 0.5, 0.5), (2, 1.5, 0)])
def test_a_pseudo_inverse_that_cuts_values_off(values):
    check(lambda x: linalg.pinv(x, rtol=0.5), ORTHONORMAL[:4] @ np.diag(values) @ UNITARY)
    check(lambda x: linalg.pinv(x, rtol=0.5), np.diag(np.array(values, float)))


@pytest.mark.parametrize("a", [*SINGULAR, np.eye(3), UNITARY, UNITARY * [1, 2, 0]])
def test_determinants_and_their_second_derivatives(a):
    check(linalg.det, a)
    check(ow.grad(lambda x: linalg.det(x).real), a)


def test_a_third_derivative_of_the_determinant_at_the_identity():
    check(ow.grad(lambda x: weighted(ow.grad(linalg.det)(x))), np.eye(3))


def test_norms_and_spectra_where_values_repeat():
    check(lambda x: linalg.matrix_norm(x, ord="nuc"), ORTHONORMAL)
    check(lambda x: linalg.svdvals(x).log().sum(), ORTHONORMAL)
    check(lambda x: linalg.eigvalsh(x + x.T).exp().sum(), np.eye(3))


@pytest.mark.parametrize("function", [lambda x: linalg.slogdet(x)[1], lambda x: linalg.qr(x)[1]])
def test_a_singular_matrix_leaves_the_rest_of_its_batch_alone(function):
    regular = np.array([[2.0, 1], [1, 3]])
    found = ow.vmap(ow.grad(lambda x: function(x).sum()))(ow.asarray(np.stack([np.zeros((2, 2)), regular])))
    assert np.isnan(found[0]).all()
    np.testing.assert_allclose(
        found[1], differences(lambda a: float(function(ow.asarray(a)).sum()), regular), atol=1e-7
    )


def test_cross_entropy_of_a_saturated_sigmoid(each_path):
    def loss(x):
        return ow.nn.binary_cross_entropy(ow.nn.sigmoid(x), ow.asarray([1.0, 0.0, 1.0]), reduction="sum")

    x = ow.asarray([17.0, -200.0, 0.0])
    for gradient in (ow.grad(loss), ow.jit(ow.grad(loss))):
        np.testing.assert_allclose(gradient(x), [0, 0, -0.5], atol=1e-7)


def test_second_derivatives_of_losses():
    x, zeros = ow.asarray([0.0, 200.0, -200.0]), ow.zeros(3)
    for loss, expected in ((ow.nn.binary_cross_entropy_with_logits, 0.25), (ow.nn.smooth_l1_loss, 1)):
        found = ow.hessian(lambda x, loss=loss: loss(x, zeros, reduction="sum"))(x)
        np.testing.assert_allclose(found, np.diag([expected, 0, 0]), atol=1e-7)


@pytest.mark.parametrize("queries", [2, 40])
def test_attention_gives_zeros_for_scores_that_are_all_minus_infinity(each_path, queries):
    rng = np.random.default_rng(0)
    q, k, v = (rng.uniform(1, 2, (2, count, 16)).astype("float32") for count in (queries, 110, 110))
    q[:, 1, 0] = -np.inf
    weights = np.exp(q.astype("float64") @ k.mT / 4)
    with np.errstate(invalid="ignore"):
        plain = weights / weights.sum(-1, keepdims=True) @ v
    q, k, v = map(ow.asarray, (q, k, v))
    np.testing.assert_allclose(ow.nn.scaled_dot_product_attention(q, k, v), np.nan_to_num(plain), rtol=1e-5)
    # Written out, it keeps the NaN of its softmax.
    np.testing.assert_allclose(ow.nn.softmax(q @ k.mT / 4, -1) @ v, plain, rtol=1e-5)

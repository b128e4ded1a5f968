"""Where ATen's rules for scalars and accumulators differ from NumPy's, and halves with large counts."""

import operator

import numpy as np
import pytest

import opweave as ow

torch = pytest.importorskip("torch")

from opweave.tools.operator_checks.oracles.pytorch import from_torch, to_torch  # noqa: E402

aten = ow.ops.aten
MANY = 70_000


def assert_equal(found, expected):
    found = np.asarray(found)
    assert found.dtype == expected.dtype
    np.testing.assert_array_equal(found.astype("float64"), expected.astype("float64"))


@pytest.mark.parametrize("half", [ow.float16, ow.bfloat16])
def test_a_scalar_is_rounded_first_only_outside_aten(each_path, half):
    a = np.random.default_rng(0).uniform(-900, 900, 40).astype(half.numpy)
    x = ow.asarray(a)
    # An exact number comes first, so that the later calls could meet what the cache has learnt from it.
    for number in (2.0, 1e5, 0.3337, 2049):
        for name, function in (("mul", operator.mul), ("div", operator.truediv)):
            expected = from_torch(function(to_torch(a), number))
            assert_equal(getattr(aten, name).Tensor(x, number), expected)
            assert_equal(getattr(aten, name).Scalar(x, number), expected)
            assert_equal(getattr(aten, name)(x, ow.asarray(number)), expected)
            assert_equal(getattr(aten, f"{name}_")(x.clone(), number), expected)
            with np.errstate(over="ignore"):
                rounded = function(a, a.dtype.type(number))
            assert_equal(function(x, number), rounded)
            assert_equal(ow.jit(function)(x, number), rounded)
            assert_equal(function(x.clone().requires_grad_(), number).detach(), rounded)


@pytest.mark.parametrize("axis", [0, 1])
def test_only_atens_scans_of_float32_run_in_float64(each_path, axis):
    terms = np.ones((3, 40), "float32")
    terms[:, 0] = 2**24
    factors = np.tile(np.float32([1e30, 1e30, 1e-30, 1e-30]), (3, 10))
    for name, a in (("cumsum", terms), ("cumprod", factors)):
        a = a if axis else a.T.copy()
        assert_equal(getattr(aten, name)(ow.asarray(a), axis), from_torch(getattr(to_torch(a), name)(axis)))
        with np.errstate(over="ignore"):
            assert_equal(getattr(ow.asarray(a), name)(axis), getattr(a, name)(axis))


LOSSES = {
    "mean": lambda nn, x, labels: x.mean(),
    "mse_loss": lambda nn, x, labels: nn.mse_loss(x, x.detach() * 0 + 2),
    "l1_loss": lambda nn, x, labels: nn.l1_loss(x, x.detach() * 0, weight=x.detach() * 0 + 1),
    "smooth_l1_loss": lambda nn, x, labels: nn.smooth_l1_loss(x, x.detach() * 0),
    "binary_cross_entropy": lambda nn, x, labels: nn.binary_cross_entropy(x, x.detach() * 0),
    "with_logits": lambda nn, x, labels: nn.binary_cross_entropy_with_logits(x, x.detach() * 0),
    "nll_loss": lambda nn, x, labels: nn.nll_loss(x, labels, x[0].detach() * 0 + 3),
    "cross_entropy": lambda nn, x, labels: nn.cross_entropy(x, labels, label_smoothing=0.25),
    "probabilities": lambda nn, x, labels: nn.cross_entropy(x, x.detach() * 0 + x.detach()[0] * 2),
    "lookups": lambda nn, x, labels: x[labels].mean(),
}


@pytest.mark.parametrize("name", LOSSES)
def test_a_loss_of_many_halves_is_rounded_once(name):
    rng = np.random.default_rng(0)
    a, labels = rng.uniform(0.1, 0.9, (MANY, 2)).astype("float16"), rng.integers(0, 2, MANY)
    wide = torch.tensor(a, dtype=torch.float64, requires_grad=True)
    (expected := LOSSES[name](torch.nn.functional, wide, torch.tensor(labels))).backward()
    loss, gradient = ow.value_and_grad(lambda x: LOSSES[name](ow.nn, x, ow.asarray(labels)))(ow.asarray(a))
    assert loss.dtype is gradient.dtype is ow.float16
    np.testing.assert_allclose(float(loss), expected.item(), rtol=2**-10)
    # Most of these gradients are subnormal, in steps of 2 ** -24. A lookup adds up many that were rounded so.
    np.testing.assert_allclose(gradient, wide.grad, rtol=2**-7 if name == "lookups" else 2**-10, atol=2**-24)


def test_a_square_in_a_loss_may_exceed_a_half():
    x = np.float16([300, 0, 0, 0])
    assert float(ow.nn.mse_loss(ow.asarray(x), ow.zeros(4, dtype=ow.float16))) == np.float16(300**2 / 4)


def test_the_mean_of_a_product_under_autocast_has_a_gradient():
    x, w = ow.ones((MANY, 2)), ow.ones((2, 1))
    gradient = ow.grad(ow.autocast(ow.float16)(lambda w: (x @ w).mean()))(w)
    np.testing.assert_allclose(gradient, np.ones((2, 1)), rtol=2**-8)

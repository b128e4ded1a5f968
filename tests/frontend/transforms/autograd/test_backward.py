"""PyTorch's habit, against PyTorch: each program runs on both libraries."""

import gc

import numpy as np
import pytest
from frontend.checks import counted

import opweave as ow

torch = pytest.importorskip("torch")


def operands(dtype=np.float64):
    rng = np.random.default_rng(0)
    re, im = rng.standard_normal((2, 2, 3, 4))
    return list(re + 1j * im if dtype is np.complex128 else re)


def leaves(xp, arrays):
    return [xp.asarray(array.copy()).requires_grad_() for array in arrays]


def saved_then_written(xp, x, y):
    z = x * 1
    product = z.clone() * y
    z += y
    return product * z


def written_through_views(xp, x, y):
    z = x * y
    column, row = z[:, 1], z[0]
    row *= y[1]
    z.T[2:, 1:] = x[:2, :2].exp()
    z.reshape(-1)[3:9:2] += x[0, :3]
    return z.sum() * column


def plain_becomes_tracked(xp, x, y):
    total = xp.zeros((3, 4), dtype=x.dtype)
    earlier = total[1:]
    total += x
    total[2, 1:] += y[0, 1:]
    return earlier * earlier


def view_of_plain_is_written(xp, x, y):
    out = xp.ones((2, 4), dtype=x.dtype)
    out[0].copy_(x[0] * y[1])
    return out * out


def indexed(xp, x, y):
    z, rows = x * y, xp.asarray([2, 0])
    z[rows] = y[:2] * 2
    z[z.real > 0.5] = 1.0
    return z[rows, xp.asarray([1, 1])].sum() + x[xp.asarray([1, 1, 0])]


def overwritten(xp, x, y):
    z = x * y
    z[1] = 0
    z.detach()[0] = 2
    return z * x.detach()


def diagonal_and_strided(xp, x, y):
    z = x * y
    xp.ops.aten.diagonal(z, 1).copy_(y[:, 0])
    xp.ops.aten.as_strided(z[1], (2,), (2,)).mul_(x[0, 0])
    return z * z


def parts_written(xp, x, y):
    z = x * y
    z.real[0] = y.imag[1]
    z.conj()[1:, 2] = x[0, :2]
    z.imag *= 3
    return z * abs(z)


PROGRAMS = [saved_then_written, written_through_views, plain_becomes_tracked, view_of_plain_is_written, indexed]
PROGRAMS += [overwritten, diagonal_and_strided]
CASES = [(it, np.float64) for it in PROGRAMS]
CASES += [(it, np.complex128) for it in (written_through_views, indexed, parts_written)]


@pytest.mark.parametrize(("program", "dtype"), CASES)
def test_first_and_second_derivatives_through_writes(program, dtype):
    def derivatives(xp):
        inputs = leaves(xp, operands(dtype))
        loss = program(xp, *inputs).sin().real.sum()
        first = xp.autograd.grad(loss, inputs, create_graph=True, allow_unused=True)
        sum((abs(grad) ** 2).sum() for grad in first if grad is not None).backward()
        return [it.detach().conj().conj().clone().numpy() for it in (*first, inputs[0].grad) if it is not None]

    for found, expected in zip(derivatives(ow), derivatives(torch), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("program", [it for it in PROGRAMS if it is not overwritten])
def test_both_modes_through_writes(program):
    assert ow.autograd.gradcheck(lambda x, y: program(ow, x, y), list(map(ow.asarray, operands())))


def test_a_write_to_a_saved_tensor_leaves_the_gradient_right():
    a, b = operands()
    x, factor = ow.asarray(a).requires_grad_(), ow.asarray(b)
    result = (x * factor).exp()
    loss = result.sum()
    factor[...], result[0] = 0, 7
    with ow.no_grad():
        x += 1
    loss.backward()
    np.testing.assert_allclose(x.grad, b * np.exp(a * b))


def test_gradients_accumulate_and_share_no_storage():
    x, y = leaves(ow, operands())
    for _ in range(2):
        (x + y).sum().backward()
    x.grad *= 3
    assert (x.grad.tolist(), y.grad.tolist()) == ([[6] * 4] * 3, [[2] * 4] * 3)
    assert x.is_leaf and not (x + y).is_leaf and not x.grad.requires_grad and not (x > y).requires_grad


def test_no_grad_and_frozen_leaves():
    x, y = leaves(ow, operands())
    with ow.no_grad():
        assert not (x * 2).requires_grad and not ow.is_grad_enabled()
        with ow.enable_grad():
            assert (x * 2).requires_grad
    y.requires_grad = False
    (x * y).sum().backward()
    assert y.grad is None and np.array_equal(x.grad, y)
    assert np.array_equal(np.from_dlpack(x.detach()), x)


def test_hooks_and_retained_gradients():
    x, seen = ow.ones(2).requires_grad_(), []
    y = x * 3
    y.retain_grad()
    doubling = y.register_hook(lambda grad: grad * 2)
    x.register_hook(lambda grad: seen.append(grad.tolist()))
    y.sum().backward(retain_graph=True)
    doubling.remove()
    y.sum().backward()
    assert seen == [[6, 6], [3, 3]] and x.grad.tolist() == [9, 9] and y.grad.tolist() == [3, 3]


def test_a_zero_gradient_allocates_nothing():
    x = ow.ones(1 << 20).requires_grad_()
    loss = (x * x).floor().sum()
    with counted() as growth:
        loss.backward()
    assert growth["bytes_allocated"] == growth["kernels_launched"] == 0
    assert not x.grad.any()


def test_a_gradient_follows_a_tensor_to_another_device():
    x = ow.asarray([1.0, 2.0]).requires_grad_()
    x.to_device("reference").square().sum().backward()
    assert x.grad.device == "cpu" and x.grad.tolist() == [2, 4]


def test_a_long_graph_needs_no_deep_stack():
    y = x = ow.ones(2).requires_grad_()
    for _ in range(5000):
        y = y + 1
    y.sum().backward()
    del y
    gc.collect()
    assert x.grad.tolist() == [1, 1]


def twice(x):
    loss = x.exp().sum()
    loss.backward()
    loss.backward()


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda x: (x * 2).backward(), RuntimeError, "no real scalar"),
        (lambda x: x.backward(ow.ones(3)), ValueError, r"shape \(3,\)"),
        (twice, RuntimeError, "freed.*aten.exp.*retain_graph"),
        (lambda x: (x // 2).sum().backward(), NotImplementedError, "aten.floor_divide has no derivative"),
        (lambda x: x.detach().sum().backward(), RuntimeError, "does not depend"),
        (lambda x: x[0].add_(1), RuntimeError, "leaf"),
        (lambda x: ow.arange(3).requires_grad_(), TypeError, "int64"),
        (lambda x: (x * 2).requires_grad_(False), RuntimeError, "detach"),
        (lambda x: ow.autograd.grad(x.sum(), ow.ones(1).requires_grad_()), RuntimeError, "allow_unused"),
        (lambda x: ow.grad(lambda y: (x * y).sum().backward())(1.0), RuntimeError, "inside grad"),
        (lambda x: ow.ops.aten.add(x, x, alpha=x.sum()), TypeError, "requires a gradient"),
        (lambda x: np.from_dlpack(x), BufferError, "detach"),
    ],
)
def test_errors(action, error, message):
    with pytest.raises(error, match=message):
        action(ow.ones(2).requires_grad_())

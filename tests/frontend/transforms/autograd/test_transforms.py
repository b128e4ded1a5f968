"""grad, vjp, jvp and Jacobians, alone and with vmap, jit and autocast; custom derivatives; checkpoints."""

import sys
from functools import partial

import numpy as np
import pytest
from frontend.checks import counted

import opweave as ow
from opweave.opset.entries import OpsetError, operator_from
from opweave.runtime.memory import buffers
from opweave.runtime.stats import counters

X, W = np.random.default_rng(0).standard_normal((2, 3, 3))


def close(found, expected):
    np.testing.assert_allclose(np.asarray(found), expected, rtol=1e-9, atol=1e-12)


def test_containers_argnums_and_aux():
    def loss(parameters, scale, x):
        return (parameters["w"][0] * x).sum() * scale, {"mean": x.mean()}

    (value, aux), (grads, of_scale) = ow.value_and_grad(loss, (0, 1), has_aux=True)(
        {"w": [W, None], "unused": X}, np.float64(2), ow.asarray(X)
    )
    close([value, aux["mean"], of_scale], [2 * (W * X).sum(), X.mean(), (W * X).sum()])
    close([grads["w"][0], grads["unused"]], [2 * X, 0 * X])
    assert grads["w"][1] is None and not value.requires_grad


def forward(f):
    return lambda x: ow.jvp(f, (x,), (ow.ones_like(x),))[1]


@pytest.mark.parametrize("outer", [ow.grad, forward])
@pytest.mark.parametrize("inner", [ow.grad, forward])
def test_levels_do_not_confuse_their_perturbations(outer, inner):
    x = ow.asarray(np.float64(0.7))
    close(outer(lambda x: x * inner(lambda y: x * y * y)(x))(x), 6 * 0.7**2)
    close(outer(inner(outer(ow.sin)))(x), -np.cos(0.7))


def test_grad_inside_backward_and_no_grad():
    x = ow.asarray(X).requires_grad_()
    ow.grad(lambda y: (y**3).sum())(x).sum().backward()
    close(x.grad, 6 * X)
    with ow.no_grad():
        grad = ow.grad(lambda y: (y * x).sum())(x)
    close(grad, X)
    assert not grad.requires_grad


def test_jacobians_and_hessians():
    def layer(w, x):
        out = ow.zeros(3, dtype=x.dtype)
        out[1:] += ow.tanh(w @ x)[1:]
        return {"y": out}

    slope = (1 - np.tanh(W @ X[0]) ** 2) * [0, 1, 1]
    for jacobian in (ow.jacrev, ow.jacfwd):
        by_w, by_x = ow.jit(jacobian(layer, (0, 1)))(W, X[0])["y"]
        close(by_w, np.diag(slope)[:, :, None] * X[0])
        close(by_x, slope[:, None] * W)
    close(ow.hessian(lambda x: x @ ow.asarray(W) @ x)(X[0]), W + W.T)


def test_second_derivatives_of_layers():
    rng = np.random.default_rng(1)
    x, filters, scale = (ow.asarray(rng.standard_normal(it)) for it in ((2, 2, 4, 4), (2, 2, 3, 3), (2,)))

    def loss(x, filters, scale):
        y = ow.nn.batch_norm(ow.nn.conv2d(x, filters, padding=1), None, None, scale, training=True)
        return ow.nn.softmax(ow.nn.layer_norm(ow.nn.max_pool2d(y, 2).reshape(2, 8), (8,)), -1)[:, 0].sum()

    assert ow.autograd.gradcheck(ow.grad(loss, (0, 1, 2)), (x, filters, scale))


@pytest.mark.parametrize("order", ["grad vmap jit", "jit grad vmap", "grad jit vmap", "vmap grad jit", "jit vmap grad"])
def test_any_order(order):
    def f(x):
        return ow.sin(x).sum()

    def summed(f):
        return ow.grad(lambda x: f(x).sum())

    for name in reversed(order.split()):
        f = {"grad": summed, "vmap": ow.vmap, "jit": ow.jit}[name](f)
    for x in (X, W):
        close(f(ow.asarray(x)), np.cos(x))


def test_per_example_gradients_take_as_many_kernels_for_any_batch():
    def loss(w, x, label):
        return ow.nn.cross_entropy(ow.tanh(x @ w), label)

    rng, launched = np.random.default_rng(2), []
    w = ow.asarray(rng.standard_normal((256, 256)))
    for size in (32, 64):
        x, labels = ow.asarray(rng.standard_normal((size, 256))), ow.asarray(rng.integers(0, 48, size))
        with counted() as growth:
            grads = np.asarray(ow.vmap(ow.grad(loss), (None, 0, 0))(w, x, labels))
        launched.append(growth["kernels_launched"])
        close(grads[-1], ow.grad(loss)(w, x[-1], labels[-1]))
    assert launched[0] == launched[1] < 12


class Steep(ow.autograd.Function):
    """exp, whose derivative is three times too large."""

    @staticmethod
    def forward(ctx, x, factor):
        ctx.save_for_backward(result := x.exp())
        ctx.factor = factor
        return result

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.saved_tensors[0] * ctx.factor, None


@ow.custom_vjp
def steep(x):
    return x.exp()


steep.defvjp(lambda x: (steep(x), steep(x)), lambda result, grad: (grad * result * 3,))


@pytest.mark.parametrize("f", [lambda x: Steep.apply(x, 3), steep])
def test_custom_derivatives(f):
    x = ow.asarray(X).requires_grad_()
    f(x).sum().backward()
    close(x.grad, 3 * np.exp(X))
    close(forward(f)(x), 3 * np.exp(X))
    close(ow.vmap(ow.grad(ow.grad(f)))(X[0]), 9 * np.exp(X[0]))
    close(ow.jit(ow.grad(lambda x: ow.vmap(f)(x).sum()))(X), 3 * np.exp(X))
    for mode in ("reverse", "forward"):
        with pytest.raises(ow.autograd.GradcheckError, match=mode):
            ow.autograd.gradcheck(f, x, modes=[mode])


def test_one_entry_carries_a_new_argument_through_every_layer(tmp_path):
    def mm(a, b, out_dtype):
        return a.astype(out_dtype) @ b.astype(out_dtype)

    with ow.Library("wide") as library:
        op = library.define(
            "mm.dtype(Tensor a, Tensor b, ScalarType out_dtype) -> Tensor",
            composite=mm,
            derivative={
                "a": lambda grad, b, out_dtype: op(grad, b.mT, out_dtype),
                "b": lambda grad, a, out_dtype: op(a.mT, grad, out_dtype),
            },
            batching="leading",
            autocast="half",
        )
        # In float16 these sums would overflow.
        a, b, total = ow.full((64, 512), 16.0, dtype=ow.float16), ow.full((512, 64), 16.0, dtype=ow.float16), 512 * 256

        def product(a, b):
            return op(a, b, ow.float32)

        class Seen(ow.dispatch.Mode):
            def handle(self, overload, *args, **kwargs):
                seen.extend(args[2:] if overload is op else ())
                return overload(*args, **kwargs)

        seen = []
        with Seen():
            result, pullback = ow.vjp(product, a, b)
            grads = pullback(ow.ones_like(result))
        assert seen == [ow.float32] * 3 and all(it.dtype is ow.float16 and (it == 1024).all() for it in grads)
        with ow.autocast(ow.float16):
            rounded = product(a.astype(ow.float32) + 1e-3, b)
        with ow.dispatch.FlopCounter() as flops:
            product(a, b)
        assert flops.total == 2 * 64 * 512 * 64
        assert product(a.to_device("meta"), b.to_device("meta")).dtype is ow.float32
        ow.export(product, a, b).save(tmp_path / "mm.ow")
        with ow.context(fuse="always"), counted() as growth:
            ow.evaluate(compiled := product(a, b))
        assert growth["graphs_compiled"] + growth["disk_hits"] + growth["plans_bound"] > 0
        tangent, mapped = ow.jvp(lambda a: product(a, b), (a,), (a,))[1], ow.vmap(product, (0, None))(a[None], b)
        for found in (result, rounded, compiled, tangent, mapped, ow.load(tmp_path / "mm.ow")(a, b)):
            assert found.dtype is ow.float32 and (found == total).all()


def test_entries_and_their_derivatives_are_checked_when_they_load():
    entry = {"schema": "aten::twice(Tensor self) -> Tensor", "tags": ["pointwise"], "primitive": "neg"}
    with pytest.raises(OpsetError, match="no derivative"):
        operator_from(entry)
    with ow.Library("mine") as library:
        with pytest.raises(OpsetError, match="unknown parameter of a derivative 'slope'"):
            library.define("f(Tensor x) -> Tensor", composite=ow.exp, derivative={"x": lambda slope: slope})
        op = library.define("g(Tensor x) -> Tensor", external=np.exp, shape=lambda x: (x.shape, x.dtype))
        with pytest.raises(NotImplementedError, match=r"mine\.g has no derivative for its argument 'x'"):
            ow.grad(op)(1.0)


def peak_bytes(run):
    """Of a second run, since the compiler is slow under a profile function."""
    run = ow.context(fuse="always")(run)  # NumPy's temporaries, of a graph that runs step by step, are not counted.
    run()
    buffers.collect()
    seen, before = set(), counters.bytes_in_use
    sys.setprofile(lambda *_: seen.add(counters.bytes_in_use))
    try:
        result = run()
    finally:
        sys.setprofile(None)
    return max(seen) - before, result


def test_a_checkpoint_saves_memory_and_repeats_random_numbers():
    start = np.random.default_rng(3).standard_normal((4096, 32), np.float32)

    def gradient(wrap):
        ow.random.seed(0)
        x, w = ow.asarray(start), ow.asarray(start[:32] / 6).requires_grad_()

        def block(x):
            for _ in range(3):
                x = ow.nn.dropout(ow.tanh(x @ w), 0.1)
            return x

        for _ in range(4):
            x = wrap(block, x)
        loss = x.square().mean()
        with ow.no_grad():
            w += 1
        loss.backward()
        return np.asarray(w.grad)

    whole, expected = peak_bytes(lambda: gradient(lambda f, x: f(x)))
    saving, found = peak_bytes(lambda: gradient(ow.checkpoint))
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-6)
    assert saving < 0.7 * whole, (saving, whole)


@pytest.mark.parametrize("is_causal", [False, True])
def test_attention_by_blocks(monkeypatch, is_causal):
    torch = pytest.importorskip("torch")
    from opweave.frontend.transforms.autograd import attention

    monkeypatch.setattr(attention, "_SCORES_IN_A_BLOCK", 0)
    monkeypatch.setattr(attention, "_FEWEST_QUERIES", 4)
    rng = np.random.default_rng(4)
    arrays = [rng.standard_normal(it) for it in ((2, 4, 9, 3), (2, 2, 7, 3), (2, 2, 7, 5), (9, 7))][: 4 - is_causal]
    grads = []
    for xp, nn in ((ow, ow.nn), (torch, torch.nn.functional)):
        inputs = [xp.asarray(it).requires_grad_() for it in arrays]
        nn.scaled_dot_product_attention(*inputs, is_causal=is_causal, enable_gqa=True).sin().sum().backward()
        grads.append([x.grad for x in inputs])
    for found, expected in zip(*grads):
        close(found, expected)


def test_the_memory_of_attention_is_linear():
    def gradient(length):
        x = ow.asarray(np.random.default_rng(5).standard_normal((1, length, 16), np.float32))
        return ow.evaluate(ow.grad(lambda x: ow.nn.scaled_dot_product_attention(x, x, x, is_causal=True).sum())(x))

    short, long = (peak_bytes(partial(gradient, length))[0] for length in (2048, 4096))
    assert long < 1.5 * short, (short, long)


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda: ow.grad(lambda x: x)(X), TypeError, "rank 0"),
        (lambda: ow.grad(ow.sum)(ow.arange(3)), TypeError, "int64"),
        (lambda: ow.grad(ow.sum, 1)(X), TypeError, "argnums"),
        (lambda: ow.grad(ow.sum, has_aux=True)(X), TypeError, "pair"),
        (lambda: ow.jvp(ow.sin, (X,), (X[0],)), ValueError, "shape"),
        (lambda: ow.vjp(ow.sin, X)[1]({"a": X}), TypeError, "containers"),
    ],
)
def test_errors(action, error, message):
    with pytest.raises(error, match=message):
        action()

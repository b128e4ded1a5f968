import numpy as np
import pytest
from frontend.checks import counted, stored

import opweave as ow


def normal(*shape):
    return np.random.default_rng(len(shape)).normal(size=shape) * 3


def check(name, *args, **kwargs):
    torch = pytest.importorskip("torch")

    def result(module, convert):
        def converted(value):
            return convert(value) if isinstance(value, np.ndarray) else value

        return np.asarray(getattr(module, name)(*map(converted, args), **{k: converted(v) for k, v in kwargs.items()}))

    actual, expected = result(ow.nn, ow.asarray), result(torch.nn.functional, torch.tensor)
    np.testing.assert_allclose(actual, expected, rtol=1e-12, atol=1e-14, strict=True, err_msg=f"{name} {kwargs}")


@pytest.mark.parametrize("shape", [(3, 5), (1, 1), (0, 5), ()])
def test_activations_are_torchs(shape):
    x = np.asarray(normal(*shape))
    for name in ("relu", "leaky_relu", "elu", "gelu", "silu", "sigmoid", "softplus"):
        check(name, x)
    for name in ("tanh", "mish", "hardswish", "hardsigmoid", "hardtanh", "relu6"):
        check(name, x)
    check("leaky_relu", x, 0.3)
    check("elu", x, alpha=2)
    check("gelu", x, approximate="tanh")
    check("softplus", x, beta=2, threshold=1)
    for dim in (0, -1):
        check("softmax", x, dim=dim)
        check("log_softmax", x, dim)


@pytest.mark.parametrize("shape", [(2, 3, 5), (1, 1, 1), (0, 3, 5)])
def test_layers_are_torchs(shape):
    x, row = normal(*shape), normal(shape[-1])
    check("layer_norm", x, shape[-1:], row, row + 1)
    check("layer_norm", x, shape[1:], eps=0.1)
    check("rms_norm", x, shape[-1:], row)
    check("linear", x, normal(4, shape[-1]), normal(4))
    check("linear", x, row)
    check("group_norm", normal(2, 6, 2), 3, normal(6), normal(6) + 1)
    check("normalize", x, p=3, dim=-1)
    check("cosine_similarity", x, row, dim=2)
    check("glu", np.repeat(x, 2, axis=1), 1)
    labels = (x > 0) * 2
    check("embedding", labels, normal(3, 4))
    check("one_hot", labels, 4)
    check("one_hot", np.array([2, 0]))


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
@pytest.mark.parametrize("shape", [(4,), (5, 4), (1, 4), (0, 4), (2, 4, 3)])
def test_losses_are_torchs(shape, reduction):
    x = normal(*shape)
    labels = np.asarray(np.random.default_rng(1).integers(0, 4, shape[:1] + shape[2:] if x.ndim > 1 else ()))
    check("mse_loss", x, x * x, reduction=reduction)
    check("mse_loss", x, x * x, reduction=reduction, weight=abs(x))
    check("l1_loss", x, x * x, reduction=reduction)
    check("smooth_l1_loss", x, x * x, reduction=reduction, beta=2.0)
    check("binary_cross_entropy", np.cos(x).clip(0), np.sin(x) ** 2, abs(x), reduction=reduction)
    check("binary_cross_entropy_with_logits", x * 99, np.sin(x) ** 2, reduction=reduction, pos_weight=abs(x))
    for weight in (None, abs(normal(4))):
        check("nll_loss", x, labels, weight, ignore_index=2, reduction=reduction)
        for target in (labels, np.where(labels == 3, -100, labels), abs(x)):
            for smoothing in (0.0, 0.25):
                check("cross_entropy", x, target, weight, reduction=reduction, label_smoothing=smoothing)


def test_resizing_is_torchs():
    x = normal(2, 3, 5, 6)
    for mode in ("nearest", "nearest-exact", "area", "bilinear", "bicubic"):
        check("interpolate", x, (7, 4), mode=mode)
        check("interpolate", x, scale_factor=1.3, mode=mode, recompute_scale_factor=mode == "nearest")
    for mode in ("constant", "reflect", "replicate", "circular"):
        check("pad", x, (2, -1, 0, 3), mode)
    check("grid_sample", x, normal(2, 3, 3, 2), padding_mode="reflection", align_corners=True)
    check("avg_pool1d", x[0], 3, 2, 1)
    check("max_pool3d", x, 2)
    check("adaptive_avg_pool2d", x, (None, 4))
    check("adaptive_max_pool2d", x, 2)


def test_batch_norm_updates_its_running_statistics():
    x, running = normal(5, 3, 4), ow.ones((2, 3), dtype=ow.float64)
    ow.nn.batch_norm(x, *running, training=True, momentum=0.25)
    np.testing.assert_allclose(running, 0.75 + 0.25 * np.stack([x.mean((0, 2)), x.var((0, 2), ddof=1)]))
    check("batch_norm", x, *np.asarray(running), normal(3), normal(3))


def test_each_path_matches_the_formulas(each_path):
    x, labels = normal(3, 5) + 1000, np.array([4, 0, 2])
    tensor, logs = ow.asarray(x), x - 1000 - np.log(np.exp(x - 1000).sum(1, keepdims=True))
    np.testing.assert_allclose(ow.nn.softmax(tensor, 1), np.exp(logs), rtol=1e-12)
    np.testing.assert_allclose(ow.nn.cross_entropy(tensor, ow.asarray(labels)), -logs[range(3), labels].mean(), 1e-12)
    np.testing.assert_allclose(ow.ops.aten.elu.default(ow.asarray(logs), 2, 3, 4), 6 * np.expm1(4 * logs), 1e-12)


def test_softmax_and_layer_norm_are_one_kernel():
    x, row = stored(normal(64, 200)), stored(normal(200))
    for function in (lambda: ow.nn.softmax(x, -1), lambda: ow.nn.layer_norm(x, (200,), row, row)):
        with ow.context(fuse="always"), counted() as growth:
            ow.evaluate(function())
        assert growth["kernels_launched"] == 1


def test_inplace_writes_through_a_view():
    x = ow.asarray([-1.0, -2.0, 3.0])
    ow.nn.relu(x[1:], inplace=True)
    assert x.tolist() == [-1, 0, 3]


@pytest.mark.parametrize("label", [-1, 3])
def test_a_label_out_of_range_raises_when_read(label):
    labels, x = ow.asarray([0, label]), ow.ones((3, 3))
    for result in (ow.nn.one_hot(labels, 3), ow.nn.embedding(labels, x), ow.nn.cross_entropy(x[:2], labels)):
        with pytest.raises(IndexError, match=f"index {label} is out of range"):
            result.tolist()


@pytest.mark.parametrize(
    ("bad_call", "message"),
    [
        (lambda x: ow.nn.softmax(x, dim=2), "softmax: .*axis 2"),
        (lambda x: ow.nn.elu(x > 0), "elu: not defined for bool"),
        (lambda x: ow.nn.layer_norm(x, (2,)), "layer_norm: the shape"),
        (lambda x: ow.nn.rms_norm(x, (3,), x), "rms_norm: the weight must have"),
        (lambda x: ow.nn.linear(x, x.T), "linear: .*inner size"),
        (lambda x: ow.nn.embedding(x, x), "embedding: the indices must be integers"),
        (lambda x: ow.nn.one_hot([0], 0), "one_hot: needs a positive number"),
        (lambda x: ow.nn.mse_loss(x, x, reduction="max"), "mse_loss: reduction must be"),
        (lambda x: ow.nn.nll_loss(x, [0]), "nll_loss: .* needs a target of shape"),
        (lambda x: ow.nn.cross_entropy(x, [0, 1], x[:, 0]), "cross_entropy: needs a weight for each"),
    ],
)
def test_errors_name_the_function(bad_call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        bad_call(ow.ones((2, 3)))

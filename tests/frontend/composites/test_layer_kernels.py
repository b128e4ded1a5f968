"""Pooling and normalisation at sizes that are fused, vectorised and threaded, and how many kernels they take."""

import numpy as np
import pytest
from frontend.checks import counted, stored

import opweave as ow

torch = pytest.importorskip("torch")
aten = torch.ops.aten


def images(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(len(shape)))


def check(op, *args, kernels=np.inf, tolerance=1e-6):
    """Gives PyTorch's results."""
    name, overload = op.__name__.split(".")
    operands = [stored(it.numpy()) if torch.is_tensor(it) else it for it in args]
    expected = op(*args)
    with ow.context(threads=3), counted() as growth:
        actual = getattr(getattr(ow.ops.aten, name), overload)(*operands)
        pairs = list(zip(actual, expected, strict=True)) if isinstance(actual, tuple) else [(actual, expected)]
        ow.evaluate(*(ours for ours, _ in pairs if ours.size))
    for ours, theirs in pairs:
        scale = np.abs(np.nan_to_num(theirs.numpy(), posinf=0, neginf=0)).max(initial=1)
        np.testing.assert_allclose(ours, theirs.numpy(), atol=tolerance * scale, strict=True, err_msg=str(args[1:]))
    assert growth["kernels_launched"] <= kernels
    return expected


def test_the_pooling_of_a_resnet():
    x, geometry = images(2, 32, 56, 56).relu(), ([3, 3], [2, 2], [1, 1], [1, 1], False)
    x[0, 0, :9, :9], x[0, 1, :9:2, :9] = -np.inf, np.nan
    values, indices = check(aten.max_pool2d_with_indices.default, x, *geometry, tolerance=0)
    check(aten.max_pool2d_with_indices_backward.default, images(*values.shape), x, *geometry, indices)
    x = stored(x.numpy())
    with counted() as growth:
        ow.evaluate(ow.nn.max_pool2d(x, 3, 2, 1) + 1)
    assert growth["kernels_launched"] == 1
    x = images(8, 512, 7, 7)
    means = check(aten._adaptive_avg_pool2d.default, x, [1, 1], kernels=1)
    check(aten._adaptive_avg_pool2d_backward.default, means, x, kernels=1)


def test_pooling_of_any_geometry():
    rng = np.random.default_rng(0)
    for _ in range(4):
        size, stride, dilation = rng.integers(1, (6, 5, 3), (2, 3)).T.tolist()
        geometry = size, stride, [int(rng.integers(it // 2 + 1)) for it in size]
        x, (ceil_mode, counts_padding) = images(2, *rng.integers(9, 14, 2)).round(), (rng.random(2) < 0.5).tolist()
        values, indices = check(aten.max_pool2d_with_indices.default, x, *geometry, dilation, ceil_mode)
        check(aten.max_pool2d_with_indices_backward.default, values, x, *geometry, dilation, ceil_mode, indices)
        means = check(aten.avg_pool2d.default, x, *geometry, ceil_mode, counts_padding)
        check(aten.avg_pool2d_backward.default, means, x, *geometry, ceil_mode, counts_padding, None)
        means = check(aten._adaptive_avg_pool2d.default, x, rng.integers(1, 20, 2).tolist())
        check(aten._adaptive_avg_pool2d_backward.default, means, x)


def test_batch_norm():
    x, weight, running = images(8, 32, 28, 28) + 3, images(32), images(32).exp()
    check(aten._native_batch_norm_legit_no_training.default, x, weight, weight, weight, running, 0.1, 1e-5, kernels=1)
    arguments = x, weight, weight, weight, running, True, 0.1, 1e-5
    _, mean, rstd, _, _ = check(aten._native_batch_norm_legit_functional.default, *arguments, kernels=3)
    arguments = x.sin(), x, weight, None, None, mean, rstd, True, 1e-5, [True] * 3
    check(aten.native_batch_norm_backward.default, *arguments, kernels=2, tolerance=1e-5)


def test_layer_norm():
    x, weight = images(4, 128, 384), images(384)
    _, mean, rstd = check(aten.native_layer_norm.default, x, [384], weight, weight, 1e-5, kernels=1)
    arguments = x.sin(), x, [384], mean, rstd, weight, weight, [True] * 3
    check(aten.native_layer_norm_backward.default, *arguments, kernels=3, tolerance=1e-5)


def test_bags_of_embeddings():
    table, labels, offsets = images(9, 5), torch.arange(20) % 9, torch.tensor([0, 0, 7, 20])
    for mode in range(3):
        check(aten._embedding_bag.default, table, labels, offsets, False, mode, False, None, True)
    with pytest.raises(IndexError, match="the offsets must rise"):
        ow.ops.aten._embedding_bag.default(table.numpy(), labels.numpy(), [0, 7, 3])[0].tolist()


def test_paddings_of_changing_widths():
    for widths in ([2, 3, 4, 5], [3, -2, -4, 2], [-5, 4, 2, -3], [6, 2, -2, 7]):
        check(aten.constant_pad_nd.default, images(3, 250, 250), widths, 1.5, kernels=1, tolerance=0)

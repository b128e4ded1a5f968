import numpy as np
import pytest

import opweave as ow

torch = pytest.importorskip("torch")


def random_case(rng, channels):
    rank, groups, transposed = rng.integers(1, 4), int(rng.choice([1, 1, 2, 3])), bool(rng.integers(2))
    size, stride, dilation = (rng.integers(1, high, rank) for high in (4, 4, 3))
    padding = rng.integers(0, 3, rank)
    extents = (size - 1) * dilation + 1 + 2 * padding + rng.integers(0, 24 // rank, rank)
    inputs, outputs = rng.integers(1, channels, 2)
    x = rng.standard_normal((rng.integers(1, 3), inputs * groups, *extents))
    weight = rng.standard_normal((inputs * groups, outputs, *size) if transposed else (outputs * groups, inputs, *size))
    more = rng.integers(0, stride) * transposed
    options = [stride.tolist(), padding.tolist(), dilation.tolist(), transposed, more.tolist(), groups]
    return [x, weight, rng.standard_normal(outputs * groups)], options


def compare(name, arrays, *options):
    expected = getattr(torch.ops.aten, name)(*map(torch.tensor, arrays), *options)
    actual = getattr(ow.ops.aten, name)(*map(ow.asarray, arrays), *options)
    for ours, theirs in zip(*((it if isinstance(it, tuple) else [it]) for it in (actual, expected)), strict=True):
        np.testing.assert_allclose(np.asarray(ours), theirs.numpy(), rtol=1e-10, atol=1e-10, strict=True)
    return expected


@pytest.mark.parametrize("seed", range(8))
def test_convolution_and_its_gradients_are_torchs(each_path, seed):
    rng = np.random.default_rng(seed)
    arrays, options = random_case(rng, 12 if each_path == "fused" else 4)
    gradient = rng.standard_normal(compare("convolution", arrays, *options).shape)
    compare("convolution_backward", [gradient, *arrays[:2]], None, *options, [True] * 3)

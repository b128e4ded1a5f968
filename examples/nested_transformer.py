"""A transformer layer on sequences of very different lengths. The same code takes a nested or a padded batch."""

import numpy as np

import opweave as ow
from opweave import nn

HEADS = 8


def weights(width, rng):
    shapes = {"qkv": (3 * width, width), "out": (width, width), "up": (4 * width, width), "down": (width, 4 * width)}
    return {name: ow.asarray(rng.standard_normal(it, np.float32) / it[1] ** 0.5) for name, it in shapes.items()}


def sequences(count, width, rng):
    """Of 8 to 512 tokens, about 100 on average, and at least one of the longest."""
    lengths = np.clip(8 + rng.exponential(80, count), 8, 512).astype(int)
    lengths[rng.integers(count)] = rng.integers(480, 513)
    return [rng.standard_normal((length, width), np.float32) for length in lengths]


def layer(x, w, mask=None):
    batch, length, width = x.shape
    qkv = nn.linear(nn.layer_norm(x, width), w["qkv"]).reshape(batch, length, 3, HEADS, width // HEADS)
    q, k, v = (qkv[:, :, at].transpose(1, 2) for at in range(3))
    mixed = nn.scaled_dot_product_attention(q, k, v, mask).transpose(1, 2).reshape(batch, length, width)
    x = x + nn.linear(mixed, w["out"])
    return x + nn.linear(nn.gelu(nn.linear(nn.layer_norm(x, width), w["up"])), w["down"])


def padded_with_mask(x):
    lengths = ow.asarray(ow.nested.lengths(x))
    return ow.nested.to_padded(x), (ow.arange(x.shape[1]) < lengths[:, None])[:, None, None]


def difference(result, padded_result):
    expected = ow.nested.from_padded(padded_result, ow.nested.lengths(result))
    return float(abs(result - expected).max())


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    w, x = weights(256, rng), ow.nested.from_list(sequences(32, 256, rng))
    padded, mask = padded_with_mask(x)
    print(f"{len(ow.nested.values(x))} tokens, or {mask.size} with padding")
    print(f"largest difference from the padded layer: {difference(layer(x, w), layer(padded, w, mask)):.1e}")

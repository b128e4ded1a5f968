"""Three models to train. Each is written once, over `nn`: `ow.nn`, `torch.nn.functional`, or the like for JAX."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Model(NamedTuple):
    shapes: dict  # of the parameters
    batch: Callable  # from a NumPy generator: inputs and labels
    logits: Callable

    def parameters(self):
        rng = np.random.default_rng(0)

        def drawn(name, shape):
            if len(shape) == 1:
                return np.full(shape, float("norm" in name and "weight" in name))
            return rng.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))

        return {name: drawn(name, shape).astype(np.float32) for name, shape in self.shapes.items()}

    def loss(self, nn, parameters, x, labels):
        logits = self.logits(nn, parameters, x)
        return nn.cross_entropy(logits.reshape(-1, logits.shape[-1]), labels.reshape(-1))


def layers(**weights):
    """A weight of each shape, and a bias to go with it."""
    return {
        f"{name}.{part}": shape[:end] for name, shape in weights.items() for part, end in (("weight", 4), ("bias", 1))
    }


def of(parameters, name):
    return parameters[f"{name}.weight"], parameters[f"{name}.bias"]


def images(*shape):
    return lambda rng: (rng.standard_normal(shape, np.float32), rng.integers(0, 10, shape[0]))


def mlp(nn, parameters, x):
    x = nn.relu(nn.linear(x, *of(parameters, "first")))
    x = nn.relu(nn.linear(x, *of(parameters, "second")))
    return nn.linear(x, *of(parameters, "last"))


def convnet(nn, parameters, x):
    x = nn.relu(nn.conv2d(x, *of(parameters, "first"), padding=1))
    x = nn.max_pool2d(nn.relu(nn.conv2d(x, *of(parameters, "second"), padding=1)), 2)
    x = nn.relu(nn.linear(x.reshape(x.shape[0], -1), *of(parameters, "hidden")))
    return nn.linear(x, *of(parameters, "last"))


WIDTH, HEADS, LENGTH, WORDS = 256, 4, 128, 1024


def transformer(nn, parameters, tokens):
    x = nn.embedding(tokens, parameters["words"]) + parameters["places"]
    for layer in range(2):
        mixed = nn.linear(nn.layer_norm(x, (WIDTH,), *of(parameters, f"norm{layer}a")), *of(parameters, f"mix{layer}"))
        heads = mixed.reshape(*tokens.shape, 3 * HEADS, -1).swapaxes(1, 2)
        query, key, value = (heads[:, part * HEADS : (part + 1) * HEADS] for part in range(3))
        attended = nn.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + nn.linear(attended.swapaxes(1, 2).reshape(x.shape), *of(parameters, f"join{layer}"))
        inner = nn.linear(nn.layer_norm(x, (WIDTH,), *of(parameters, f"norm{layer}b")), *of(parameters, f"up{layer}"))
        x = x + nn.linear(nn.gelu(inner), *of(parameters, f"down{layer}"))
    return nn.linear(nn.layer_norm(x, (WIDTH,), *of(parameters, "norm")), *of(parameters, "last"))


def transformer_shapes():
    weights = {"norm": (WIDTH,), "last": (WORDS, WIDTH)}
    for layer in range(2):
        weights |= {f"norm{layer}a": (WIDTH,), f"mix{layer}": (3 * WIDTH, WIDTH), f"join{layer}": (WIDTH, WIDTH)}
        weights |= {f"norm{layer}b": (WIDTH,), f"up{layer}": (4 * WIDTH, WIDTH), f"down{layer}": (WIDTH, 4 * WIDTH)}
    return {"words": (WORDS, WIDTH), "places": (LENGTH, WIDTH), **layers(**weights)}


MODELS = {
    "mlp": Model(layers(first=(512, 784), second=(512, 512), last=(10, 512)), images(128, 784), mlp),
    # The network of examples/digits.py.
    "convnet": Model(
        layers(first=(32, 1, 3, 3), second=(64, 32, 3, 3), hidden=(128, 1024), last=(10, 128)),
        images(64, 1, 8, 8),
        convnet,
    ),
    "transformer": Model(transformer_shapes(), lambda rng: tuple(rng.integers(0, WORDS, (2, 8, LENGTH))), transformer),
}

"""Trains a small convolutional network on scikit-learn's 8 by 8 digits, in plain eager opweave."""

import argparse
import math

import numpy as np
from sklearn.datasets import load_digits

import opweave as ow
from opweave import nn

SHAPES = {"first": (32, 1, 3, 3), "second": (64, 32, 3, 3), "hidden": (128, 1024), "last": (10, 128)}
BATCH = 64


def new_layer(shape):
    weight = ow.ops.aten.randn(shape) * math.sqrt(2 / math.prod(shape[1:]))
    return weight.requires_grad_(), ow.zeros(shape[0]).requires_grad_()


def network(layers, x, training):
    x = nn.relu(nn.conv2d(x, *layers["first"], padding=1))
    x = nn.max_pool2d(nn.relu(nn.conv2d(x, *layers["second"], padding=1)), 2)
    x = nn.relu(nn.linear(x.flatten(1), *layers["hidden"]))
    return nn.linear(nn.dropout(x, 0.2, training), *layers["last"])


def train(epochs):
    """The accuracy on a fifth of the images, which training never sees."""
    ow.random.seed(0)
    rng, digits = np.random.default_rng(0), load_digits()
    images, labels = ow.asarray(digits.images[:, None] / 16, dtype=ow.float32), ow.asarray(digits.target)
    held_out, seen = np.split(rng.permutation(len(images)), [len(images) // 5])

    layers = {name: new_layer(shape) for name, shape in SHAPES.items()}
    optimizer = ow.optim.AdamW([x for layer in layers.values() for x in layer])
    for epoch in range(epochs):
        optimizer.param_groups[0]["lr"] = 3e-3 * (1 - epoch / epochs)
        for batch in rng.permutation(seen)[: len(seen) // BATCH * BATCH].reshape(-1, BATCH):
            optimizer.zero_grad()
            loss = nn.cross_entropy(network(layers, images[batch], training=True), labels[batch])
            loss.backward()
            optimizer.step()
        print(f"epoch {epoch + 1}: loss {loss:.4f}")

    with ow.no_grad():
        guesses = network(layers, images[held_out], training=False).argmax(1)
    return float((guesses == labels[held_out]).astype(ow.float32).mean())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    with ow.context(device=options.device):
        print(f"test accuracy {train(options.epochs):.1%}")

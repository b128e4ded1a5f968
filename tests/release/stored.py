"""Writes one sample of each thing that users store. To pin a release: `python tests/release/stored.py FOLDER`."""

import pickle
import sys
from pathlib import Path

import numpy as np

import opweave as ow

MATRIX = np.arange(12, dtype=np.float32).reshape(3, 4) / 4 - 1


def layer(x, scale):
    return ow.tanh(x @ ow.asarray(MATRIX.T)) * scale, x[1:, ::2].sum(0)


def train(optimiser, steps):
    [weights] = optimiser.param_groups[0]["params"]
    for _ in range(steps):
        optimiser.zero_grad()
        ((weights - 0.3) ** 2).sum().backward()
        optimiser.step()
    return weights


def optimisers():
    weights = [ow.asarray(MATRIX).requires_grad_() for _ in range(2)]
    return {"adamw": ow.optim.AdamW(weights[:1], lr=0.1), "sgd": ow.optim.SGD(weights[1:], lr=0.1, momentum=0.9)}


def tensors():
    x = ow.asarray(MATRIX)
    return {"view": x.T[1:], "half": x.astype(ow.bfloat16), "complex": x * 1j, "mask": x > 0, "number": x[1, 2]}


def objects():
    """What a pickle can hold, by the name of its file."""
    generator, trained = ow.random.default_rng(7), optimisers()
    generator.random(5)
    for optimiser in trained.values():
        train(optimiser, 3)
    x = ow.asarray(MATRIX)
    return trained | {
        "tensors": tensors(),
        "leaf": ow.asarray(MATRIX).requires_grad_(),
        "dtypes": [ow.float32, ow.bfloat16, ow.bool, ow.complex64],
        "generator": generator,
        "results": [x.sort(), ow.unique_counts(x), ow.linalg.qr(x)],
        "functions": [ow.exp, ow.reshape, ow.zeros, ow.linalg.norm, ow.nn.relu, ow.einsum, ow.sparse.to_dense],
    }


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for name, value in objects().items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(value))
    ow.save(folder / "matrix.npy", ow.asarray(MATRIX).T)
    ow.save(folder / "tensors.safetensors", tensors(), metadata={"step": "3"})
    ow.export(layer, ow.asarray(MATRIX), 2.0).save(folder / "layer.ow")

"""Trains an MLP on all ranks of a job, and checks it against one process: mpiexec -n 4 python sharded_mlp.py"""

import numpy as np

import opweave as ow
from opweave import nn
from opweave.sharded import Mesh, Replicate, Shard, distribute

# Along one axis of the mesh: the batch, the first layer's weight and bias, and the second layer's.
PLACEMENTS = {
    "data": (Shard(0), Replicate(), Replicate(), Replicate(), Replicate()),
    "tensor": (Replicate(), Shard(0), Shard(0), Shard(1), Replicate()),
}


def problem(batch=250, features=64, hidden=1001, classes=10):
    """The same on every rank. The default sizes leave uneven shards."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((batch, features), np.float32)
    shapes = (hidden, features), (hidden,), (classes, hidden), (classes,)
    return [x, x[:, :classes].argmax(1), *(rng.standard_normal(it, np.float32) / it[-1] ** 0.5 for it in shapes)]


def spread(arrays, mesh, styles):
    """`styles` names the kind of parallelism along each axis of the mesh."""
    batch, *weights = zip(*(PLACEMENTS[style] for style in styles))
    return [distribute(array, mesh, placements) for array, placements in zip(arrays, [batch, batch, *weights])]


def trainer(x, labels, *weights):
    """Nothing here knows of ranks."""
    w1, b1, w2, b2 = (weight.requires_grad_() for weight in weights)
    optimizer = ow.optim.SGD(weights, lr=0.05, momentum=0.9)

    @ow.jit
    def step():
        optimizer.zero_grad()
        loss = nn.cross_entropy(nn.linear(nn.gelu(nn.linear(x, w1, b1)), w2, b2), labels)
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def bytes_sent():
    return sum(ow.sharded.bytes_sent().values())


if __name__ == "__main__":
    mesh, steps = Mesh(), 20
    alone = trainer(*map(ow.asarray, problem()))
    expected = [float(alone()) for _ in range(steps)]
    for style in PLACEMENTS:
        tensors, before = spread(problem(), mesh, [style]), bytes_sent()
        step = trainer(*tensors)
        losses = [float(step()) for _ in range(steps)]
        np.testing.assert_allclose(losses, expected, rtol=1e-4)
        if mesh.rank == 0:
            held = sum(ow.sharded.local(weight).nbytes for weight in tensors[2:])
            sent = (bytes_sent() - before) // steps
            print(f"{style}-parallel: loss {losses[-1]:.4f}; rank 0 holds {held} bytes and sends {sent} a step")

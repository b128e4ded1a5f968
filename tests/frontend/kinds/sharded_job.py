"""What each rank runs in test_sharded.py. Every check compares with NumPy, or with plain tensors."""

import itertools
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import opweave as ow
from opweave import nn, sharded
from opweave.sharded import Mesh, Partial, Replicate, Shard, distribute, full, redistribute

EXAMPLE = runpy.run_path(Path(__file__).parents[3] / "examples/sharded_mlp.py")
rng = np.random.default_rng(0)
# On four ranks, the last holds nothing of the first axis of A, and on two they hold 3 and 2 rows.
A, B = rng.standard_normal((5, 6), np.float32), rng.standard_normal((6, 3), np.float32)
NANS = np.where(A[4, 1] == A, np.nan, A)


def close(x, expected):
    got, expected = np.asarray(full(x) if sharded.is_sharded(x) else x), np.asarray(expected)
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype), (got, expected)
    np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-5)


def layouts(mesh):
    choices = itertools.product([Shard(0), Shard(1), Replicate(), Partial()], repeat=len(mesh.shape))
    return [it for it in choices if it.count(Shard(0)) < 2 and it.count(Shard(1)) < 2]


def moves(mesh):
    for source, target in itertools.product(layouts(mesh), repeat=2):
        x = redistribute(distribute(A, mesh, source), target)
        assert sharded.placements(x) == target
        close(x, A)


def operators(mesh):
    def written(xp, x):
        x = x + 0
        x.T[...] *= A.T
        return x

    functions = [
        lambda xp, x: xp.where(x > 0, x * x, 2) + A[0] - x,
        lambda xp, x: (x + 1) + (x - x * 3),
        lambda xp, x: x @ B,
        lambda xp, x: x.T @ x,
        lambda xp, x: xp.sum(x, axis=0) + xp.mean(x),
        lambda xp, x: xp.var(x, axis=0, keepdims=True),
        lambda xp, x: xp.max(x + NANS, axis=0),
        lambda xp, x: xp.min(x + 9),
        lambda xp, x: xp.any(x > 1, axis=0),
        lambda xp, x: xp.sum(x > 0),
        lambda xp, x: xp.broadcast_to(x[:, None], (2, 5, 3, 6))[1, :, 1:] + xp.zeros_like(x)[:, None],
        written,
    ]
    for (at, function), placements in itertools.product(
        enumerate(functions), layouts(mesh)[:: 2 * len(mesh.shape) - 1]
    ):
        # With both axes split, that product needs a gather.
        if at != 3 or Shard(1) not in placements:
            close(function(ow, distribute(A, mesh, placements)), function(np, A))


def layers(mesh):
    images, kernel = rng.standard_normal((5, 2, 4, 4), np.float32), rng.standard_normal((3, 2, 2, 2), np.float32)
    cases = [
        (lambda x, w: nn.layer_norm(x.reshape(5, 3, 2) @ w[:2], 3)[..., 1:].reshape(-1).exp(), A, B),
        (lambda x, w: nn.scaled_dot_product_attention(*[x.reshape(5, 3, 2) @ w[:2]] * 3, is_causal=True), A, B),
        (lambda x, w: ow.concat([nn.embedding(x, w)] * 2, axis=1), np.array([5, 0, 5, 2, 1]), B),
        (lambda x, w: nn.max_pool2d(nn.conv2d(x, w), 2), images, kernel),
    ]
    for layer, x, w in cases:
        both = ow.value_and_grad(lambda w, x, layer=layer: layer(x, w).square().mean())
        ours, expected = (
            both(distribute(w, mesh, Replicate()), distribute(x, mesh, Shard(0))),
            both(*map(ow.asarray, (w, x))),
        )
        assert sharded.placements(ours[1]) == (Replicate(),)
        for got, wanted in zip(ours, expected):
            close(got, wanted)


def conversions(mesh):
    w, x = distribute(B, mesh, Shard(0)).requires_grad_(), distribute(A, mesh, Shard(0))
    before = sharded.bytes_sent().get("reduce_scatter", 0)
    full(x @ redistribute(w, Replicate())).square().sum().backward()
    assert sharded.placements(w.grad) == (Shard(0),) and sharded.bytes_sent()["reduce_scatter"] > before
    assert "Shard(dim=0)" in repr(w)
    close(w.grad, 2 * A.T @ A @ B)
    close(sharded.from_local(sharded.local(x), mesh, Shard(0), shape=A.shape), A)
    close(sharded.from_local(A, mesh, Partial()), A * mesh.size)
    # Rounded once: each rank's own sum overflows.
    halves = distribute(np.repeat(np.float16([6e4, -6e4]), 4), mesh, Shard(0))
    assert float(halves.sum()) == float(halves @ ow.ones_like(halves)) == 0


def refusals(mesh):
    x, before = distribute(A, mesh, Shard(0)), sharded.bytes_sent()
    lacking = {
        "aten._softmax": lambda: nn.softmax(x, 0),
        "aten.slice": lambda: x[1:],
        "aten.view": lambda: x.T.reshape(-1),
        "aten.matmul": lambda: x @ x.T,
        "aten.linalg_svd": lambda: ow.linalg.svd(x),
        "aten.copy_": lambda: ow.zeros((5, 6)).copy_(x),
        "array": x.numpy,
    }
    for name, function in lacking.items():
        with pytest.raises(TypeError, match=r"sharded tensor.*ow\.sharded\.redistribute") as error:
            function()
        assert name in str(error.value)
    for message, function in {
        "does not hold": lambda: Mesh(3),
        "placement for each": lambda: distribute(A, mesh, [Shard(0), Shard(1)]),
        "has the shape": lambda: sharded.from_local(A, mesh, Shard(0), shape=A.shape),
    }.items():
        with pytest.raises(ValueError, match=message):
            function()
    assert sharded.bytes_sent() == before and "Shard(dim=0)" in repr(x)


def unread_collectives(mesh):
    @ow.jit
    def whole_on_the_first(x):
        whole = full(x * 2)
        return whole if mesh.rank == 0 else x

    x = distribute(A, mesh, Shard(0))
    for _ in range(3):
        result = whole_on_the_first(x)
    close(x, A)
    assert mesh.rank or np.array_equal(result, A * 2)


def training(mesh, *styles):
    problem = EXAMPLE["problem"](batch=9, features=6, hidden=13, classes=3)
    ours, theirs = EXAMPLE["spread"](problem, mesh, styles), list(map(ow.asarray, problem))
    steps = [EXAMPLE["trainer"](*tensors) for tensors in (ours, theirs)]
    for _ in range(3):
        close(steps[0](), steps[1]())
    for got, expected in zip(ours, theirs):
        close(got, expected)
    if styles == ("tensor",):
        assert len(sharded.local(ours[2])) == {2: (7, 6), 4: (4, 4, 4, 1)}[mesh.size][mesh.rank]


def fusion(mesh):
    x = distribute(np.ones((mesh.size * 300, 600), np.float32), mesh, Shard(0)).requires_grad_()
    optimizer = ow.optim.AdamW([x])
    assert sharded.local(optimizer.state[x]["exp_avg"]).shape == (300, 600)
    with ow.context(fuse="always"):
        before = ow.stats()
        assert float(((x * 2 + 1).square() - x).sum(1).mean()) == 4800
    assert ow.stats()["external_calls"] == before["external_calls"] + 1
    assert ow.stats()["kernels_launched"] <= before["kernels_launched"] + 3


def everything(mesh):
    on_two = (refusals, unread_collectives, layers, fusion) if mesh.size == 2 else ()
    for check in (moves, operators, conversions, *on_two):
        check(mesh)
    training(mesh, "data")
    training(mesh, "tensor")
    if mesh.size == 4:
        moves(grid := Mesh((2, 2)))
        operators(grid)
        training(grid, "data", "tensor")
    print("passed")


def fail(mesh, how):
    x = distribute(A, mesh, Shard(0))
    x.sum()
    if mesh.rank == 1:
        {"raise": lambda: int("a bad batch"), "exit": sys.exit, "diverge": x.sum}[how]()
    full(x)


if __name__ == "__main__":
    with ow.context(fuse="never"):
        fail(Mesh(), sys.argv[1]) if sys.argv[1:] else everything(Mesh())

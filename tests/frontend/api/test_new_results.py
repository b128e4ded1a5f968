"""Results that are new arrays in NumPy are new here too, even where the call changes nothing."""

import numpy as np
import pytest
from frontend.checks import assert_same

import opweave as ow

CALLS = {
    "meshgrid": lambda xp, x: xp.meshgrid(x[0], x[0]),
    "meshgrid of one": lambda xp, x: xp.meshgrid(x[0], indexing="ij"),
    "roll along no axis": lambda xp, x: xp.roll(x, 1, axis=()),
    "roll by nothing": lambda xp, x: [xp.roll(x, 0), xp.roll(x, 0, axis=0)],
    "joins of one": lambda xp, x: [xp.concat([x]), xp.concat([x], axis=None), xp.stack([x])],
    "repeats": lambda xp, x: [xp.tile(x, 1), xp.tile(x, (2, 1)), xp.repeat(x, 1), xp.repeat(x, 2, axis=0)],
    "pad": lambda xp, x: [xp.pad(x, 0), xp.pad(x, 1, "edge")],
    "rounding": lambda xp, x: [xp.floor(x), xp.ceil(x), xp.trunc(x), xp.clip(x, None, None)],
    "identities": lambda xp, x: [xp.positive(x), xp.conj(x), x**1, x * 1, xp.astype(x, x.dtype)],
    "no axes": lambda xp, x: [xp.sum(x, axis=()), xp.max(x, axis=()), xp.prod(x, axis=())],
    "an axis of one": lambda xp, x: [xp.min(x[None], axis=0), xp.sort(x[None], axis=0), xp.argsort(x[None], axis=0)],
    "running": lambda xp, x: [xp.cumulative_sum(x[None], axis=0), xp.argmax(x[None], axis=0)],
    "chosen": lambda xp, x: [xp.take(x, xp.arange(3), axis=0), xp.where(x == x, x, x), xp.tril(x, k=5), x[x == x]],
    "positions": lambda xp, x: [*xp.nonzero(x), *xp.unique_all(x), xp.searchsorted(x[0, :0], x)],
    "filled": lambda xp, x: [xp.full((3, 3), x[0, 1]), xp.ones_like(xp.broadcast_to(x[0], (3, 3)))],
    "products": lambda xp, x: [xp.linalg.outer(x[0, :1], x[0]), xp.linalg.matrix_power(xp.stack([x, x]), 0)],
    "shifts": lambda xp, x: [xp.fft.fftshift(x, axes=()), xp.fft.ifftshift(x[:1], axes=0)],
}


@pytest.mark.parametrize("name", CALLS)
def test_a_write_to_a_result_changes_nothing_else(name):
    def written(xp):
        x = xp.reshape(xp.arange(9), (3, 3))
        results = CALLS[name](xp, x)
        results = results if isinstance(results, list | tuple) else [results]
        for number, result in enumerate(results):
            result[(0,) * result.ndim] = 100 + number
        return [x, *results]

    for ours, theirs in zip(written(ow), written(np), strict=True):
        assert_same(ours, theirs)

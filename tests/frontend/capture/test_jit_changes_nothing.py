"""Drawn sequences of calls give the same with `jit` as without it."""

import contextlib
import random

import numpy as np
import pytest
from frontend.checks import assert_same

import opweave as ow


class World:
    """Tensors, and functions of two of them and a number that also reach `self.state`."""

    def __init__(self, wrap):
        arrays = np.arange(48.0).reshape(4, 12) % 5
        self.state, *self.bases = (ow.asarray(array, dtype=ow.float32) for array in arrays)
        self.tensors = [*self.bases, self.state, self.bases[0][:], self.bases[0][::-1], self.bases[1].reshape(-1)]
        self.functions = {name: wrap(getattr(self, name)) for name in FUNCTIONS}

    def by_identity(self, a, b, s):
        return a * 0 if a is b else a + b

    def by_mode(self, a, b, s):
        return a + b if ow.is_grad_enabled() else a - b

    def by_number(self, a, b, s):
        return a * s if s > 1 else ow.diff(b, prepend=s)

    def with_numbers(self, a, b, s):
        return ow.where(a > b, s, b), ow.full(2, s), ow.clip(a, s), ow.pad(a, 1, constant_values=s), ow.asarray(s)

    def by_state(self, a, b, s):
        return a.sum() + self.state.sum(), self.state.shape

    def product(self, a, b, s):
        return a[:4, None] @ b[None, :4], ow.zeros(1)

    def write(self, a, b, s):
        a[1:] += b[:-1]
        return b * 1

    def write_state(self, a, b, s):
        self.state[:3] = a[3:6] * s
        return b + 0

    def views(self, a, b, s):
        return a[::-1], b, b[:], self.state[:]

    def many_views(self, a, b, s):
        for _ in range(20):
            a = a[None][0, ::-1]
        return a


FUNCTIONS = [name for name in vars(World) if not name.startswith("_")]
MODES = [contextlib.nullcontext] * 3 + [ow.no_grad, ow.autocast, lambda: ow.context(default_dtype=ow.float64)]
NUMBERS = [0.5, 2.0, 3.0, -0.0, np.float64(0.5), np.float64(2), np.float32(0.25), 1, 2, True]


def history(seed, wrap):
    rng, world, seen = random.Random(seed), World(wrap), []
    names = rng.sample(FUNCTIONS, 3)
    for _ in range(40):
        a, b = (rng.choice(world.tensors) for _ in range(2))
        b = a if rng.random() < 0.25 else b
        name, number, mode, event = rng.choice(names), rng.choice(NUMBERS), rng.choice(MODES), rng.random()
        with mode():
            results = world.functions[name](a, b, number)
        results = results if type(results) is tuple else (results,)
        seen += [(name, np.array(x)) for x in (*results, *world.bases, world.state)]
        seen.append((name, [x is given for x in results for given in (a, b)]))
        kept = rng.choice(results)
        if isinstance(kept, ow.Tensor) and (kept.shape, kept.dtype) == ((12,), ow.float32):
            world.tensors.append(kept)
        if event < 0.2:
            a[...] = a % 3
        elif event < 0.23:
            world.tensors = [x for x in world.tensors if x is not world.state]
            ow.ops.aten.resize_(world.state, (12 + rng.randrange(3),))
    return seen


@pytest.mark.parametrize("seed", range(40))
def test_a_drawn_sequence(seed):
    with ow.context(device="reference"):
        for (name, found), (_, expected) in zip(history(seed, ow.jit), history(seed, lambda it: it), strict=True):
            assert_same(found, expected, name)


def test_a_view_may_go_through_it_any_number_of_times():
    x, rest = ow.arange(1500), ow.jit(lambda x: x[1:])
    for _ in range(1000):
        x = rest(x)

    def many(x):
        for _ in range(400):
            x = x[1:]
        return x, x + 1

    assert [int(it[0]) for it in ow.jit(many)(x)] == [1400, 1401]

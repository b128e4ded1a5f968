"""Moves the borders between the tiers, so that quick tests reach each of them."""

import contextlib
import random
from unittest import mock

import opweave as ow
from opweave.runtime.plan import budget
from opweave.runtime.settings import SMALL, Scope, scoped


def small_below(size):
    return scoped(small=size)


def without_credit():
    """A graph then runs step by step until it has paid for its compile."""
    return mock.patch.object(budget, "credit", -(10**15))


@contextlib.contextmanager
def without_the_call_cache():
    """Every call takes the general path, and is recorded."""
    initialise = Scope.__init__

    def uncached(scope, *args, **kwargs):
        initialise(scope, *args, **kwargs)
        scope.key, scope.small = None, 0

    with mock.patch.object(Scope, "__init__", uncached), small_below(0):
        yield


class Crossing:
    """Runs each line of a program in a tier of its own, on values that are pending or stored by chance."""

    def __init__(self, seed):
        self.rng = random.Random(f"tiers {seed}")

    @contextlib.contextmanager
    def line(self, variables):
        rng = self.rng
        if rng.random() < 0.3:
            ow.evaluate([x for x in variables if isinstance(x, ow.Tensor | ow.numpy.ndarray) and rng.random() < 0.7])
        variables.clear()
        size = rng.choice([0, 2, 40, 600, SMALL, SMALL, 1 << 19, None])
        tier = ow.context(fuse="always") if size is None else small_below(size)
        with tier, without_credit() if rng.random() < 0.6 else contextlib.nullcontext():
            yield

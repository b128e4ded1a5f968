"""NumPy's generators, which give NumPy's numbers in our arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from opweave.numpy import _native
from opweave.numpy._forwarding import forwarded, named_like


def _shuffling(numpys: Callable[..., Any]) -> Callable[..., Any]:
    """A list of our arrays must reach NumPy itself, and not as a list of its arrays."""
    general = forwarded(numpys, 0)
    return named_like(lambda *args, **named: (numpys if list in map(type, args) else general)(*args, **named), numpys)


class Generator(np.random.Generator):
    __doc__ = np.random.Generator.__doc__
    __module__ = "opweave.numpy.random"
    shuffle = _shuffling(np.random.Generator.shuffle)

    def __reduce__(self) -> tuple[Any, ...]:
        return Generator, (self.bit_generator,)


class RandomState(np.random.RandomState):
    __doc__ = np.random.RandomState.__doc__
    __module__ = "opweave.numpy.random"
    shuffle = _shuffling(np.random.RandomState.shuffle)

    def __reduce__(self) -> tuple[Any, ...]:
        return RandomState, (), self.get_state(legacy=False)


class _OnFirstUse:
    """Making all of a generator's methods would take as long as importing NumPy's does."""

    def __init__(self, ours: type, name: str) -> None:
        self._ours, self._name = ours, name

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        method = _native.method(forwarded(getattr(self._ours.__mro__[1], self._name)))
        setattr(self._ours, self._name, method)
        return method.__get__(instance, owner)


for _ours in (Generator, RandomState):
    for _name in dir(_ours):
        if not _name.startswith("_") and _name not in ("bit_generator", "shuffle", "spawn", "get_state", "set_state"):
            setattr(_ours, _name, _OnFirstUse(_ours, _name))


def default_rng(seed: Any = None) -> Generator:
    """As NumPy's."""
    return seed if isinstance(seed, Generator) else Generator(_default_rng(seed).bit_generator)


_default_rng = forwarded(np.random.default_rng, 1)
shuffle = _shuffling(np.random.shuffle)

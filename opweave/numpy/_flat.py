"""`x.flat`."""

from __future__ import annotations

import operator
from functools import cached_property
from typing import Any

import numpy as np

from opweave.numpy._array import ndarray
from opweave.numpy._forwarding import by_numpy, overwriting
from opweave.numpy._loans import lent


def flat_getitem(array: np.ndarray, key: Any) -> Any:
    return array.flat[key]


def flat_setitem(array: np.ndarray, key: Any, value: Any) -> None:
    array.flat[key] = value


_assign = overwriting(flat_setitem)


class Flat:
    """NumPy's `flatiter`, which takes only its own arrays as masks. The memory is lent once it is used to iterate."""

    __hash__ = None  # type: ignore[assignment]

    def __init__(self, base: ndarray) -> None:
        self.base = base

    @cached_property
    def _iterator(self) -> Any:
        return lent(self.base).flat

    def __getitem__(self, key: Any) -> Any:
        return by_numpy(flat_getitem, (self.base, key), {}, False)

    def __setitem__(self, key: Any, value: Any) -> None:
        _assign(self.base, key, value)

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Any:
        return self._iterator

    def __next__(self) -> Any:
        return next(self._iterator)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._iterator, dtype, copy=copy)

    def copy(self) -> ndarray:
        return self.base.flatten()

    coords = property(operator.attrgetter("_iterator.coords"))
    index = property(operator.attrgetter("_iterator.index"))


def _comparison(name: str) -> Any:
    return lambda self, other: getattr(self.base.ravel(), name)(other)


for _name in ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__"):
    setattr(Flat, _name, _comparison(_name))

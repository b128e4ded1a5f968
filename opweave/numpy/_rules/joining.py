"""Functions that make a new array of the elements of others."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from opweave.frontend.api import creation, manipulation, padding, tiling
from opweave.numpy._recording import size_of
from opweave.numpy._rules.table import Array, Axis, Promoted, require, rule, with_method
from opweave.numpy._rules.views import at_least

# Each array that is joined takes as long to record as NumPy takes to copy this many elements.
_ELEMENTS_PER_ARRAY = 1 << 13


def _work(arrays: Any, *args: Any, **kwargs: Any) -> int:
    return max(sum(map(size_of, arrays)) - _ELEMENTS_PER_ARRAY * len(arrays), 0)


@rule(np.concatenate, work=_work)
def concatenate(arrays: list[Promoted], /, axis: Axis = 0) -> Any:
    return manipulation.concat(arrays, axis)


@rule(np.stack, work=_work)
def stack(arrays: list[Promoted], axis: int = 0) -> Any:
    return manipulation.stack(arrays, axis)


def _stacking(rank: int, axis: int) -> Callable[..., Any]:
    def stacked(tup: list[Promoted]) -> Any:
        arrays = [at_least(rank, x) for x in tup]
        return manipulation.concat(arrays, min(axis, arrays[0].ndim - 1))

    return stacked


for _numpys, _rank, _axis in ((np.hstack, 1, 1), (np.vstack, 2, 0), (np.dstack, 3, 2)):
    rule(_numpys, work=_work)(_stacking(_rank, _axis))


@rule(np.column_stack, work=_work)
def column_stack(tup: list[Promoted]) -> Any:
    return manipulation.concat([x if x.ndim > 1 else x.reshape(-1, 1) for x in tup], 1)


@rule(np.append)
def append(arr: Promoted, values: Promoted, axis: Axis = None) -> Any:
    return manipulation.concat([arr, values], axis)


@rule(np.roll)
def roll(a: Array, shift: Any, axis: Any = None) -> Any:
    return manipulation.roll(a, shift, axis)


@rule(np.tile)
def tile(A: Array, reps: Any) -> Any:
    return tiling.tile(A, reps)


@rule(*with_method("repeat"), layout="own")
def repeat(a: Array, repeats: int, axis: Axis = None) -> Any:
    require(isinstance(repeats, int | np.integer))
    return tiling.repeat(a, repeats, axis=axis)


@rule(np.pad)
def pad(array: Array, pad_width: Any, mode: str = "constant", *, constant_values: Any = None) -> Any:
    return padding.pad(array, pad_width, mode, constant_values=constant_values)


@rule(np.tril)
def tril(m: Array, k: int = 0) -> Any:
    return creation.tril(m, k=k)


@rule(np.triu)
def triu(m: Array, k: int = 0) -> Any:
    return creation.triu(m, k=k)

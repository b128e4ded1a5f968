"""The Array API's functions that find distinct elements, in ascending order. Each NaN is distinct.

They evaluate their argument, because the number of distinct elements decides a shape.
"""

from __future__ import annotations

from typing import NamedTuple

from opweave.frontend.api.creation import full
from opweave.frontend.api.manipulation import concat, reshape
from opweave.frontend.api.selecting import nonzero
from opweave.frontend.api.sorting import argsort, sort
from opweave.frontend.core.arguments import public
from opweave.frontend.core.dispatcher import as_tensor
from opweave.frontend.core.storage import evaluate
from opweave.frontend.core.tensor import Tensor


class UniqueAll(NamedTuple):
    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


class UniqueCounts(NamedTuple):
    values: Tensor
    counts: Tensor


class UniqueInverse(NamedTuple):
    values: Tensor
    inverse_indices: Tensor


class _Runs:
    """The runs of equal elements in a sorted copy of a tensor."""

    def __init__(self, x: Tensor, needs_order: bool = True) -> None:
        self.x = x = as_tensor(x)
        flat = reshape(x, x.size)
        if needs_order or x.dtype.is_complex:
            self.order = _lexical_order(flat) if x.dtype.is_complex else argsort(flat)
            self.ordered = flat[self.order]
        else:
            self.ordered = sort(flat)
        evaluate(self.ordered)
        first = full(min(x.size, 1), True, device=x.device)
        self.is_start = concat([first, self.ordered[1:] != self.ordered[:-1]])
        [self.starts] = nonzero(self.is_start)

    def values(self) -> Tensor:
        return self.ordered[self.starts]

    def counts(self) -> Tensor:
        end = full(min(self.x.size, 1), self.x.size, device=self.x.device)
        return concat([self.starts[1:], end]) - self.starts

    def inverse_indices(self) -> Tensor:
        inverse = full(self.x.size, 0, device=self.x.device)
        inverse[self.order] = self.is_start.cumsum(0) - 1
        return reshape(inverse, self.x.shape)


def _lexical_order(x: Tensor) -> Tensor:
    order = argsort(x.imag)
    return order[argsort(x.real[order])]


@public
def unique_all(x: Tensor, /) -> UniqueAll:
    """The distinct elements, where each first occurs in the flattened `x`, which one each element is, and how often."""
    runs = _Runs(x)
    return UniqueAll(runs.values(), runs.order[runs.starts], runs.inverse_indices(), runs.counts())


@public
def unique_counts(x: Tensor, /) -> UniqueCounts:
    """The distinct elements, and how often each occurs."""
    runs = _Runs(x, needs_order=False)
    return UniqueCounts(runs.values(), runs.counts())


@public
def unique_inverse(x: Tensor, /) -> UniqueInverse:
    """The distinct elements, and the indexes into them that give `x` again."""
    runs = _Runs(x)
    return UniqueInverse(runs.values(), runs.inverse_indices())


@public
def unique_values(x: Tensor, /) -> Tensor:
    """The distinct elements."""
    return _Runs(x, needs_order=False).values()

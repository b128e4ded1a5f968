"""How a sparse matrix is held: its one part is the vector of its values, and its details are its pattern."""

from __future__ import annotations

import sys
from typing import Any

from opweave.frontend.api.creation import zeros
from opweave.frontend.core.keys import Kind
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.core.wrappers import details_of, inner
from opweave.frontend.kinds.sparse.indexing import scattered
from opweave.frontend.kinds.sparse.pattern import Entries, Pattern


class _SparseKey(Kind):
    conversion = "ow.sparse.to_dense"

    def summary(self, tensor: Tensor) -> str:
        return f"sparse, {inner(tensor).size} entries"

    def moved(self, tensor: Tensor, device: str) -> Tensor:
        entries, axis = pattern_of(tensor)
        copy = Entries(entries.shape, *(each.to_device(device) for each in entries.indexes))
        return matrix(Pattern(copy, axis), inner(tensor).to_device(device))


# Above every transform, which then meets only the values. So the gradient of a sparse matrix is never dense.
SPARSE = _SparseKey("sparse", sys.maxsize)


def is_sparse(x: Any) -> bool:
    """Whether `x` is a sparse matrix."""
    return SPARSE.owns(x)


def matrix(pattern: Pattern, values: Tensor) -> Tensor:
    return SPARSE.wrap(pattern.shape, (values,), pattern)


def pattern_of(x: Any) -> Pattern:
    return details_of(SPARSE.checked(x))


def densified(x: Tensor) -> Tensor:
    flat = scattered(zeros(x.size, dtype=x.dtype, device=x.device), pattern_of(x).positions(), inner(x))
    return flat.reshape(x.shape)

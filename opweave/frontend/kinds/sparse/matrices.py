"""How a sparse matrix is held: its one part is the vector of its values, and its details are its pattern."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from opweave.frontend.api.creation import zeros
from opweave.frontend.core.keys import Key
from opweave.frontend.core.tensor import Tensor, is_wrapped
from opweave.frontend.core.wrappers import details_of, inner, key_of, wrap
from opweave.frontend.kinds.sparse.indexes import scattered
from opweave.frontend.kinds.sparse.pattern import Entries, Pattern
from opweave.opset.operator import Operator
from opweave.opset.types.tensors import tensor_type


def refusal(what: str) -> TypeError:
    return TypeError(f"{what}; convert with ow.sparse.to_dense first")


class _SparseKey(Key):
    def refusal(self, op: Operator) -> Exception:
        return refusal(f"{op}: not defined for sparse tensors")

    def snapshot(self, tensor: Tensor) -> np.ndarray:
        raise refusal("a sparse tensor cannot be read as a NumPy array")

    def summary(self, tensor: Tensor) -> str:
        return f"sparse, {values_of(tensor).size} entries"

    def moved(self, tensor: Tensor, device: str) -> Tensor:
        entries, axis = pattern_of(tensor)
        copy = Entries(entries.shape, *(each.to_device(device) for each in entries.indexes))
        return matrix(Pattern(copy, axis), values_of(tensor).to_device(device))


# Above every transform, which then meets only the values. So the gradient of a sparse matrix is never dense.
SPARSE = _SparseKey("sparse", sys.maxsize)


def is_sparse(x: Any) -> bool:
    """Whether `x` is a sparse matrix."""
    return is_wrapped(x) and key_of(x) is SPARSE


def matrix(pattern: Pattern, values: Tensor) -> Tensor:
    return wrap(SPARSE, tensor_type(values.dtype, pattern.shape, values.device), (values,), pattern)


def pattern_of(x: Any) -> Pattern:
    if not is_sparse(x):
        raise TypeError(f"expected a sparse matrix, not {x._type if type(x) is Tensor else type(x).__name__}")
    return details_of(x)


def values_of(x: Any) -> Tensor:
    return inner(x)


def densified(x: Tensor) -> Tensor:
    flat = scattered(zeros(x.size, dtype=x.dtype, device=x.device), pattern_of(x).positions(), values_of(x))
    return flat.reshape(x.shape)

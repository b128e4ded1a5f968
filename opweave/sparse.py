"""Sparse matrices. They are tensors, so `@`, `+`, `*`, `.T`, `ow.sum` and the functions that keep zeros take them."""

from opweave.frontend.kinds.sparse.formats import (
    coo,
    csr,
    from_dense,
    from_scipy,
    to_coo,
    to_csr,
    to_dense,
    to_scipy,
    values,
    with_values,
)
from opweave.frontend.kinds.sparse.matrices import is_sparse
from opweave.frontend.kinds.sparse.matrix_market import read_matrix_market, write_matrix_market
from opweave.frontend.kinds.sparse.products import sampled_matmul

__all__ = [
    "coo",
    "csr",
    "from_dense",
    "from_scipy",
    "is_sparse",
    "read_matrix_market",
    "sampled_matmul",
    "to_coo",
    "to_csr",
    "to_dense",
    "to_scipy",
    "values",
    "with_values",
    "write_matrix_market",
]

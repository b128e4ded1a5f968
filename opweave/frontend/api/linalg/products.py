"""Products, powers and diagonals."""

from __future__ import annotations

from typing import Any

from opweave.frontend.api.creation import eye
from opweave.frontend.api.linalg.operands import matrices
from opweave.frontend.api.linalg.solvers import inv
from opweave.frontend.api.manipulation import broadcast_to, expand_dims
from opweave.frontend.core.arguments import as_integer, names_errors, public
from opweave.frontend.core.call_cache import memoised
from opweave.frontend.core.dispatcher import as_tensor, call
from opweave.frontend.core.tensor import Tensor
from opweave.opset.types import dtypes


def matmul(x1: Tensor, x2: Tensor, /) -> Tensor:
    """The matrix product."""
    return call("aten.matmul", x1, x2)


@memoised
@public
def cross(x1: Tensor, x2: Tensor, /, *, axis: int = -1) -> Tensor:
    """The cross products of the vectors of three elements along an axis. The other axes broadcast."""
    x1, x2 = as_tensor(x1), as_tensor(x2)
    dtype, rank = dtypes.promote(x1.dtype, x2.dtype), max(x1.ndim, x2.ndim)
    x1, x2 = (expand_dims(x.astype(dtype, copy=False), range(rank - x.ndim)) for x in (x1, x2))
    return call("aten.linalg_cross", x1, x2, dim=axis)


@names_errors
def outer(x1: Tensor, x2: Tensor, /) -> Tensor:
    """The product of each element of one vector with each of another."""
    x1, x2 = as_tensor(x1), as_tensor(x2)
    if x1.ndim != 1 or x2.ndim != 1:
        raise ValueError(f"needs two vectors, not the shapes {x1.shape} and {x2.shape}")
    return x1[:, None] * x2


@names_errors
def diagonal(x: Tensor, /, *, offset: int = 0) -> Tensor:
    """A view of each matrix's diagonal, or of the one `offset` above it."""
    return call("aten.diagonal", matrices(x), offset, -2, -1)


@names_errors
def trace(x: Tensor, /, *, offset: int = 0, dtype: Any = None) -> Tensor:
    """The sum of each matrix's diagonal, or of the one `offset` above it."""
    return diagonal(x, offset=offset).sum(-1, dtype=dtype)


@names_errors
def matrix_power(x: Tensor, n: int, /) -> Tensor:
    """The product of `n` copies of a square matrix, or of `-n` copies of its inverse."""
    x, n = matrices(x), as_integer(n)
    if x.shape[-2] != x.shape[-1]:
        raise ValueError(f"needs square matrices, and the shape is {x.shape}")
    if n == 0:
        return broadcast_to(eye(x.shape[-1], dtype=x.dtype, device=x.device), x.shape).clone()
    result = base = inv(x) if n < 0 else x
    for bit in f"{abs(n):b}"[1:]:
        result = result @ result
        if bit == "1":
            result = result @ base
    return result.clone() if result is x else result

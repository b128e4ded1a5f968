"""Linear systems, inverses and least squares."""

from __future__ import annotations

from typing import Any, NamedTuple

from opweave.frontend.api.linalg.factorisations import svd, svdvals
from opweave.frontend.api.linalg.operands import adjoint, computed, inexact, matrices, rounded
from opweave.frontend.core.arguments import names_errors
from opweave.frontend.core.dispatcher import as_operand, as_tensor, call
from opweave.frontend.core.tensor import Tensor


class LeastSquares(NamedTuple):
    solution: Tensor
    residuals: Tensor
    rank: Tensor
    singular_values: Tensor


def inv(x: Tensor, /) -> Tensor:
    """The inverse."""
    return computed("aten.linalg_inv", x)


def solve(x1: Tensor, x2: Tensor, /) -> Tensor:
    """The `x` for which `x1 @ x` is `x2`, which is one vector or a stack of matrices."""
    x1, x2 = as_tensor(x1), as_tensor(x2)
    if 2 <= x2.ndim < x1.ndim:
        # ATen could take it for a stack of vectors.
        x2 = x2[None]
    return computed("aten.linalg_solve", x1, x2)


def solve_triangular(
    x1: Tensor, x2: Tensor, /, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    """As `solve`, reading one triangle of `x1`. Unless `left`, it solves `x @ x1 = x2`."""
    if (x2 := as_tensor(x2)).ndim == 1:
        axis = -1 if left else -2
        solution = solve_triangular(x1, x2.unsqueeze(axis), upper=upper, left=left, unitriangular=unitriangular)
        return solution.squeeze(axis)
    return computed("aten.linalg_solve_triangular", x1, x2, upper=upper, left=left, unitriangular=unitriangular)


def _is_significant(values: Tensor, x: Tensor, rtol: Any) -> Tensor:
    """Which of the descending singular values of `x` count as other than zero."""
    rtol = max(x.shape[-2:]) * float(values.dtype.limits.eps) if rtol is None else as_operand(rtol)
    return values > values[..., :1] * (rtol[..., None] if isinstance(rtol, Tensor) else rtol)


def _reciprocals(values: Tensor, is_significant: Tensor) -> Tensor:
    return call("aten.where.self", is_significant, values, float("inf")).reciprocal()


@names_errors
def matrix_rank(x: Tensor, /, *, rtol: Any = None) -> Tensor:
    """How many singular values exceed `rtol` times the largest. By default `rtol` is `max(M, N) * eps`."""
    _, [x] = inexact(matrices(x))
    return _is_significant(svdvals(x), x, rtol).sum(-1)


@names_errors
def pinv(x: Tensor, /, *, rtol: Any = None) -> Tensor:
    """The pseudo-inverse, from the singular values that `matrix_rank` counts."""
    dtype, [x] = inexact(matrices(x))
    u, values, vh = svd(x, full_matrices=False)
    scales = _reciprocals(values, _is_significant(values, x, rtol))
    return rounded((adjoint(vh) * scales[..., None, :]) @ adjoint(u), dtype)


@names_errors
def lstsq(x1: Tensor, x2: Tensor, /, rcond: Any = None) -> LeastSquares:
    """The shortest `x` that brings `x1 @ x` nearest to `x2`. The residuals are its squared distances, at any rank."""
    dtype, [a, b] = inexact(matrices(x1), x2)
    columns = b[:, None] if b.ndim == 1 else matrices(b)
    if a.shape[-2] != columns.shape[-2]:
        raise ValueError(f"the shapes {a.shape} and {b.shape} differ in their number of rows")
    u, values, vh = svd(a, full_matrices=False)
    is_significant = _is_significant(values, a, rcond)
    x = adjoint(vh) @ (_reciprocals(values, is_significant)[..., None] * (adjoint(u) @ columns))
    residuals = abs(a @ x - columns).square().sum(-2)
    results = (x[..., 0] if b.ndim == 1 else x, residuals, is_significant.sum(-1), values)
    return LeastSquares(*(rounded(result, dtype) for result in results))

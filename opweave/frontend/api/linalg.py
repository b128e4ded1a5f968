"""The functions of `opweave.linalg`. Operands are brought to a dtype that LAPACK has, and results back."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from opweave.frontend.api.complex_parts import conj
from opweave.frontend.api.creation import eye
from opweave.frontend.api.manipulation import broadcast_to, expand_dims, moveaxis
from opweave.frontend.core.arguments import as_integer, as_integers, names_errors, public
from opweave.frontend.core.call_cache import memoised
from opweave.frontend.core.dispatcher import as_operand, as_tensor, asarray, call
from opweave.frontend.core.tensor import Tensor, is_wrapped
from opweave.opset.rules.shape_rules import broadcast_shapes, normal_axes
from opweave.opset.types import dtypes
from opweave.opset.types.dtypes import DType
from opweave.runtime.settings import active


def matrices(x: Any) -> Tensor:
    x = as_tensor(x)
    if x.ndim < 2:
        raise ValueError(f"needs a matrix or a stack of them, and the shape is {x.shape}")
    return x


def inexact(*operands: Any) -> tuple[DType, list[Tensor]]:
    """The dtype of the result, which for integers is the default float, and the operands in the one to work in."""
    tensors = list(map(as_tensor, operands))
    dtype = dtypes.result_of(x.dtype for x in tensors)
    dtype = dtype if dtype.is_inexact else active.get().settings.defaults.floating
    return dtype, [x.astype(dtype.working, copy=False) for x in tensors]


def rounded(result: Tensor, dtype: DType) -> Tensor:
    return result.astype(dtype) if dtype.is_half and result.dtype.is_float else result


def computed(name: str, *operands: Any, **options: Any) -> Any:
    dtype, tensors = inexact(*operands)
    results = call(name, *tensors, **options)
    return [rounded(x, dtype) for x in results] if isinstance(results, tuple) else rounded(results, dtype)


def adjoint(x: Tensor) -> Tensor:
    return conj(x.mT) if x.dtype.is_complex else x.mT


class Eigen(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


class QR(NamedTuple):
    Q: Tensor
    R: Tensor


class SVD(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


class SignedLogarithm(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


def cholesky(x: Tensor, /, *, upper: bool = False) -> Tensor:
    """The triangular factor of a positive definite matrix. Only that triangle of `x` is read."""
    return computed("aten.linalg_cholesky", x, upper=upper)


def eigh(x: Tensor, /, UPLO: str = "L") -> Eigen:
    """The ascending eigenvalues of a Hermitian matrix, and its eigenvectors as columns. One triangle is read."""
    return Eigen(*computed("aten.linalg_eigh", x, UPLO=UPLO))


def eigvalsh(x: Tensor, /, UPLO: str = "L") -> Tensor:
    """The ascending eigenvalues of a Hermitian matrix."""
    return computed("aten.linalg_eigvalsh", x, UPLO=UPLO)


def eig(x: Tensor, /) -> Eigen:
    """The eigenvalues of a square matrix, and its eigenvectors as columns. Both are always complex."""
    return Eigen(*computed("aten.linalg_eig", x))


def eigvals(x: Tensor, /) -> Tensor:
    """The complex eigenvalues of a square matrix."""
    return computed("aten.linalg_eigvals", x)


def qr(x: Tensor, /, mode: str = "reduced") -> QR:
    """Orthonormal columns and an upper triangle whose product is `x`. With the mode "complete", `Q` is square."""
    return QR(*computed("aten.linalg_qr", x, mode=mode))


def svd(x: Tensor, /, full_matrices: bool = True) -> SVD:
    """The singular value decomposition, with the values in descending order."""
    return SVD(*computed("aten.linalg_svd", x, full_matrices=full_matrices))


def svdvals(x: Tensor, /) -> Tensor:
    """The singular values, in descending order."""
    return computed("aten.linalg_svdvals", x)


def det(x: Tensor, /) -> Tensor:
    """The determinant."""
    return computed("aten.linalg_det", x)


def slogdet(x: Tensor, /) -> SignedLogarithm:
    """The determinant's sign and the logarithm of its size, which do not overflow where it does."""
    return SignedLogarithm(*computed("aten.linalg_slogdet", x))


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


@names_errors
def matrix_rank(x: Tensor, /, *, rtol: Any = None) -> Tensor:
    """How many singular values exceed `rtol` times the largest. By default `rtol` is `max(M, N) * eps`."""
    _, [x] = inexact(matrices(x))
    return _is_significant(svdvals(x), x, rtol).sum(-1)


@names_errors
def pinv(x: Tensor, /, *, rtol: Any = None) -> Tensor:
    """The pseudo-inverse, from the singular values that `matrix_rank` counts."""
    dtype, [x] = inexact(matrices(x))
    if rtol is not None:
        rtol = asarray(rtol, dtype=x.dtype.real, device=x.device)
        batch = broadcast_shapes(x.shape[:-2], rtol.shape)
        x, rtol = x.expand((*batch, *x.shape[-2:])), rtol.expand(batch)
    return rounded(call("opweave.pinv", x, rtol), dtype)


@names_errors
def lstsq(x1: Tensor, x2: Tensor, /, rcond: Any = None) -> LeastSquares:
    """The shortest `x` that brings `x1 @ x` nearest to `x2`. The residuals are its squared distances, at any rank."""
    dtype, [a, b] = inexact(matrices(x1), x2)
    columns = b[:, None] if b.ndim == 1 else matrices(b)
    if a.shape[-2] != columns.shape[-2]:
        raise ValueError(f"the shapes {a.shape} and {b.shape} differ in their number of rows")
    u, values, vh = svd(a, full_matrices=False)
    is_significant = _is_significant(values, a, rcond)
    scales = call("aten.where.self", is_significant, values, float("inf")).reciprocal()
    # Factor by factor is more accurate, but has no derivative where singular values repeat.
    x = pinv(a, rtol=rcond) @ columns if is_wrapped(a) else adjoint(vh) @ (scales[..., None] * (adjoint(u) @ columns))
    residuals = abs(a @ x - columns).square().sum(-2)
    results = (x[..., 0] if b.ndim == 1 else x, residuals, is_significant.sum(-1), values)
    return LeastSquares(*(rounded(result, dtype) for result in results))


@memoised
@public
def vector_norm(x: Tensor, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Tensor:
    """The `ord`-norm of the elements along some axes, or of all."""
    x = as_tensor(x)
    axes = None if axis is None else normal_axes(as_integers(axis), x.ndim)
    if axes == ():
        # To ATen no axes means all of them.
        x, axes, keepdims = x[None], (0,), False
    return computed("aten.linalg_vector_norm", x, ord=ord, dim=axes, keepdim=keepdims)


@public
def matrix_norm(x: Tensor, /, *, keepdims: bool = False, ord: Any = "fro") -> Tensor:
    """The norm "fro" or "nuc", or the one that 1, 2 or inf induces. A negative order takes the minimum instead."""
    dtype, [x] = inexact(matrices(x))
    if ord in ("fro", None):
        result = vector_norm(x, axis=(-2, -1))
    elif ord == "nuc":
        result = svdvals(x).sum(-1)
    elif ord in (1, 2, math.inf, -1, -2, -math.inf):
        sizes = svdvals(x) if abs(ord) == 2 else abs(x).sum(-2 if abs(ord) == 1 else -1)
        result = call("aten.linalg_vector_norm", sizes, math.copysign(math.inf, ord), -1)
    else:
        raise ValueError(f"the order must be 'fro', 'nuc', or plus or minus 1, 2 or inf, not {ord!r}")
    return rounded(result[..., None, None] if keepdims else result, dtype)


@memoised
@public
def norm(x: Tensor, /, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Tensor:
    """NumPy's: a vector norm along one axis, a matrix norm along two, and by default the 2-norm of all elements."""
    x = as_tensor(x)
    if ord is None and axis is None:
        return vector_norm(x, keepdims=keepdims)
    axes = tuple(range(x.ndim)) if axis is None else normal_axes(as_integers(axis), x.ndim)
    if len(axes) == 1:
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=2 if ord is None else ord)
    if len(axes) != 2:
        raise ValueError(f"needs one axis or two, not {axes}")
    result = matrix_norm(moveaxis(x, axes, (-2, -1)), ord=ord)
    return expand_dims(result, axes) if keepdims else result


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

"""Factorisations, and the numbers that are read off them."""

from __future__ import annotations

from typing import NamedTuple

from opweave.frontend.api.linalg.operands import computed
from opweave.frontend.core.tensor import Tensor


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

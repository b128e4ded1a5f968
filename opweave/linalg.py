"""The Array API's linear algebra extension. Each function takes a stack of matrices as well as one."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from numpy.linalg import LinAlgError

from opweave.frontend.api.contractions import tensordot, vecdot
from opweave.frontend.api.linalg import (
    cholesky,
    cross,
    det,
    diagonal,
    eig,
    eigh,
    eigvals,
    eigvalsh,
    inv,
    lstsq,
    matmul,
    matrix_norm,
    matrix_power,
    matrix_rank,
    norm,
    outer,
    pinv,
    qr,
    slogdet,
    solve,
    solve_triangular,
    svd,
    svdvals,
    trace,
    vector_norm,
)
from opweave.frontend.api.manipulation import matrix_transpose
from opweave.opset.errors import missing_attribute as _missing_attribute

__all__ = [
    "LinAlgError",
    "cholesky",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "lstsq",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "norm",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_triangular",
    "svd",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]

# Hidden from type checkers, which would then accept any name.
if not _TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        raise _missing_attribute(__name__, name)

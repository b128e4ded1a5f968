"""The Array API's linear algebra extension. Each function takes a stack of matrices as well as one."""

from numpy.linalg import LinAlgError

from opweave.frontend.api.contractions import tensordot, vecdot
from opweave.frontend.api.linalg.factorisations import (
    cholesky,
    det,
    eig,
    eigh,
    eigvals,
    eigvalsh,
    qr,
    slogdet,
    svd,
    svdvals,
)
from opweave.frontend.api.linalg.norms import matrix_norm, norm, vector_norm
from opweave.frontend.api.linalg.products import cross, diagonal, matmul, matrix_power, outer, trace
from opweave.frontend.api.linalg.solvers import inv, lstsq, matrix_rank, pinv, solve, solve_triangular
from opweave.frontend.api.manipulation import matrix_transpose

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

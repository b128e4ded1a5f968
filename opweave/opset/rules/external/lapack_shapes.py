"""Shape rules of the factorisations and solvers. As in LAPACK, they take single and double precision."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from opweave.opset.rules.external.lapack import holds_vectors
from opweave.opset.rules.shape_rules import broadcast_shapes, common_device
from opweave.opset.types.dtypes import DType
from opweave.opset.types.tensors import Defaults, Inferred, TensorType, tensor_type

if TYPE_CHECKING:
    from opweave.opset.operator import Operator


def _sizes(a: TensorType) -> tuple[int, int]:
    if not a.dtype.is_inexact or a.dtype.is_half:
        raise TypeError(f"not defined for {a.dtype}")
    if a.ndim < 2:
        raise ValueError(f"needs a matrix or a stack of them, and the shape is {a.shape}")
    return a.shape[-2], a.shape[-1]


def _order(a: TensorType) -> int:
    rows, columns = _sizes(a)
    if rows != columns:
        raise ValueError(f"needs square matrices, and the shape is {a.shape}")
    return rows


def _each(a: TensorType, *shape: int, dtype: DType | None = None) -> TensorType:
    """A result of this shape for each matrix of `a`."""
    return tensor_type(dtype or a.dtype, (*a.shape[:-2], *shape), a.device)


def square(op: Operator, defaults: Defaults, a: TensorType, *options: Any) -> Inferred:
    return Inferred(_each(a, _order(a), _order(a)))


def det(op: Operator, defaults: Defaults, a: TensorType) -> Inferred:
    _order(a)
    return Inferred(_each(a))


def slogdet(op: Operator, defaults: Defaults, a: TensorType) -> Inferred:
    return Inferred(det(op, defaults, a).type, others=(_each(a, dtype=a.dtype.real),))


def eigvalsh(op: Operator, defaults: Defaults, a: TensorType, triangle: str) -> Inferred:
    if triangle.upper() not in ("L", "U"):
        raise ValueError(f"UPLO must be 'L' or 'U', not {triangle!r}")
    return Inferred(_each(a, _order(a), dtype=a.dtype.real))


def eigh(op: Operator, defaults: Defaults, a: TensorType, triangle: str) -> Inferred:
    return Inferred(eigvalsh(op, defaults, a, triangle).type, others=(square(op, defaults, a).type,))


def eigvals(op: Operator, defaults: Defaults, a: TensorType) -> Inferred:
    return Inferred(_each(a, _order(a), dtype=a.dtype.complex))


def eig(op: Operator, defaults: Defaults, a: TensorType) -> Inferred:
    order = _order(a)
    return Inferred(_each(a, order, dtype=a.dtype.complex), others=(_each(a, order, order, dtype=a.dtype.complex),))


def qr(op: Operator, defaults: Defaults, a: TensorType, mode: str) -> Inferred:
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"mode must be 'reduced', 'complete' or 'r', not {mode!r}")
    rows, columns = _sizes(a)
    inner = rows if mode == "complete" else min(rows, columns)
    q = tensor_type(a.dtype, (0,), a.device) if mode == "r" else _each(a, rows, inner)
    return Inferred(q, others=(_each(a, inner, columns),))


def svdvals(op: Operator, defaults: Defaults, a: TensorType, driver: str | None) -> Inferred:
    if driver is not None:
        raise ValueError(f"there is no choice of driver, and {driver!r} was asked for")
    return Inferred(_each(a, min(_sizes(a)), dtype=a.dtype.real))


def svd(op: Operator, defaults: Defaults, a: TensorType, full_matrices: bool, driver: str | None) -> Inferred:
    values, (rows, columns) = svdvals(op, defaults, a, driver).type, _sizes(a)
    left, right = (rows, columns) if full_matrices else values.shape[-1:] * 2
    return Inferred(_each(a, rows, left), others=(values, _each(a, right, columns)))


def pinv(op: Operator, defaults: Defaults, a: TensorType, rtol: TensorType | None) -> Inferred:
    rows, columns = _sizes(a)
    if rtol is not None and (rtol.shape != a.shape[:-2] or rtol.dtype.is_complex):
        raise ValueError(f"needs a real rtol for each matrix of the shape {a.shape}, not {rtol}")
    return Inferred(_each(a, columns, rows))


def _solution(defaults: Defaults, a: TensorType, b: TensorType, rank: int, left: bool) -> Inferred:
    """Each right-hand side has `rank` dimensions."""
    order = _order(a)
    if a.dtype is not b.dtype:
        raise TypeError(f"the operands must have one dtype, not {a.dtype} and {b.dtype}")
    if b.ndim < rank or b.shape[-rank if left else -1] != order or (rank == 1 and not left):
        raise ValueError(f"the shapes {a.shape} and {b.shape} do not fit the system {'AX' if left else 'XA'} = B")
    shape = (*broadcast_shapes(a.shape[:-2], b.shape[:-rank]), *b.shape[-rank:])
    return Inferred(tensor_type(a.dtype, shape, common_device((a, b), defaults)))


def solve(op: Operator, defaults: Defaults, a: TensorType, b: TensorType, left: bool) -> Inferred:
    return _solution(defaults, a, b, 1 if holds_vectors(a.shape, b.shape) else 2, left)


def solve_triangular(
    op: Operator, defaults: Defaults, a: TensorType, b: TensorType, upper: bool, left: bool, unitriangular: bool
) -> Inferred:
    return _solution(defaults, a, b, 2, left)

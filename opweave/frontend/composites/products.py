"""Matrix products of fixed ranks."""

from __future__ import annotations

from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor
from opweave.opset.types import dtypes


def _product(a: Tensor, b: Tensor, rank: int) -> Tensor:
    if a.ndim != rank or b.ndim != rank or a.shape[:-2] != b.shape[:-2]:
        wanted = "two matrices" if rank == 2 else "two equally long batches of matrices"
        raise ValueError(f"expected {wanted}, not the shapes {a.shape} and {b.shape}")
    if a.dtype is not b.dtype:
        raise TypeError(f"the operands must have one dtype, not {a.dtype} and {b.dtype}")
    return call("aten.matmul", a, b)


def mm(a: Tensor, b: Tensor) -> Tensor:
    return _product(a, b, 2)


def int_mm(a: Tensor, b: Tensor) -> Tensor:
    if a.dtype is not dtypes.int8 or b.dtype is not dtypes.int8:
        raise TypeError(f"the operands must be int8, not {a.dtype} and {b.dtype}")
    return _product(a.astype(dtypes.int32), b.astype(dtypes.int32), 2)


def bmm(a: Tensor, b: Tensor) -> Tensor:
    return _product(a, b, 3)


def addmm(bias: Tensor, a: Tensor, b: Tensor, beta: float, alpha: float, rank: int = 2) -> Tensor:
    dtype = a.dtype
    if dtype.is_half and b.dtype is dtype:
        bias, a, b = (x.astype(dtype.working) for x in (bias, a, b))
        return addmm(bias, a, b, beta, alpha, rank).astype(dtype)
    product = _product(a, b, rank)
    if bias.dtype is not dtype:
        raise TypeError(f"the operands must have one dtype, not {bias.dtype} and {dtype}")
    if dtype.is_integer:
        beta, alpha = int(beta), int(alpha)
    bias = call("aten.expand", bias, product.shape)
    product = product if alpha == 1 else product * alpha
    # With a beta of zero, not even a NaN in the bias is seen.
    return product if beta == 0 else product + (bias if beta == 1 else bias * beta)


def baddbmm(bias: Tensor, a: Tensor, b: Tensor, beta: float, alpha: float) -> Tensor:
    return addmm(bias, a, b, beta, alpha, rank=3)

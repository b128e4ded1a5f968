"""Matrix products of fixed ranks."""

from __future__ import annotations

from functools import partial

from opweave.frontend.composites.operands import widened
from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor
from opweave.opset.types import dtypes


def _product(rank: int, a: Tensor, b: Tensor) -> Tensor:
    if a.ndim != rank or b.ndim != rank or a.shape[:-2] != b.shape[:-2]:
        wanted = "two matrices" if rank == 2 else "two equally long batches of matrices"
        raise ValueError(f"expected {wanted}, not the shapes {a.shape} and {b.shape}")
    if a.dtype is not b.dtype:
        raise TypeError(f"the operands must have one dtype, not {a.dtype} and {b.dtype}")
    return call("aten.matmul", a, b)


def int_mm(a: Tensor, b: Tensor) -> Tensor:
    if a.dtype is not dtypes.int8 or b.dtype is not dtypes.int8:
        raise TypeError(f"the operands must be int8, not {a.dtype} and {b.dtype}")
    return mm(a.astype(dtypes.int32), b.astype(dtypes.int32))


def _added(rank: int, bias: Tensor, a: Tensor, b: Tensor, beta: float, alpha: float) -> Tensor:
    dtype = a.dtype
    if dtype.is_half and b.dtype is dtype:
        return _added(rank, widened(bias), widened(a), widened(b), beta, alpha).astype(dtype)
    product = _product(rank, a, b)
    if bias.dtype is not dtype:
        raise TypeError(f"the operands must have one dtype, not {bias.dtype} and {dtype}")
    if dtype.is_integer:
        beta, alpha = int(beta), int(alpha)
    bias = call("aten.expand", bias, product.shape)
    product = product if alpha == 1 else product * alpha
    # With a beta of zero, not even a NaN in the bias is seen.
    return product if beta == 0 else product + (bias if beta == 1 else bias * beta)


mm, bmm = partial(_product, 2), partial(_product, 3)
addmm, baddbmm = partial(_added, 2), partial(_added, 3)

"""Brings operands to a dtype that LAPACK has, and results back."""

from __future__ import annotations

from typing import Any

from opweave.frontend.api.complex_parts import conj
from opweave.frontend.core.dispatcher import as_tensor, call
from opweave.frontend.core.tensor import Tensor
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

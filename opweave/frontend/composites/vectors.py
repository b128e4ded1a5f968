"""Norms and cross products."""

from __future__ import annotations

import math
from typing import Any

from opweave.frontend.api.manipulation import stack, unstack
from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor
from opweave.opset.rules.shape_rules import normal_axes, normal_axis
from opweave.opset.types.dtypes import DType


def vector_norm(x: Tensor, order: Any, dim: tuple[int, ...] | None, keepdim: bool, dtype: DType | None) -> Tensor:
    dtype = dtype or x.dtype
    if not x.dtype.is_inexact or dtype.category is not x.dtype.category:
        raise TypeError(f"not defined for {x.dtype}" + f" with the dtype {dtype}" * (dtype is not x.dtype))
    axes = normal_axes(dim, max(x.ndim, 1)) if dim else ()
    axes = axes if axes and x.ndim else tuple(range(x.ndim))
    norm = _norm(x.astype(dtype.working, copy=False), order, axes, keepdim)
    return norm.astype(dtype) if dtype.is_half else norm


def _norm(x: Tensor, order: Any, axes: tuple[int, ...], keepdim: bool) -> Tensor:
    if order == 2:
        squares = x.real.square() + x.imag.square() if x.dtype.is_complex else x.square()
        return squares.sum(axes, keepdim).sqrt()
    sizes = abs(x)
    if order == 1 or (order == math.inf and not x.size):
        return sizes.sum(axes, keepdim)
    if order == 0:
        return (sizes != 0).sum(axes, keepdim).astype(sizes.dtype)
    if order in (math.inf, -math.inf):
        return sizes.max(axes, keepdim) if order > 0 else sizes.min(axes, keepdim)
    return (sizes**order).sum(axes, keepdim) ** (1 / order)


def cross(a: Tensor, b: Tensor, dim: int) -> Tensor:
    if a.ndim != b.ndim or not a.shape[normal_axis(dim, a.ndim)] == b.shape[dim] == 3:
        raise ValueError(f"needs equal ranks and 3 elements along axis {dim}, not the shapes {a.shape} and {b.shape}")
    if a.dtype is not b.dtype:
        raise TypeError(f"the operands must have one dtype, not {a.dtype} and {b.dtype}")
    u, v = (unstack(x.astype(x.dtype.working, copy=False), axis=dim) for x in (a, b))
    parts = [call("aten.sub.Tensor", u[i] * v[j], u[j] * v[i]) for i, j in ((1, 2), (2, 0), (0, 1))]
    return stack(parts, dim).astype(a.dtype, copy=False)

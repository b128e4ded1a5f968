"""Reductions, scans and products of complex tensors, from those of their parts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from opweave.frontend.core import recorder
from opweave.frontend.core.dispatcher import call, dispatch
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.kinds.complex.pairs import from_parts, parts, parts_in, real_in
from opweave.opset.operator import Operator
from opweave.opset.rules.shape_rules import normal_axes, normal_axis
from opweave.opset.types.dtypes import DType

Axes = Sequence[int] | None


def _in_dtype(x: Tensor, dtype: DType | None) -> Tensor:
    if dtype is not None and not dtype.is_complex:
        raise TypeError(f"the dtype must be complex for {x.dtype}, not {dtype}")
    return x.astype(dtype or x.dtype, copy=False)


def linear(op: Operator, x: Tensor, *rest: Any) -> Tensor:
    """An operator that is linear in `x`, with real coefficients, so that each part goes through on its own."""
    named = dict(zip(op.argument_names[1:], rest))
    z = _in_dtype(x, named.pop("dtype", None))
    return from_parts(*(dispatch(op, (part,), named) for part in parts(z)))


def var(op: Operator, z: Tensor, dim: Axes, correction: Any, keepdim: bool) -> Tensor:
    if not z.dtype.is_complex or type(correction) is complex:
        raise TypeError("the correction must be real")
    re, im = (call("aten.var.correction", part, dim, correction=correction, keepdim=keepdim) for part in parts(z))
    return re + im


def std(op: Operator, z: Tensor, dim: Axes, correction: Any, keepdim: bool) -> Tensor:
    return var(op, z, dim, correction, keepdim).sqrt()


def prod(op: Operator, x: Tensor, dim: Axes, keepdim: bool, dtype: DType | None) -> Tensor:
    """A tree of products: each level multiplies one half of what is left by the other."""
    z = _in_dtype(x, dtype)
    [layout] = recorder.result_types(op, (z, dim, keepdim, z.dtype))
    axes = normal_axes(dim, z.ndim) if dim and z.ndim else tuple(range(z.ndim))
    count = math.prod(z.shape[axis] for axis in axes)
    if not count:
        return call("aten.full", layout.shape, 1, dtype=z.dtype, device=z.device)
    z = z.permute(*axes, *(axis for axis in range(z.ndim) if axis not in axes)).reshape(count, layout.size)
    leftovers = []
    while (count := len(z)) > 1:
        leftovers += [z[-1]] if count % 2 else []
        z = z[: count // 2] * z[count // 2 : count // 2 * 2]
    return math.prod(leftovers, start=z[0].clone()).reshape(layout.shape)


def cumprod(op: Operator, x: Tensor, dim: int, dtype: DType | None) -> Tensor:
    z = _in_dtype(x, dtype)
    axis = normal_axis(dim, max(z.ndim, 1))
    return _running_products(z.swapaxes(0, axis)).swapaxes(0, axis).contiguous() if z.ndim else z.clone()


def _running_products(z: Tensor) -> Tensor:
    """Along the first axis. Those at odd places are the running products of neighbours, so the work is linear."""
    result = z.clone()
    if len(z) > 1:
        result[1::2] = odd = _running_products(z[:-1:2] * z[1::2])
        result[2::2] = odd[: (len(z) - 1) // 2] * z[2::2]
    return result


def bilinear(op: Operator, x: Tensor, y: Tensor, *rest: Any) -> Tensor:
    [layout] = recorder.result_types(op, (x, y, *rest))
    dtype, device = layout.dtype, layout.device

    def times(left: Tensor, right: Tensor) -> Tensor:
        return dispatch(op, (left, right, *rest), {})

    if not x.dtype.is_complex:
        return from_parts(*(times(real_in(x, dtype, device), part) for part in parts_in(y, dtype, device)))
    if not y.dtype.is_complex:
        return from_parts(*(times(part, real_in(y, dtype, device)) for part in parts_in(x, dtype, device)))
    (a, b), (c, d) = parts_in(x, dtype, device), parts_in(y, dtype, device)
    return from_parts(times(a, c) - times(b, d), times(a, d) + times(b, c))

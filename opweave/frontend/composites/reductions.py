"""Reductions under ATen's other signatures."""

from __future__ import annotations

from functools import partial

from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor
from opweave.opset.types.dtypes import DType
from opweave.opset.types.strides import Ints


def _over_all(name: str, x: Tensor, dtype: DType | None) -> Tensor:
    return call(name, x, None, dtype=dtype)


total, mean, prod = (partial(_over_all, name) for name in ("aten.sum.dim_IntList", "aten.mean.dim", "opweave.prod"))
any_of, all_of = partial(call, "aten.any.dims"), partial(call, "aten.all.dims")
largest, smallest = partial(call, "aten.amax"), partial(call, "aten.amin")


def prod_along(x: Tensor, dim: int, keepdim: bool, dtype: DType | None) -> Tensor:
    return call("opweave.prod", x, dim, keepdim, dtype=dtype)


def _with_position(kind: str, x: Tensor, dim: int, keepdim: bool) -> tuple[Tensor, Tensor]:
    return call(f"aten.a{kind}", x, dim, keepdim), call(f"aten.arg{kind}", x, dim, keepdim)


def _spread(name: str, x: Tensor, dim: Ints | None, unbiased: bool, keepdim: bool) -> Tensor:
    return call(name, x, dim, correction=int(unbiased), keepdim=keepdim)


largest_along, smallest_along = partial(_with_position, "max"), partial(_with_position, "min")
var, std = partial(_spread, "aten.var.correction"), partial(_spread, "aten.std.correction")


def var_mean(x: Tensor, dim: Ints | None, correction: float | None, keepdim: bool) -> tuple[Tensor, Tensor]:
    variance = call("aten.var.correction", x, dim, correction=correction, keepdim=keepdim)
    return variance, call("aten.mean.dim", x, dim, keepdim)

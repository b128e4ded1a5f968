"""The Array API's functions on dtypes."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from opweave.frontend.core.arguments import public
from opweave.frontend.core.dispatcher import as_tensor, call
from opweave.frontend.core.tensor import Tensor
from opweave.opset.types import dtypes, promotion
from opweave.opset.types.dtypes import DType, as_dtype
from opweave.opset.types.promotion import Promotable
from opweave.opset.types.tensors import SCALAR_TYPES
from opweave.runtime.settings import active

_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}


class FloatInfo(NamedTuple):
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType


class IntegerInfo(NamedTuple):
    bits: int
    max: int
    min: int
    dtype: DType


def _dtype_of(value: Any) -> DType:
    return as_dtype(value.dtype if isinstance(value, Tensor | np.ndarray | np.generic) else value)


@public
def astype(x: Tensor, dtype: Any, /, *, copy: bool = True, device: str | None = None) -> Tensor:
    """`x` in another dtype. With `copy=False`, `x` itself if it has that dtype already."""
    x, dtype = as_tensor(x), as_dtype(dtype)
    x = x.to_device(device) if device else x
    return x if not copy and dtype is x.dtype else call("aten._to_copy", x, dtype=dtype)


def result_type(*arrays_and_dtypes: Any) -> DType:
    """The dtype that arithmetic on these tensors, dtypes and Python numbers gives."""
    if not arrays_and_dtypes:
        raise ValueError("result_type: needs at least one tensor or dtype")
    operands = [
        Promotable(number.dtype, None) if (number := SCALAR_TYPES.get(x.__class__)) else Promotable(_dtype_of(x), 1)
        for x in arrays_and_dtypes
    ]
    return promotion.common_dtype(operands, active.get().settings.defaults.floating)


def can_cast(from_: Any, to: Any, /) -> bool:
    """Whether promotion within one kind leads from the first dtype to the second."""
    source, target = _dtype_of(from_), as_dtype(to)
    if source.is_inexact and target.is_inexact:
        return dtypes.promote(source, target) is target
    return source.category is target.category and np.can_cast(source.numpy, target.numpy)


def isdtype(dtype: DType, kind: Any) -> bool:
    """Whether `dtype` is the given dtype or of the named kind, or any of a tuple of those."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    if isinstance(kind, str) and kind not in _KINDS:
        raise ValueError(f"isdtype: unknown kind {kind!r}; the kinds are {', '.join(_KINDS)}")
    dtype = as_dtype(dtype)
    return dtype.kind in _KINDS[kind] if isinstance(kind, str) else dtype is as_dtype(kind)


def finfo(type: Any, /) -> FloatInfo:
    """The limits of a float dtype, or of the parts of a complex one."""
    dtype = _dtype_of(type).real
    if not dtype.is_float:
        raise ValueError(f"finfo: {dtype} is not a float dtype")
    info = dtype.limits
    return FloatInfo(dtype.bits, float(info.eps), float(info.max), float(info.min), float(info.tiny), dtype)


def iinfo(type: Any, /) -> IntegerInfo:
    """The limits of an integer dtype."""
    dtype = _dtype_of(type)
    if dtype.category is not dtypes.Kind.INTEGER:
        raise ValueError(f"iinfo: {dtype} is not an integer dtype")
    return IntegerInfo(dtype.bits, dtype.highest, dtype.lowest, dtype)

"""The Array API's functions that make tensors. None of them allocates until a value is needed."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from opweave.frontend.api.manipulation import broadcast_shapes
from opweave.frontend.core.arguments import as_integer, as_number, public
from opweave.frontend.core.dispatcher import as_tensor, asarray, call
from opweave.frontend.core.tensor import Tensor, is_wrapped
from opweave.frontend.core.wrappers import bare, key_of
from opweave.opset.registry import OPERATORS
from opweave.opset.types import dtypes, strides
from opweave.runtime.settings import active


def _or_default_float(dtype: Any) -> Any:
    return active.get().settings.defaults.floating if dtype is None else dtype


def full(shape: Any, fill_value: Any, *, dtype: Any = None, device: str | None = None) -> Tensor:
    """A tensor with one value in every element."""
    if isinstance(fill_value, Tensor) and fill_value.ndim == 0:
        # Recorded, so that the value is not read.
        value = asarray(fill_value, dtype=dtype, device=device)
        return call(
            "aten.clone", call("aten.expand", value, broadcast_shapes(shape)), memory_format="contiguous_format"
        )
    return call("aten.full", shape, fill_value, dtype=dtype, device=device)


def zeros(shape: Any, *, dtype: Any = None, device: str | None = None) -> Tensor:
    """A tensor of zeros."""
    return full(shape, 0, dtype=_or_default_float(dtype), device=device)


def ones(shape: Any, *, dtype: Any = None, device: str | None = None) -> Tensor:
    """A tensor of ones."""
    return full(shape, 1, dtype=_or_default_float(dtype), device=device)


def empty(shape: Any, *, dtype: Any = None, device: str | None = None) -> Tensor:
    """A tensor to be filled in. Its elements are zeros, so that no program depends on what memory held before."""
    return zeros(shape, dtype=dtype, device=device)


def full_like(x: Tensor, /, fill_value: Any, *, dtype: Any = None, device: str | None = None) -> Tensor:
    """Like `full`, with the shape, dtype and device of `x`, and its axes in the same order in memory."""
    x = as_tensor(x)
    dtype, device = x.dtype if dtype is None else dtype, device or x.device
    # A kind of tensor that stores less than its shape makes its own.
    if is_wrapped(x := bare(x)) and key_of(x).kernel_for(OPERATORS["aten.full_like"]):
        return call("aten.full_like", x, fill_value, dtype=dtype, device=device)
    if x.is_contiguous():
        return full(x.shape, fill_value, dtype=dtype, device=device)
    order = strides.memory_order(strides.like_operands(x.shape, [x.stride()]))
    base = full([x.shape[axis] for axis in order], fill_value, dtype=dtype, device=device)
    return call("aten.permute", base, [order.index(axis) for axis in range(x.ndim)])


def zeros_like(x: Tensor, /, *, dtype: Any = None, device: str | None = None) -> Tensor:
    """Like `zeros`, with the shape, dtype and device of `x`."""
    return full_like(x, 0, dtype=dtype, device=device)


def ones_like(x: Tensor, /, *, dtype: Any = None, device: str | None = None) -> Tensor:
    """Like `ones`, with the shape, dtype and device of `x`."""
    return full_like(x, 1, dtype=dtype, device=device)


def empty_like(x: Tensor, /, *, dtype: Any = None, device: str | None = None) -> Tensor:
    """Like `empty`, with the shape, dtype and device of `x`."""
    return zeros_like(x, dtype=dtype, device=device)


def _counting(length: int, device: str | None) -> Any:
    return call("opweave.iota", length, device=device)


@public
def arange(start: Any, /, stop: Any = None, step: Any = 1, *, dtype: Any = None, device: str | None = None) -> Tensor:
    """Values from `start` up to but not including `stop`, `step` apart."""
    start, stop, step = map(as_number, (0, start, step) if stop is None else (start, stop, step))
    if complex in map(type, (start, stop, step)):
        raise TypeError("the bounds and the step must be real")
    if step == 0:
        raise ValueError("the step cannot be zero")
    if not any(isinstance(bound, float | np.floating) for bound in (start, stop, step)):
        values = range(start, stop, step)
        dtype = dtypes.as_dtype(dtypes.int64 if dtype is None else dtype)
        if values and dtype.is_integer and not all(dtype.lowest <= end <= dtype.highest for end in (start, values[-1])):
            raise OverflowError(f"{values} is out of range for {dtype}")
        if dtype.is_integer or max(abs(start), abs(stop)) <= dtypes.int64.highest:
            # Numbers arrive at run time, so a kernel would really multiply by 1 and add 0.
            wrapped = _counting(len(values), device)
            wrapped = wrapped if step == 1 else wrapped * dtypes.int64.cast(step)
            wrapped = wrapped + dtypes.int64.cast(start) if start else wrapped
            return wrapped.astype(dtype, copy=False)
    length = (stop - start) / step
    if not math.isfinite(length):
        raise ValueError(f"from {start} to {stop} by {step} has no finite length")
    exact = _counting(max(math.ceil(length), 0), device).astype(dtypes.float64) * step + start
    return exact.astype(_or_default_float(dtype), copy=False)


@public
def linspace(
    start: Any, stop: Any, /, num: int, *, dtype: Any = None, device: str | None = None, endpoint: bool = True
) -> Tensor:
    """`num` evenly spaced values from `start` to `stop`."""
    start, stop, num = as_number(start), as_number(stop), as_integer(num)
    if complex in (type(start), type(stop)):
        options: dict[str, Any] = {"dtype": dtypes.float64, "device": device, "endpoint": endpoint}
        re, im = linspace(start.real, stop.real, num, **options), linspace(start.imag, stop.imag, num, **options)
        return call("aten.complex", re, im).astype(_or_default_float(None).complex if dtype is None else dtype)
    start, stop = start * 1.0, stop * 1.0
    if num < 0:
        raise ValueError(f"the number of values cannot be negative, and is {num}")
    count = _counting(num, device)
    values = count.astype(dtypes.float64) * ((stop - start) / max(num - bool(endpoint), 1)) + start
    if endpoint and num > 1:
        values = call("aten.where.self", count == num - 1, stop, values)
    return values.astype(_or_default_float(dtype), copy=False)


def _diagonal_numbers(rows: int, columns: int, device: str | None) -> Any:
    return _counting(columns, device) - _counting(rows, device)[:, None]


@public
def eye(
    n_rows: int, n_cols: int | None = None, /, *, k: int = 0, dtype: Any = None, device: str | None = None
) -> Tensor:
    """A matrix with ones on its `k`-th diagonal and zeros elsewhere."""
    numbers = _diagonal_numbers(n_rows, n_rows if n_cols is None else n_cols, device)
    return (numbers == as_integer(k)).astype(_or_default_float(dtype), copy=False)


def _triangle(name: str, x: Tensor, side: int, k: int) -> Tensor:
    x = as_tensor(x)
    if x.ndim < 2:
        raise ValueError(f"{name}: needs at least 2 dimensions, and the shape is {x.shape}")
    numbers = _diagonal_numbers(x.shape[-2], x.shape[-1], x.device)
    return call("aten.where.self", numbers >= as_integer(k) if side > 0 else numbers <= as_integer(k), x, False)


def tril(x: Tensor, /, *, k: int = 0) -> Tensor:
    """`x` with zeros above its `k`-th diagonal."""
    return _triangle("tril", x, -1, k)


def triu(x: Tensor, /, *, k: int = 0) -> Tensor:
    """`x` with zeros below its `k`-th diagonal."""
    return _triangle("triu", x, 1, k)

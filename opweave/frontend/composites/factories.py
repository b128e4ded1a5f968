"""New tensors, and copies. `empty` and its kind give zeros, so that no program depends on what memory held before."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from opweave.frontend.api import creation
from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor
from opweave.opset.rules.shape_rules import check_layout, strides_in_format, strides_like
from opweave.opset.types import strides
from opweave.opset.types.dtypes import DType
from opweave.opset.types.strides import Ints
from opweave.runtime.settings import active


def _laid_out(shape: Ints, steps: Ints, make: Callable[[Ints], Tensor]) -> Tensor:
    """A tensor with these dense strides. `make` is given the order of its axes in memory, and gives it row-major."""
    if strides.is_contiguous(shape, steps):
        return make(tuple(range(len(shape))))
    order = strides.memory_order(steps)
    return call("aten.permute", make(order), [order.index(axis) for axis in range(len(order))])


def _filled(
    shape: Ints,
    steps: Ints,
    value: float,
    dtype: DType | None,
    layout: str | None,
    device: str | None,
    pin_memory: bool | None,
) -> Tensor:
    check_layout(layout, pin_memory)
    dtype = dtype or active.get().settings.defaults.floating
    return _laid_out(
        shape, steps, lambda order: call("aten.full", [shape[at] for at in order], value, dtype=dtype, device=device)
    )


def _constant(value: float, size: Ints, *options: Any) -> Tensor:
    return _filled(size, strides.contiguous(size), value, *options)


zeros, ones = partial(_constant, 0), partial(_constant, 1)


def scalar_tensor(value: float, *options: Any) -> Tensor:
    return _constant(value, (), *options)


def empty(size: Ints, *options: Any) -> Tensor:
    *common, memory_format = options
    return _filled(size, strides_in_format(size, memory_format), 0, *common)


def empty_strided(size: Ints, stride: Ints, *options: Any) -> Tensor:
    if len(size) != len(stride) or min((*size, *stride), default=0) < 0:
        raise ValueError(f"needs a stride for each size, and none negative, not the sizes {size} and strides {stride}")
    length = 0 if 0 in size else strides.span(size, stride)[1] + 1
    return call("aten.as_strided", zeros((length,), *options), size, stride)


def new_empty_strided(
    x: Tensor,
    size: Ints,
    stride: Ints,
    dtype: DType | None,
    layout: str | None,
    device: str | None,
    pinned: bool | None,
) -> Tensor:
    return empty_strided(size, stride, dtype or x.dtype, layout, device or x.device, pinned)


def full_like(
    x: Tensor,
    value: float,
    dtype: DType | None = None,
    layout: str | None = None,
    device: str | None = None,
    pin_memory: bool | None = None,
    memory_format: str | None = None,
) -> Tensor:
    steps = strides_like(x.shape, x.stride(), memory_format)
    return _filled(x.shape, steps, value, dtype or x.dtype, layout, device or x.device, pin_memory)


def zeros_like(x: Tensor, *options: Any) -> Tensor:
    return full_like(x, 0, *options)


def ones_like(x: Tensor, *options: Any) -> Tensor:
    return full_like(x, 1, *options)


def arange(
    start: float,
    end: float,
    step: float,
    dtype: DType | None,
    layout: str | None,
    device: str | None,
    pin_memory: bool | None,
) -> Tensor:
    check_layout(layout, pin_memory)
    if dtype is not None and dtype.is_bool:
        raise TypeError("not defined for bool")
    if dtype is not None and dtype.name == "int64":
        start, end, step = int(start), int(end), int(step)
    if (step > 0 and end < start) or (step < 0 and end > start):
        raise ValueError(f"steps of {step} do not lead from {start} to {end}")
    return creation.arange(start, end, step, dtype=dtype, device=device)


def arange_from(start: float, end: float, *options: Any) -> Tensor:
    return arange(start, end, 1, *options)


def arange_to(end: float, *options: Any) -> Tensor:
    return arange(0, end, 1, *options)


def copy(x: Tensor, source: Tensor, non_blocking: bool = False) -> Tensor:
    """The values of `source`, in a new tensor like `x`."""
    values = call("aten.expand", source.to_device(x.device), x.shape)

    def in_order(order: Ints) -> Tensor:
        ordered = call("aten.permute", values, order)
        return call("aten._to_copy", ordered, dtype=x.dtype, memory_format="contiguous_format")

    return _laid_out(x.shape, strides_like(x.shape, x.stride(), None), in_order)


def fill_with_tensor(x: Tensor, value: Tensor) -> Tensor:
    if value.ndim:
        raise ValueError(f"the value must have no dimensions, and its shape is {value.shape}")
    return copy(x, value)


fresh_copy = partial(call, "aten.clone", memory_format="contiguous_format")


def converted(x: Tensor, dtype: DType) -> Tensor:
    return call("aten._to_copy", x, dtype=dtype)

"""ATen's random operators, made of `opweave.draw`."""

from __future__ import annotations

from functools import partial
from typing import Any

from opweave.frontend.composites.operands import rounded_like, widened
from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor
from opweave.opset.rules.shape_rules import check_choice
from opweave.opset.types import dtypes, strides
from opweave.opset.types.dtypes import DType
from opweave.opset.types.strides import Ints

_LOW_WORD = (1 << 32) - 1


def _drawn(
    distribution: str, size: Ints, generator: Any, dtype: DType | None, layout: Any, device: Any, pin_memory: Any
) -> Tensor:
    check_choice("layout", layout, (None, "strided"))
    check_choice("pin_memory", pin_memory, (None, False))
    return call("opweave.draw", size, distribution, generator=generator, dtype=dtype, device=device)


rand_from, randn_from = partial(_drawn, "uniform"), partial(_drawn, "normal")


def rand(size: Ints, *options: Any) -> Tensor:
    return rand_from(size, None, *options)


def randn(size: Ints, *options: Any) -> Tensor:
    return randn_from(size, None, *options)


def _drawn_like(
    distribution: str, generator: Any, x: Tensor, dtype: DType, layout: Any, device: Any, pin_memory: Any, order: Any
) -> Tensor:
    """Numbered in the order of memory, so that a kernel that also reads `x` walks both the same way."""
    check_choice("memory_format", order, (None, "preserve_format", "contiguous_format"))
    options = (generator, dtype or x.dtype, layout, device or x.device, pin_memory)
    if x.is_contiguous() or order == "contiguous_format":
        return _drawn(distribution, x.shape, *options)
    axes = strides.memory_order(strides.like_operands(x.shape, [x.stride()]))
    drawn = _drawn(distribution, tuple(x.shape[axis] for axis in axes), *options)
    return drawn.permute([axes.index(axis) for axis in range(x.ndim)])


rand_like, randn_like = partial(_drawn_like, "uniform", None), partial(_drawn_like, "normal", None)


def _high_product(a: Tensor, b: int) -> Tensor:
    """The upper 64 bits of `a * b`."""
    high, low = a >> 32, a & _LOW_WORD
    middle = high * (b & _LOW_WORD) + (low * (b & _LOW_WORD) >> 32)
    if b <= _LOW_WORD:
        return middle >> 32
    return high * (b >> 32) + (middle >> 32) + (low * (b >> 32) + (middle & _LOW_WORD) >> 32)


def _largest_whole(dtype: DType) -> int:
    return 2 ** (int(dtype.limits.nmant) + 1) if dtype.is_float else int(dtype.highest)


def randint_from(low: int, high: int, size: Ints, generator: Any, dtype: DType | None, *options: Any) -> Tensor:
    """A random fraction times the span. It has 32 bits more than the span, or more, so no value is favoured."""
    dtype, span = dtype or dtypes.int64, high - low
    if span <= 0:
        raise ValueError(f"there is no integer from {low} up to {high}")
    if low < (-_largest_whole(dtype) if dtype.is_float else dtype.lowest) or high - 1 > _largest_whole(dtype):
        raise ValueError(f"{dtype} does not hold every integer from {low} up to {high}")

    def bits() -> Tensor:
        return _drawn("bits", size, generator, None, *options).astype(dtypes.uint64)

    steps = fraction = bits()
    if span <= dtypes.uint64.highest:
        steps = _high_product(fraction, span)
    if _LOW_WORD < span <= dtypes.uint64.highest:
        rest = fraction * span
        steps = steps + (rest + _high_product(bits(), span) < rest)
    return (steps.astype(dtypes.int64) + dtypes.int64.cast(low)).astype(dtype, copy=False)


def randint_between(low: int, high: int, size: Ints, *options: Any) -> Tensor:
    return randint_from(low, high, size, None, *options)


def randint(high: int, size: Ints, *options: Any) -> Tensor:
    return randint_from(0, high, size, None, *options)


def randperm_from(count: int, generator: Any, dtype: DType | None, *options: Any) -> Tensor:
    dtype = dtype or dtypes.int64
    if count - 1 > _largest_whole(dtype):
        raise ValueError(f"{dtype} does not hold every integer below {count}")
    _, order = call("aten.sort", _drawn("bits", (count,), generator, None, *options))
    return order.astype(dtype, copy=False)


def randperm(count: int, *options: Any) -> Tensor:
    return randperm_from(count, None, *options)


def check_probability(p: float) -> None:
    if not 0 <= p <= 1:
        raise ValueError(f"a probability must be from 0 to 1, not {p}")


def _uniform_like(x: Tensor, generator: Any) -> Tensor:
    dtype = dtypes.float64 if x.dtype is dtypes.float64 else dtypes.float32
    return _drawn_like("uniform", generator, x, dtype, None, None, None, None)


def bernoulli(p: Tensor, generator: Any) -> Tensor:
    return (_uniform_like(p, generator) < widened(p)).astype(p.dtype)


def bernoulli_with(x: Tensor, p: float, generator: Any) -> Tensor:
    check_probability(p)
    return (_uniform_like(x, generator) < p).astype(x.dtype, copy=False)


def dropout(x: Tensor, p: float, train: bool | None) -> tuple[Tensor, Tensor]:
    check_probability(p)
    if not x.size:
        return x.clone(), x.clone()  # as in PyTorch, whose empty mask is not bool
    if train is False:
        return x.clone(), call("aten.full", x.shape, True, device=x.device)
    is_kept = _uniform_like(x, None) >= p
    return dropout_backward(x, is_kept, 0.0 if p == 1 else 1 / (1 - p)), is_kept


def dropout_backward(grad: Tensor, mask: Tensor, scale: float) -> Tensor:
    return rounded_like(widened(grad) * mask * scale, grad)

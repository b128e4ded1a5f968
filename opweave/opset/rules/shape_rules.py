"""Shape rules of the operators that make new tensors.

A rule takes the operator, the defaults and then the schema's arguments, with types in place of tensors and run-time
numbers. It checks them and gives the result's type. The dispatcher puts the operator's name before any error.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from numpy.exceptions import AxisError

from opweave.opset.types import dtypes, promotion, strides
from opweave.opset.types.dtypes import DType
from opweave.opset.types.promotion import Promotable
from opweave.opset.types.strides import Ints
from opweave.opset.types.tensors import SCALAR_TYPES, Defaults, Inferred, ScalarType, TensorType, tensor_type

if TYPE_CHECKING:
    from opweave.opset.operator import Operator

CHANNELS_LAST_RANKS: dict[str | None, int] = {"channels_last": 4, "channels_last_3d": 5}


def normal_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise AxisError(f"axis {axis} is out of range for a tensor of {rank} dimensions")
    return axis % rank


def normal_axes(axes: Sequence[int], rank: int) -> Ints:
    normal = tuple(normal_axis(axis, rank) for axis in axes)
    if len(set(normal)) < len(normal):
        raise ValueError(f"the axes {tuple(axes)} name a dimension twice")
    return normal


def broadcast_shapes(*shapes: Ints) -> Ints:
    result = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, extent in enumerate(shape, len(result) - len(shape)):
            if result[axis] == 1:
                result[axis] = extent
            elif extent not in (1, result[axis]):
                raise ValueError(f"the shapes {' and '.join(map(str, shapes))} do not broadcast")
    return tuple(result)


def common_device(tensors: Iterable[TensorType], defaults: Defaults) -> str:
    devices = sorted({tensor.device for tensor in tensors})
    if len(devices) > 1:
        raise ValueError(f"the operands are on different devices, {' and '.join(devices)}; move one with to_device")
    return devices[0] if devices else defaults.device


def promotable(arguments: Iterable[Any]) -> list[Promotable]:
    operands = [SCALAR_TYPES.get(type(argument), argument) for argument in arguments]
    return [
        Promotable(operand.dtype, operand.ndim if isinstance(operand, TensorType) else None)
        for operand in operands
        if isinstance(operand, TensorType | ScalarType)
    ]


def pointwise(op: Operator, defaults: Defaults, *arguments: Any) -> Inferred:
    operands = promotable(arguments[index] for index in op.promoted_arguments)
    dtype = promotion.common_dtype(operands, defaults.floating)
    if dtype.category not in promotion.ACCEPTED_KINDS[op.accepts]:
        raise TypeError(f"not defined for {dtype}")
    named = dict(zip(op.argument_names, arguments))
    if "condition" in named and named["condition"].dtype is not dtypes.bool_:
        raise TypeError(f"the condition must be bool, not {named['condition'].dtype}")
    if isinstance(named.get("alpha"), ScalarType) and named["alpha"].dtype.is_float and not dtype.is_float:
        raise TypeError(f"alpha must be an integer for {dtype} operands")
    if op.promotion in ("compare", "logical"):
        dtype = dtypes.bool_
    elif op.promotion == "float" and not dtype.is_float:
        dtype = defaults.floating
    tensors = [argument for argument in arguments if isinstance(argument, TensorType)]
    return Inferred(_laid_out_like(tensors, dtype, common_device(tensors, defaults)))


def _laid_out_like(tensors: Sequence[TensorType], dtype: DType, device: str) -> TensorType:
    shape = broadcast_shapes(*(tensor.shape for tensor in tensors))
    if 0 in shape or all(tensor.is_contiguous for tensor in tensors):
        return tensor_type(dtype, shape, device)
    operand_strides = [strides.broadcast(tensor.shape, tensor.strides, shape) for tensor in tensors]
    return tensor_type(dtype, shape, device, strides.like_operands(shape, operand_strides))


def divide_rounding(op: Operator, defaults: Defaults, x: Any, y: Any, rounding_mode: str | None) -> Inferred:
    check_choice("rounding_mode", rounding_mode, (None, "trunc", "floor"))
    result = pointwise(op, defaults, x, y, rounding_mode).type
    dtype = defaults.floating if rounding_mode is None and not result.dtype.is_float else result.dtype
    return Inferred(tensor_type(dtype, result.shape, result.device, result.strides))


def gelu(op: Operator, defaults: Defaults, x: TensorType, approximate: str) -> Inferred:
    check_choice("approximate", approximate, ("none", "tanh"))
    return pointwise(op, defaults, x, approximate)


def check_choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def check_layout(layout: str | None, pin_memory: bool | None = None) -> None:
    check_choice("layout", layout, (None, "strided"))
    check_choice("pin_memory", pin_memory, (None, False))


def clone(op: Operator, defaults: Defaults, x: TensorType, memory_format: str | None) -> Inferred:
    return to_copy(op, defaults, x, None, None, None, None, False, memory_format)


def to_copy(
    op: Operator,
    defaults: Defaults,
    x: TensorType,
    dtype: DType | None,
    layout: str | None,
    device: str | None,
    pin_memory: bool | None,
    non_blocking: bool,
    memory_format: str | None,
) -> Inferred:
    check_layout(layout, pin_memory)
    if device not in (None, x.device):
        raise ValueError(f"cannot copy from {x.device} to {device}; use to_device")
    return Inferred(tensor_type(dtype or x.dtype, x.shape, x.device, strides_like(x.shape, x.strides, memory_format)))


def strides_like(shape: Ints, steps: Ints, memory_format: str | None) -> Ints:
    """Those of a new tensor that is modelled on another."""
    if memory_format not in (None, "preserve_format"):
        return strides_in_format(shape, memory_format)
    return strides.contiguous(shape) if strides.is_contiguous(shape, steps) else strides.like_operands(shape, [steps])


def strides_in_format(shape: Ints, memory_format: str | None) -> Ints:
    check_choice("memory_format", memory_format, (None, "contiguous_format", *CHANNELS_LAST_RANKS))
    if memory_format not in CHANNELS_LAST_RANKS:
        return strides.contiguous(shape)
    if len(shape) != (rank := CHANNELS_LAST_RANKS[memory_format]):
        raise ValueError(f"{memory_format} needs {rank} dimensions, and the shape is {shape}")
    return strides.dense(shape, (0, *range(2, rank), 1))


def full(
    op: Operator,
    defaults: Defaults,
    size: Ints,
    fill_value: ScalarType,
    dtype: DType | None,
    layout: str | None,
    device: str | None,
    pin_memory: bool | None,
) -> Inferred:
    check_layout(layout, pin_memory)
    fill_value = SCALAR_TYPES.get(type(fill_value), fill_value)
    dtype = dtype or (defaults.floating if fill_value.dtype.is_float else fill_value.dtype)
    return Inferred(tensor_type(dtype, size, device or defaults.device), {"device": None})


def iota(op: Operator, defaults: Defaults, size: Ints, device: str | None) -> Inferred:
    return Inferred(tensor_type(dtypes.int64, size, device or defaults.device), {"device": None})


def cat(op: Operator, defaults: Defaults, tensors: Sequence[TensorType], dim: int) -> Inferred:
    if not tensors:
        raise ValueError("needs at least one tensor")
    # ATen passes over an empty vector, whatever the others' shapes, so that a cache can start as one.
    joined = [tensor for tensor in tensors if tensor.shape != (0,)]
    first = joined[0].shape if joined else (0,)
    dim = normal_axis(dim, len(first)) if joined else 0
    for tensor in joined:
        if tensor.ndim != len(first) or tensor.shape[:dim] + tensor.shape[dim + 1 :] != first[:dim] + first[dim + 1 :]:
            raise ValueError(f"the shapes {first} and {tensor.shape} must match on every axis but {dim}")
    dtype = dtypes.result_of(tensor.dtype for tensor in tensors)
    shape = (*first[:dim], sum(tensor.shape[dim] for tensor in joined), *first[dim + 1 :])
    return Inferred(tensor_type(dtype, shape, common_device(tensors, defaults)), {"dim": dim})


def write(op: Operator, defaults: Defaults, base: TensorType, region: TensorType, value: TensorType) -> Inferred:
    if value.shape != region.shape or value.dtype is not base.dtype:
        raise ValueError(f"cannot write {value} into {region}")
    return Inferred(tensor_type(base.dtype, base.shape, common_device((base, value), defaults)))


def _reduced(x: TensorType, dim: Sequence[int] | None, keepdim: bool, dtype: DType) -> Inferred:
    # ATen lets 0 and -1 name the axis of a rank-0 tensor, and reads an empty list as every axis.
    axes = tuple(sorted(normal_axes(dim, max(x.ndim, 1))))[: x.ndim] if dim else tuple(range(x.ndim))
    shape = tuple(1 if axis in axes else n for axis, n in enumerate(x.shape) if keepdim or axis not in axes)
    return Inferred(tensor_type(dtype, shape, x.device), {"dim": axes})


def _floating(dtype: DType, defaults: Defaults) -> DType:
    return dtype if dtype.is_float else defaults.floating


def accumulate(op: Operator, defaults: Defaults, x: TensorType, dim: Ints, keepdim: bool, dtype: DType) -> Inferred:
    return _reduced(x, dim, keepdim, dtype or (x.dtype if x.dtype.is_float else dtypes.int64))


def mean(op: Operator, defaults: Defaults, x: TensorType, dim: Ints, keepdim: bool, dtype: DType | None) -> Inferred:
    if dtype is not None and not dtype.is_float:
        raise TypeError(f"the dtype must be a float, not {dtype}")
    return _reduced(x, dim, keepdim, dtype or _floating(x.dtype, defaults))


def spread(op: Operator, defaults: Defaults, x: TensorType, dim: Ints, correction: Any, keepdim: bool) -> Inferred:
    return _reduced(x, dim, keepdim, _floating(x.dtype, defaults))


def extreme(op: Operator, defaults: Defaults, x: TensorType, dim: Ints | None, keepdim: bool) -> Inferred:
    result = _reduced(x, dim, keepdim, x.dtype)
    for axis in result.normalised["dim"]:
        if x.shape[axis] == 0:
            raise ValueError(f"axis {axis} of the shape {x.shape} is empty, so it has no extreme element")
    return result


def arg_extreme(op: Operator, defaults: Defaults, x: TensorType, dim: int | None, keepdim: bool) -> Inferred:
    values = extreme(op, defaults, x, None if dim is None else (dim,), keepdim)
    axis = None if dim is None or x.ndim == 0 else values.normalised["dim"][0]
    return Inferred(tensor_type(dtypes.int64, values.type.shape, x.device), {"dim": axis})


def truth(op: Operator, defaults: Defaults, x: TensorType, dim: Ints | None, keepdim: bool) -> Inferred:
    # PyTorch's masks were once uint8, which it still answers in kind.
    dtype = x.dtype if x.dtype is dtypes.uint8 else dtypes.bool_
    return Inferred(tensor_type(dtype, x.shape, x.device)) if dim == () else _reduced(x, dim, keepdim, dtype)


def scan(op: Operator, defaults: Defaults, x: TensorType, dim: int, dtype: DType | None) -> Inferred:
    dtype = dtype or (x.dtype if x.dtype.is_float else dtypes.int64)
    return Inferred(tensor_type(dtype, x.shape, x.device), {"dim": normal_axis(dim, max(x.ndim, 1))})

"""Decompositions of the operators that are neither pointwise nor views.

Each takes an `Out`, which describes the result, and then the schema's arguments as the shape rule normalised them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from opweave.opset import dtypes, indexing, prims
from opweave.opset.builder import Builder, Operand, Value
from opweave.opset.dtypes import DType
from opweave.opset.expr import Shape, Size, product
from opweave.opset.primitives import reduction_for

Axes = Sequence[int]


class Out(NamedTuple):
    builder: Builder
    dtype: DType
    shape: Shape


def copy(out: Out, x: Value, *options: object) -> Value:
    return x.to(out.dtype)


def _filled(out: Out, number: Operand, shape: Shape) -> Value:
    if isinstance(number, Value):
        return prims.broadcast(prims.wrap(number, out.dtype), shape)
    return out.builder.constant(number, out.dtype, shape)


def full(out: Out, size: Shape, fill_value: Operand, *options: object) -> Value:
    return _filled(out, fill_value, out.shape)


def iota(out: Out, size: Shape, device: None) -> Value:
    return prims.iota(out.builder, out.shape, indexing.flatten(indexing.identity(out.shape), out.shape))


def cat(out: Out, tensors: Sequence[Value], dim: int) -> Value:
    result = prims.empty(out.builder, out.dtype, out.shape)
    start: Size = 0
    for tensor in (tensor for tensor in tensors if 0 not in tensor.shape):
        index = list(indexing.identity(tensor.shape))
        index[dim] += start
        result = prims.update(result, tensor.to(out.dtype), indexing.flatten(index, out.shape))
        start += tensor.shape[dim]
    return result


def _fold(out: Out, kind: str, x: Value, axes: Axes) -> Value:
    return prims.reshape(prims.reduce(reduction_for(kind, out.dtype), x.to(out.dtype), axes), out.shape)


def total(out: Out, x: Value, dim: Axes, *options: object) -> Value:
    return _fold(out, "add", x, dim)


def prod(out: Out, x: Value, dim: Axes, *options: object) -> Value:
    return _fold(out, "mul", x, dim)


def amax(out: Out, x: Value, dim: Axes, keepdim: bool) -> Value:
    return _fold(out, "max", x, dim)


def amin(out: Out, x: Value, dim: Axes, keepdim: bool) -> Value:
    return _fold(out, "min", x, dim)


def any_of(out: Out, x: Value, dim: Axes, keepdim: bool) -> Value:
    return _fold(out._replace(dtype=dtypes.bool_), "max", x, dim)


def all_of(out: Out, x: Value, dim: Axes, keepdim: bool) -> Value:
    return _fold(out._replace(dtype=dtypes.bool_), "min", x, dim)


def _count(x: Value, axes: Axes, sums: Value) -> Value:
    return prims.iota(x.builder, sums.shape, product(x.shape[axis] for axis in axes)).to(sums.dtype)


def _mean(x: Value, axes: Axes) -> Value:
    sums = prims.reduce("add", x, axes)
    return sums / _count(x, axes, sums)


def mean(out: Out, x: Value, dim: Axes, *options: object) -> Value:
    return prims.reshape(_mean(x.to(out.dtype), dim), out.shape)


def var(out: Out, x: Value, dim: Axes, correction: Operand | None, keepdim: bool) -> Value:
    x = x.to(out.dtype)
    deviation = x - prims.broadcast(_mean(x, dim), x.shape)
    squares = prims.reduce("add", deviation * deviation, dim)
    lost = _filled(out, 1 if correction is None else correction, squares.shape)
    return prims.reshape(squares / prims.maximum(_count(x, dim, squares) - lost, 0), out.shape)


def std(out: Out, x: Value, dim: Axes, correction: Operand | None, keepdim: bool) -> Value:
    return prims.sqrt(var(out, x, dim, correction, keepdim))


_ONE_PASS_FROM, _LOW_WORD = 1 << 16, (1 << 32) - 1


def _first_extreme(out: Out, kind: str, x: Value, dim: int | None) -> Value:
    axes = range(len(x.shape)) if dim is None else [dim]
    position = indexing.flatten(indexing.identity(x.shape), x.shape) if dim is None else indexing.dim(dim)
    places, count = prims.iota(out.builder, x.shape, position), product(x.shape[axis] for axis in axes)
    if x.dtype is dtypes.float32 and isinstance(count, int) and _ONE_PASS_FROM <= count <= _LOW_WORD:
        # One pass, over keys that have the rank in their high word and the place, counted down, in the low one.
        keys = (_rank(x, kind).to(dtypes.int64) << 32) | (places ^ _LOW_WORD)
        return ~_fold(out, "max", keys, axes) & _LOW_WORD
    is_extreme = x == prims.broadcast(prims.reduce(kind, x, axes), x.shape)
    if x.dtype.is_float:
        # If there is a NaN it is the extreme, and equals nothing.
        is_extreme |= x != x
    return _fold(out, "min", prims.where(is_extreme, places, dtypes.int64.highest), axes)


def _rank(x: Value, kind: str) -> Value:
    """An int32 that is the greater the more extreme a float32 is. The two zeros rank alike, and NaN highest."""
    bits, highest = x.bitcast(dtypes.int32), dtypes.int32.highest
    size = bits & highest
    return prims.where(x != x, highest, prims.where(bits < 0 if kind == "max" else bits >= 0, -size, size))


def argmax(out: Out, x: Value, dim: int | None, keepdim: bool) -> Value:
    return _first_extreme(out, "max", x, dim)


def argmin(out: Out, x: Value, dim: int | None, keepdim: bool) -> Value:
    return _first_extreme(out, "min", x, dim)


def cumsum(out: Out, x: Value, dim: int, dtype: object) -> Value:
    return prims.scan(reduction_for("add", out.dtype), x.to(out.dtype), dim) if x.shape else x.to(out.dtype)


def cumprod(out: Out, x: Value, dim: int, dtype: object) -> Value:
    return prims.scan(reduction_for("mul", out.dtype), x.to(out.dtype), dim) if x.shape else x.to(out.dtype)

"""Decompositions of the operators that are neither pointwise nor views.

Each takes an `Out`, which describes the result, and then the schema's arguments as the shape rule normalised them.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from opweave.opset import prims
from opweave.opset.builder import Operand, Out, Value
from opweave.opset.instruction_set import reduction_for
from opweave.opset.types import dtypes, indexing
from opweave.opset.types.expr import Shape, Size, product

Axes = Sequence[int]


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


def _scan(kind: str, is_wide: bool, out: Out, x: Value, dim: int, dtype: object) -> Value:
    running = dtypes.float64 if is_wide and out.dtype is dtypes.float32 else out.dtype.working
    terms = x.to(out.dtype)
    return prims.scan(reduction_for(kind, running), terms.to(running), dim).to(out.dtype) if x.shape else terms


cumsum, cumprod = partial(_scan, "add", False), partial(_scan, "mul", False)
wide_cumsum, wide_cumprod = partial(_scan, "add", True), partial(_scan, "mul", True)

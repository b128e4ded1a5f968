"""Decompositions of `argmax` and `argmin`. A NaN is the extreme, and of equal elements the first counts."""

from __future__ import annotations

from collections.abc import Sequence

from opweave.opset import prims
from opweave.opset.builder import Out, Value
from opweave.opset.types import dtypes, indexing
from opweave.opset.types.expr import ceil_div, coefficient, product

_ONE_PASS_FROM, _LOW_WORD = 1 << 16, (1 << 32) - 1
_BLOCKS_FROM, _BLOCK = 2048, 512


def argmax(out: Out, x: Value, dim: int | None, keepdim: bool) -> Value:
    return prims.reshape(_first_extreme("max", x, dim), out.shape)


def argmin(out: Out, x: Value, dim: int | None, keepdim: bool) -> Value:
    return prims.reshape(_first_extreme("min", x, dim), out.shape)


def _first_extreme(kind: str, x: Value, dim: int | None) -> Value:
    axes = range(len(x.shape)) if dim is None else [dim]
    count = product(x.shape[axis] for axis in axes)
    is_long = count >= _BLOCKS_FROM if isinstance(count, int) else count == product(x.shape)
    if is_long and (place := _by_blocks(kind, prims.reshape(x, (count,)) if dim is None else x, dim or 0)) is not None:
        return place
    if x.dtype is dtypes.float32 and isinstance(count, int) and _ONE_PASS_FROM <= count <= _LOW_WORD:
        # One pass, over keys that have the rank in their high word and the place, counted down, in the low one.
        keys = (_rank(x, kind).to(dtypes.int64) << 32) | (_places(x, axes) ^ _LOW_WORD)
        return ~prims.reduce("max", keys, axes) & _LOW_WORD
    return _first_equal(x, prims.reduce(kind, x, axes), axes)


def _by_blocks(kind: str, x: Value, axis: int) -> Value | None:
    """Finds each block's extreme, and reads only the best block again. None unless `x` is in memory along `axis`."""
    if not (found := x.builder.in_memory(x)) or coefficient(found[1], f"d{axis}") != 1:
        return None
    (buffer, position), before, after = found, x.shape[:axis], x.shape[axis + 1 :]
    shape = (*before, ceil_div(x.shape[axis], _BLOCK), *after)
    extremes = x.builder.make("reduce", (x,), x.dtype, shape, kind=kind, axes=(axis,), block=_BLOCK)
    extreme = prims.reduce(kind, extremes, [axis])
    start = _first_equal(extremes, extreme, [axis]) * _BLOCK
    # The last block runs on into other data, but only after the extreme.
    block = prims.gather(buffer, prims.broadcast(start, (*before, _BLOCK, *after)), position)
    return start + _first_equal(block, extreme, [axis])


def _first_equal(x: Value, extreme: Value, axes: Sequence[int]) -> Value:
    is_extreme = x == prims.broadcast(extreme, x.shape)
    if x.dtype.is_float:
        is_extreme |= x != x
    count = product(x.shape[axis] for axis in axes)
    # Places as narrow as the elements fill the vectors as well as those do.
    is_narrow = x.dtype.bits <= 32 and isinstance(count, int) and count <= dtypes.int32.highest
    dtype = dtypes.int32 if is_narrow else dtypes.int64
    places = prims.where(is_extreme, _places(x, axes).to(dtype), dtype.highest)
    return prims.reduce("min", places, axes).to(dtypes.int64)


def _places(x: Value, axes: Sequence[int]) -> Value:
    index = indexing.identity(x.shape)
    position = indexing.flatten([index[axis] for axis in axes], tuple(x.shape[axis] for axis in axes))
    return prims.iota(x.builder, x.shape, position)


def _rank(x: Value, kind: str) -> Value:
    """An int32 that is the greater the more extreme a float32 is. The two zeros rank alike, and NaN highest."""
    bits, highest = x.bitcast(dtypes.int32), dtypes.int32.highest
    size = bits & highest
    return prims.where(x != x, highest, prims.where(bits < 0 if kind == "max" else bits >= 0, -size, size))

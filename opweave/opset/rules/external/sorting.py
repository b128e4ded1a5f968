"""Sorts, and the positions that sort. Equal elements keep their order, and a NaN is greater than any number."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from opweave.opset.rules.shape_rules import normal_axis
from opweave.opset.types import dtypes
from opweave.opset.types.tensors import Defaults, Inferred, TensorType, tensor_type

if TYPE_CHECKING:
    from opweave.opset.operator import Operator

_HALF_WORD = np.uint64(32)
_LOW_HALF = np.uint64((1 << 32) - 1)


def _axis(x: TensorType, dim: int) -> int:
    if x.dtype.is_complex:
        raise TypeError(f"not defined for {x.dtype}, which has no order")
    return normal_axis(dim, max(x.ndim, 1))


def argsort_shape(op: Operator, defaults: Defaults, x: TensorType, stable: bool, dim: int, down: bool) -> Inferred:
    return Inferred(tensor_type(dtypes.int64, x.shape, x.device), {"stable": True, "dim": _axis(x, dim)})


def sorted_shape(op: Operator, defaults: Defaults, x: TensorType, dim: int, descending: bool) -> Inferred:
    return Inferred(tensor_type(x.dtype, x.shape, x.device), {"dim": _axis(x, dim)})


def argtopk_shape(op: Operator, defaults: Defaults, x: TensorType, k: int, dim: int, largest: bool) -> Inferred:
    dim = _axis(x, dim)
    if not x.ndim or not 0 <= k <= x.shape[dim]:
        raise ValueError(f"cannot take {k} elements along axis {dim} of the shape {x.shape}")
    return Inferred(tensor_type(dtypes.int64, (*x.shape[:dim], k, *x.shape[dim + 1 :]), x.device), {"dim": dim})


def argsort(x: np.ndarray, stable: bool, dim: int, descending: bool) -> np.ndarray:
    if x.size <= 1:
        return np.zeros(x.shape, np.int64)
    return _stable_order(_keys(x.swapaxes(dim, -1), descending)).swapaxes(dim, -1)


def in_order(x: np.ndarray, dim: int, descending: bool) -> np.ndarray:
    """Several times quicker than finding the positions. Only the order of the two zeros shows that it is stable."""
    if x.size <= 1:
        return x
    is_float = x.dtype.kind not in "biu"
    rows = x.swapaxes(dim, -1).astype(np.float32 if is_float and x.itemsize == 2 else x.dtype, copy=False)
    ordered = np.sort(rows)[..., :: -1 if descending else 1]
    if is_float and (zeros := rows[rows == 0]).size:
        ordered[ordered == 0] = zeros
    return ordered.swapaxes(dim, -1).astype(x.dtype, copy=False)


def argtopk(x: np.ndarray, k: int, dim: int, largest: bool) -> np.ndarray:
    keys = _keys(x.swapaxes(dim, -1), largest)
    if not (k and x.size):
        return np.zeros((*keys.shape[:-1], k), np.int64).swapaxes(dim, -1)
    last = np.partition(keys, k - 1)[..., k - 1 : k]
    chosen = keys <= last
    if np.count_nonzero(chosen) > last.size * k:
        # Of the elements that tie for the last place, the first ones get in.
        better, tied = keys < last, keys == last
        chosen = better | (tied & (tied.cumsum(-1) <= k - better.sum(-1, keepdims=True)))
    places = np.flatnonzero(chosen).reshape(*keys.shape[:-1], k)
    order = _stable_order(keys.reshape(-1)[places])
    return (np.take_along_axis(places, order, -1) % keys.shape[-1]).swapaxes(dim, -1)


def _keys(x: np.ndarray, descending: bool) -> np.ndarray:
    """Row-major unsigned integers that ascend where `x` is in order. Both zeros have one key, and so have all NaNs."""
    width, unsigned = 8 * x.itemsize, np.dtype(f"u{x.itemsize}")
    sign = unsigned.type(1 << (width - 1))
    x = np.ascontiguousarray(x)
    if x.dtype.kind in "bu":
        keys = x.view(unsigned)
    elif x.dtype.kind == "i":
        keys = x.view(unsigned) ^ sign
    else:
        # Sign and magnitude to two's complement.
        negative = (x.view(f"i{x.itemsize}") >> (width - 1)).view(unsigned)
        keys = x.view(unsigned) & ~sign
        keys ^= negative
        keys -= negative
        keys ^= sign
        keys[np.isnan(x)] = np.iinfo(unsigned).max
    return ~keys if descending else keys


def _stable_order(keys: np.ndarray) -> np.ndarray:
    """Along the last axis. NumPy's vector sorts are not stable, but are several times faster than its stable one."""
    if keys.itemsize <= 2 or not 16 < keys.shape[-1] <= _LOW_HALF:
        return np.argsort(keys, kind="stable")
    if keys.itemsize == 4:
        return _by_rank_then_position(keys, np.arange(keys.shape[-1]))
    order = np.argsort(keys)
    ordered = np.take_along_axis(keys, order, -1)
    rises = ordered[..., 1:] != ordered[..., :-1]
    if rises.all():
        return order
    ranks = np.zeros(keys.shape, np.uint32)
    np.cumsum(rises, -1, out=ranks[..., 1:])
    return _by_rank_then_position(ranks, order)


def _by_rank_then_position(ranks: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """With its position in its low half no word equals another, so that any sort is stable."""
    words = np.left_shift(ranks, _HALF_WORD, dtype=np.uint64)
    words |= positions.view(np.uint64)
    words.sort()
    words &= _LOW_HALF
    return words.view(np.int64)

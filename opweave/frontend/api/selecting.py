"""The Array API's functions that choose elements by index, and its running totals."""

from __future__ import annotations

from typing import Any

from opweave.frontend.api.array_indexing import as_index_array, is_mask, true_positions
from opweave.frontend.api.indexing import get_item
from opweave.frontend.core.arguments import as_integer, public
from opweave.frontend.core.dispatcher import as_tensor, call
from opweave.frontend.core.tensor import Tensor
from opweave.opset.rules.shape_rules import normal_axis
from opweave.opset.types import dtypes


def _axis_of(x: Tensor, axis: Any) -> int:
    if axis is None and x.ndim != 1:
        raise ValueError(f"needs an axis for a tensor of shape {x.shape}")
    return normal_axis(as_integer(axis or 0), x.ndim)


def _integers(indices: Any) -> Any:
    if is_mask(array := as_index_array(indices)):
        raise IndexError("the indices must be integers, not bool")
    return array


@public
def take(x: Tensor, indices: Any, /, *, axis: int | None = None) -> Tensor:
    """The slices of `x` at these positions along an axis."""
    x = as_tensor(x)
    return get_item(x, (*[slice(None)] * _axis_of(x, axis), _integers(indices)))


@public
def take_along_axis(x: Tensor, indices: Any, /, *, axis: int = -1) -> Tensor:
    """For each position on the other axes, the elements of `x` that `indices` names along this one."""
    x, indices = as_tensor(x), _integers(indices)
    if indices.ndim != x.ndim:
        raise ValueError(f"the indices of shape {indices.shape} need as many dimensions as the shape {x.shape}")
    shapes = ([extent if other == own else 1 for other, extent in enumerate(x.shape)] for own in range(x.ndim))
    key: list[Any] = [call("opweave.iota", shape, device=x.device) for shape in shapes]
    key[_axis_of(x, axis)] = indices
    return get_item(x, tuple(key))


@public
def nonzero(x: Tensor, /) -> tuple[Tensor, ...]:
    """For each axis, the positions of the elements that are not zero. This evaluates `x`, to learn their number."""
    x = as_tensor(x)
    if not x.ndim:
        raise ValueError("needs at least one dimension")
    return true_positions(x.astype(dtypes.bool_, copy=False))


def _running(name: str, initial: int, x: Any, axis: Any, dtype: Any, include_initial: bool) -> Tensor:
    x = as_tensor(x)
    axis = _axis_of(x, axis)
    if dtype is None and x.dtype.is_integer and not x.dtype.is_signed:
        dtype = dtypes.uint64
    result = call(name, x, axis, dtype=dtype)
    if not include_initial:
        return result
    shape = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
    return call("aten.cat", [call("aten.full", shape, initial, dtype=result.dtype, device=x.device), result], axis)


@public
def cumulative_sum(
    x: Tensor, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Tensor:
    """Each element added to those before it along an axis, in order."""
    return _running("opweave.cumsum", 0, x, axis, dtype, include_initial)


@public
def cumulative_prod(
    x: Tensor, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Tensor:
    """Each element multiplied by those before it along an axis, in order."""
    return _running("opweave.cumprod", 1, x, axis, dtype, include_initial)

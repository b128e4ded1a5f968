"""Sorting and selection. A kernel finds only the positions, so the values have the derivative of a gather."""

from __future__ import annotations

from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor, is_wrapped
from opweave.opset.rules.shape_rules import normal_axis


def _with_values(x: Tensor, positions: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    return call("aten.gather", x, dim, positions), positions


def argsort(x: Tensor, dim: int, descending: bool) -> Tensor:
    return call("aten.argsort.stable", x, stable=True, dim=dim, descending=descending)


def sort(x: Tensor, dim: int, descending: bool) -> tuple[Tensor, Tensor]:
    return _with_values(x, argsort(x, dim, descending), dim)


def sort_stable(x: Tensor, stable: bool | None, dim: int, descending: bool) -> tuple[Tensor, Tensor]:
    return sort(x, dim, descending)


def topk(x: Tensor, k: int, dim: int, largest: bool, is_sorted: bool) -> tuple[Tensor, Tensor]:
    if not x.ndim and k in (0, 1):
        return sort(x, dim, largest)
    return _with_values(x, call("opweave.argtopk", x, k, dim, largest), dim)


def _ranked(x: Tensor, dim: int, keepdim: bool, rank: int, finds_nan: bool) -> tuple[Tensor, Tensor]:
    """The element that sorting would put at `rank`, and its position."""
    if not x.ndim:
        return sort(x, dim, False)
    order = argsort(x, dim, False)
    positions = call("aten.slice.Tensor", order, dim, rank, rank + 1)
    if finds_nan and x.dtype.is_float:
        is_nan = x.isnan()
        positions = call("aten.where.self", is_nan.any(dim, True), is_nan.argmax(dim, True), positions)
    values = call("aten.gather", x, dim, positions)
    return (values, positions.clone()) if keepdim else (values.squeeze(dim), positions.squeeze(dim).clone())


def _extent(x: Tensor, dim: int) -> int:
    shape = x.shape or (1,)
    if not (extent := shape[normal_axis(dim, len(shape))]):
        raise IndexError(f"axis {dim} of the shape {x.shape} is empty")
    return extent


def kthvalue(x: Tensor, k: int, dim: int, keepdim: bool) -> tuple[Tensor, Tensor]:
    if not 1 <= k <= _extent(x, dim):
        raise ValueError(f"k counts from 1 to {_extent(x, dim)}, and is {k}")
    return _ranked(x, dim, keepdim, k - 1, finds_nan=False)


def median_along(x: Tensor, dim: int, keepdim: bool) -> tuple[Tensor, Tensor]:
    """The lower of two middle elements."""
    return _ranked(x, dim, keepdim, (_extent(x, dim) - 1) // 2, finds_nan=True)


def median(x: Tensor) -> Tensor:
    if not x.size and x.dtype.is_float:
        return call("aten.full", (), float("nan"), dtype=x.dtype, device=x.device)
    middle = median_along(x.reshape(-1), 0, False)[0]
    if not (is_wrapped(x) and x.dtype.is_float):
        return middle
    # The same value, by way of an operator whose ties share the gradient, as they do in PyTorch's.
    return call("aten.where.self", (x == middle) | x.isnan(), x, x.dtype.lowest).max()

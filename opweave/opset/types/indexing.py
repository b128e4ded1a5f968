"""Index maps: how the position in a view, written over `d0, d1, ...`, picks an element of its source."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache
from typing import TypeAlias

from opweave.opset.types.expr import Shape, Size, exact_div, floor_div, product, substitute, symbol, total

Index: TypeAlias = tuple[Size, ...]


@cache
def dim(axis: int) -> Size:
    return symbol(f"d{axis}")


def dim_names(rank: int) -> list[str]:
    return [f"d{axis}" for axis in range(rank)]


def identity(shape: Shape) -> Index:
    return tuple(0 if extent == 1 else dim(axis) for axis, extent in enumerate(shape))


def apply(index: Iterable[Size], at: Sequence[Size]) -> Index:
    """The source index that the map `index` gives for the view's index `at`."""
    values = dict(zip(dim_names(len(at)), at))
    return tuple(substitute(component, values) for component in index)


def broadcast(source: Shape, target: Shape) -> Index:
    added = len(target) - len(source)
    return tuple(0 if extent == 1 else dim(added + axis) for axis, extent in enumerate(source))


def flatten(index: Sequence[Size], shape: Shape) -> Size:
    """The position of `index` in a row-major buffer."""
    terms = []
    stride: Size = 1
    for component, extent in zip(reversed(index), reversed(shape)):
        terms.append(component * stride)
        stride = stride * extent
    return total(terms)


def unflatten(position: Size, shape: Shape) -> Index:
    """The inverse of `flatten`."""
    index: list[Size] = [0] * len(shape)
    axes = [axis for axis, extent in enumerate(shape) if extent != 1]
    for axis in reversed(axes[1:]):
        rest = floor_div(position, shape[axis])
        index[axis] = position - rest * shape[axis]
        position = rest
    if axes:
        index[axes[0]] = position
    return tuple(index)


def reshape(source: Shape, target: Shape) -> Index:
    """The map of a reshape, with divisions only among the dimensions that it merges."""
    index: list[Size] = [0] * len(source)
    for source_axes, target_axes in _matching_groups(source, target):
        position = flatten([dim(axis) for axis in target_axes], tuple(target[axis] for axis in target_axes))
        for axis, component in zip(source_axes, unflatten(position, tuple(source[axis] for axis in source_axes))):
            index[axis] = component
    return tuple(index)


def _matching_groups(source: Shape, target: Shape) -> list[tuple[list[int], list[int]]]:
    """Runs of axes that provably hold equally many elements. What cannot be matched from either end is one run."""
    left = [axis for axis, extent in enumerate(source) if extent != 1]
    right = [axis for axis, extent in enumerate(target) if extent != 1]
    groups = []
    for _ in ("from the front", "from the back"):
        while lengths := _equal_prefixes([source[axis] for axis in left], [target[axis] for axis in right]):
            groups.append((sorted(left[: lengths[0]]), sorted(right[: lengths[1]])))
            left, right = left[lengths[0] :], right[lengths[1] :]
        left.reverse()
        right.reverse()
    return [*groups, (left, right)]


def _equal_prefixes(left: list[Size], right: list[Size]) -> tuple[int, int] | None:
    for taken in range(1, len(left) + 1):
        count = product(left[:taken])
        for other in range(1, len(right) + 1):
            if exact_div(count, product(right[:other])) == 1:
                return taken, other
    return None

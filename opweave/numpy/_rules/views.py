"""Functions that give views. NumPy takes those of stored arrays of any size, and these rules have the pending ones."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from opweave.frontend.api import manipulation
from opweave.frontend.core.arguments import as_integers
from opweave.frontend.core.dispatcher import call
from opweave.numpy._rules.table import Array, Axis, never, require, rule, with_method
from opweave.opset.rules.shape_rules import normal_axis


def view(*numpys: Any, **options: Any) -> Callable[..., Any]:
    return rule(*numpys, layout="view", gives="arrays", **{"work": lambda *args, **kwargs: 0} | options)


def _unpacked(sizes: tuple[Any, ...]) -> Any:
    """Methods take `x.reshape(2, 3)` as well as `x.reshape((2, 3))`."""
    return sizes[0] if len(sizes) == 1 else sizes


@view(np.reshape)
def reshape(a: Array, /, shape: Any, *, copy: bool | None = None) -> Any:
    return manipulation.reshape(a, shape, copy=copy)


@view(np.ndarray.reshape)
def _reshape_method(self: Array, *shape: Any) -> Any:
    require(shape)
    return manipulation.reshape(self, _unpacked(shape))


@view(*with_method("ravel"))
def ravel(a: Array) -> Any:
    return a.ravel()


@view(np.transpose)
def transpose(a: Array, axes: Any = None) -> Any:
    return a.T if axes is None else manipulation.permute_dims(a, axes)


@view(np.ndarray.transpose)
def _transpose_method(self: Array, *axes: Any) -> Any:
    return transpose(self, _unpacked(axes) if axes else None)


@view(np.matrix_transpose)
def matrix_transpose(x: Array, /) -> Any:
    return manipulation.matrix_transpose(x)


@view(*with_method("swapaxes"))
def swapaxes(a: Array, axis1: int, axis2: int) -> Any:
    return a.swapaxes(axis1, axis2)


@view(np.moveaxis)
def moveaxis(a: Array, source: Any, destination: Any) -> Any:
    return manipulation.moveaxis(a, source, destination)


@view(*with_method("squeeze"))
def squeeze(a: Array, axis: Axis = None) -> Any:
    return manipulation.squeeze(a, axis)


@view(np.expand_dims)
def expand_dims(a: Array, axis: Any) -> Any:
    return manipulation.expand_dims(a, axis)


@rule(np.flip, layout="view", work=lambda *args, **kwargs: 0)
def flip(m: Array, axis: Any = None) -> Any:
    return manipulation.flip(m, axis)


@view(np.flipud)
def flipud(m: Array) -> Any:
    return manipulation.flip(m, 0)


@view(np.fliplr)
def fliplr(m: Array) -> Any:
    return manipulation.flip(m, 1)


def at_least(rank: int, x: Any) -> Any:
    """As `atleast_1d`, `atleast_2d` and `atleast_3d`."""
    if x.ndim < rank == 3:
        return at_least(2, x)[..., None]
    return x[(None,) * (rank - x.ndim)] if x.ndim < rank else x


def _raising_to(rank: int) -> Callable[..., Any]:
    def raised(ary: Array, /) -> Any:
        return at_least(rank, ary)

    return raised


for _rank in (1, 2, 3):
    view(getattr(np, f"atleast_{_rank}d"))(_raising_to(_rank))


@view(np.array_split)
def array_split(ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Any]:
    axis = normal_axis(operator.index(axis), ary.ndim)
    if np.ndim(indices_or_sections):
        cuts = [0, *as_integers(indices_or_sections), ary.shape[axis]]
    else:
        require((count := operator.index(indices_or_sections)) > 0)
        each, longer = divmod(ary.shape[axis], count)
        cuts = [each * number + min(number, longer) for number in range(count + 1)]
    return [ary[(*[slice(None)] * axis, slice(*bounds))] for bounds in itertools.pairwise(cuts)]


@view(np.split)
def split(ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Any]:
    require(np.ndim(indices_or_sections) or (indices_or_sections and ary.shape[axis] % indices_or_sections == 0))
    return array_split(ary, indices_or_sections, axis)


def _splitting(axis: int, least_rank: int) -> Callable[..., Any]:
    def split_along(ary: Array, indices_or_sections: Any) -> list[Any]:
        require(ary.ndim >= least_rank)
        return split(ary, indices_or_sections, min(axis, ary.ndim - 1))

    return split_along


for _numpys, _axis, _rank in ((np.vsplit, 0, 2), (np.hsplit, 1, 1), (np.dsplit, 2, 3)):
    view(_numpys)(_splitting(_axis, _rank))


# NumPy's views from here on are read-only, which only it can mark. Work on them is recorded as on any other view.


@view(np.broadcast_to, work=never)
def broadcast_to(array: Array, shape: Any) -> Any:
    return manipulation.broadcast_to(array, shape)


@view(*with_method("diagonal"), work=never)
def diagonal(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    return call("aten.diagonal", a, offset, axis1, axis2)


@view(np.lib.stride_tricks.sliding_window_view, work=never)
def sliding_window_view(x: Array, window_shape: Any, axis: Any = None) -> Any:
    widths = as_integers(window_shape)
    axes = range(x.ndim) if axis is None else [normal_axis(it, x.ndim) for it in as_integers(axis)]
    require(len(axes) == len(widths))
    x = x if min(x.stride(), default=0) >= 0 else x.contiguous()
    shape = list(x.shape)
    for place, width in zip(axes, widths):
        require(0 <= width <= shape[place])
        shape[place] -= width - 1
    return call("aten.as_strided", x, (*shape, *widths), (*x.stride(), *[x.stride()[it] for it in axes]))

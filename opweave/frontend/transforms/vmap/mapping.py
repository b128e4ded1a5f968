"""`ow.vmap`."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from opweave.frontend.core import trees
from opweave.frontend.core.arguments import as_integer
from opweave.frontend.core.dispatcher import asarray, call
from opweave.frontend.core.keys import by_priority, only
from opweave.frontend.core.tensor import Tensor, is_wrapped
from opweave.frontend.core.traced_number import TracedNumber
from opweave.frontend.core.wrappers import inner, key_of
from opweave.frontend.transforms.vmap.level import Level
from opweave.frontend.transforms.vmap.tensors import mapped, moved
from opweave.runtime.settings import active

_RANDOMNESS = ("different", "same", "error")


def vmap(
    function: Callable[..., Any],
    in_axes: Any = 0,
    out_axes: Any = 0,
    *,
    axis_size: int | None = None,
    randomness: str = "different",
) -> Callable[..., Any]:
    """Map a function over an axis of its arguments. It runs once, and each of its operators works on the whole batch.

    `in_axes` gives each positional argument's axis, or None for one that all examples share, and `out_axes` says where
    the results get theirs. An entry for a container holds for everything in it. Keyword arguments are mapped over axis
    0. With `randomness="same"` all examples get the same random numbers, and with `"error"` a draw raises.
    """
    if not callable(function):
        raise TypeError(f"vmap: expected a function, not {type(function).__name__}")
    if randomness not in _RANDOMNESS:
        raise ValueError(f"vmap: randomness is one of {', '.join(map(repr, _RANDOMNESS))}, not {randomness!r}")
    if axis_size is not None and as_integer(axis_size) < 0:
        raise ValueError(f"vmap: axis_size cannot be {axis_size}")

    @functools.wraps(function)
    def mapping(*args: Any, **kwargs: Any) -> Any:
        axes = [*_axis_of_each_leaf(in_axes, args, "in_axes"), *_axis_of_each_leaf(0, kwargs, "in_axes")]
        leaves: list[Any] = []
        trees.flatten((args, kwargs), leaves)
        stacks = [None if axis is None or x is None else _batch_axis_first(x, axis) for x, axis in zip(leaves, axes)]
        level = Level(_common_size(stacks, axis_size), randomness)
        taken = iter(stacks)
        args, kwargs = trees.map_leaves(
            lambda x: x if (it := next(taken)) is None else mapped(level, it), (args, kwargs)
        )
        try:
            with only(by_priority((level, *active.get().keys))):
                results = function(*args, **kwargs)
            places = iter(_axis_of_each_leaf(out_axes, results, "out_axes"))
            return trees.map_leaves(lambda x: _result(level, x, next(places)), results)
        finally:
            level.is_open = False

    return mapping


def _axis_of_each_leaf(axes: Any, tree: Any, name: str) -> list[int | None]:
    """`axes` has the containers of `tree`, as deep as it goes."""
    if axes is None or (isinstance(axes, int | np.integer) and not isinstance(axes, bool)):
        leaves: list[Any] = []
        trees.flatten(tree, leaves)
        return [None if axes is None else int(axes)] * len(leaves)
    if isinstance(axes, tuple | list) and isinstance(tree, tuple | list) and len(axes) == len(tree):
        pairs = list(zip(axes, tree))
    elif isinstance(axes, dict) and isinstance(tree, dict) and axes.keys() == tree.keys():
        pairs = [(axes[key], item) for key, item in tree.items()]
    elif trees.is_dataclass(axes) and type(axes) is type(tree):
        pairs = [(getattr(axes, it.name), getattr(tree, it.name)) for it in dataclasses.fields(tree)]
    elif isinstance(axes, tuple | list | dict) or trees.is_dataclass(axes):
        raise ValueError(f"vmap: {name} has {axes!r} for {_outline(tree)}")
    else:
        raise TypeError(f"vmap: {name} holds integers and None, not {axes!r}")
    return [axis for pair in pairs for axis in _axis_of_each_leaf(*pair, name)]


def _outline(tree: Any) -> str:
    if isinstance(tree, dict):
        return f"a dict with the keys {list(tree)}"
    return f"a {type(tree).__name__}" + (f" of length {len(tree)}" if isinstance(tree, tuple | list) else "")


def _batch_axis_first(x: Any, axis: int) -> Tensor:
    if not isinstance(x, Tensor | np.ndarray):
        raise TypeError(f"vmap: only a tensor or an array can be mapped, not {x!r}; give it None in in_axes")
    if is_wrapped(x) and (key := key_of(x)).summary(x):
        raise TypeError(f"vmap: cannot map over a {key.name} tensor; make it plain, or give it None in in_axes")
    if not -x.ndim <= axis < x.ndim:
        raise ValueError(f"vmap: an argument of shape {x.shape} has no axis {axis} to map over")
    return moved(asarray(x), axis % x.ndim, 0)


def _common_size(stacks: list[Tensor | None], axis_size: int | None) -> int:
    sizes = {x.shape[0] for x in stacks if x is not None} | (set() if axis_size is None else {as_integer(axis_size)})
    if not sizes:
        raise ValueError("vmap: no argument is mapped, and there is no axis_size")
    if len(sizes) > 1:
        raise ValueError(f"vmap: the mapped axes have different sizes, {' and '.join(map(str, sorted(sizes)))}")
    return sizes.pop()


def _result(level: Level, x: Any, axis: int | None) -> Any:
    is_mapped = level.is_mapped(x)
    if axis is None and is_mapped:
        raise ValueError("vmap: out_axes has None for a result that differs from example to example")
    x = inner(x) if level.owns(x) else x
    if axis is None or x is None:
        return x
    if not isinstance(x, Tensor | np.ndarray | np.generic | int | float | complex | TracedNumber):
        raise TypeError(f"vmap: only tensors and numbers can be stacked, not {x!r}; give it None in out_axes")
    if not is_mapped:
        x = asarray(x)
        x = call("aten.clone", call("aten.expand", x, (level.size, *x.shape)), memory_format="contiguous_format")
    if not -x.ndim <= axis < x.ndim:
        raise ValueError(f"vmap: a result of shape {x.shape[1:]} cannot get the mapped axis at {axis}")
    return moved(x, 0, axis % x.ndim)

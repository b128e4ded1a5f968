"""JAX's habit: functions that turn a function into its derivative. Each call is a level of its own."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opweave.frontend.core import trees
from opweave.frontend.core.dispatcher import asarray, call
from opweave.frontend.core.keys import next_level
from opweave.frontend.core.tensor import Face, Tensor, is_wrapped
from opweave.frontend.core.wrappers import frozen, inner, key_of
from opweave.frontend.transforms.autograd.forward import Forward
from opweave.frontend.transforms.autograd.level import Level
from opweave.frontend.transforms.autograd.reverse import Reverse, propagate
from opweave.frontend.transforms.autograd.variables import history_of, is_tracked, owned, tracked, zeros
from opweave.opset.errors import type_name

Function = Callable[..., Any]
Positions = int | Sequence[int]


def leaves_of(tree: Any) -> list[Any]:
    leaves: list[Any] = []
    trees.flatten(tree, leaves)
    return [leaf for leaf in leaves if leaf is not None]


def like(tree: Any, leaves: Sequence[Any]) -> Any:
    """A tree of this structure with other leaves. None is no leaf."""
    remaining = iter(leaves)
    return trees.map_leaves(lambda leaf: None if leaf is None else next(remaining), tree)


def _numeric(value: Any, name: str) -> Tensor:
    if not isinstance(value, Tensor | np.ndarray | np.generic | int | float | complex):
        raise TypeError(f"{name}: expected tensors, alone or in containers, not {type_name(value)}")
    return value if type(value) is Tensor else asarray(value)


def differentiable(tree: Any, name: str) -> list[Tensor]:
    tensors = [_numeric(leaf, name) for leaf in leaves_of(tree)]
    if wrong := next((x.dtype for x in tensors if not x.dtype.is_inexact), None):
        raise TypeError(f"{name}: only floats and complex numbers have derivatives, not {wrong}")
    # A kind of tensor that lies above every transform shows them only its parts.
    keys = [key_of(x) for x in tensors if is_wrapped(x)]
    if kind := next((key.name for key in keys if key.priority > next_level()), None):
        raise TypeError(f"{name}: a {kind} tensor has no derivative of its own; pass the values that it is made from")
    return tensors


def _structure(tree: Any) -> Any:
    """Lists count as tuples. The keys of a dict count with their order."""
    if isinstance(tree, tuple | list):
        return tuple(map(_structure, tree))
    return None if isinstance(tree, Face) else trees.flatten(tree, [])


def _matching(given: Any, tree: Any, models: Sequence[Tensor], name: str, what: str) -> list[Tensor]:
    """The leaves of `given`, which must be shaped as those of `tree` are."""
    leaves = leaves_of(given)
    if _structure(given) != _structure(tree) or len(leaves) != len(models):
        raise TypeError(f"{name}: the {what} must be in containers like those of the values that they belong to")
    tensors = [
        asarray(x if isinstance(x, int | float) else _numeric(x, name), dtype=model.dtype, device=model.device)
        for x, model in zip(leaves, models)
    ]
    for x, model in zip(tensors, models):
        if x.shape != model.shape:
            raise ValueError(f"{name}: one of the {what} has the shape {x.shape}, and its value has {model.shape}")
    return list(map(frozen, tensors))


def _run(level: Level, function: Function, arguments: Any, has_aux: bool, name: str) -> tuple[Any, list[Any], Any]:
    """The function's result without this level, the history of each of its leaves, and what it gave beside it."""

    def bare(x: Any) -> Any:
        return inner(x) if is_tracked(x, level) else x

    try:
        result, aux = function(*arguments), None
        if has_aux:
            if not isinstance(result, tuple | list) or len(result) != 2:
                raise TypeError(f"{name}: with has_aux the function must give a pair, not {type(result).__name__}")
            result, aux = result
        outputs = [_numeric(leaf, name) for leaf in leaves_of(result)]
        histories = [history_of(x) if is_tracked(x, level) else None for x in outputs]
        return like(result, list(map(bare, outputs))), histories, trees.map_leaves(bare, aux)
    finally:
        level.is_open = False


def _vjp(function: Function, primals: Any, has_aux: bool, name: str, retains: bool) -> tuple[Any, Function, Any]:
    level = Reverse(next_level())
    inputs = [level.leaf(frozen(x)) for x in differentiable(primals, name)]
    edges, layouts = list(map(history_of, inputs)), [x._type for x in inputs]
    result, histories, aux = _run(level, function, like(primals, inputs), has_aux, name)

    def pullback(cotangents: Any) -> Any:
        seeds = zip(histories, _matching(cotangents, result, leaves_of(result), name, "cotangents"))
        arrived = propagate([(edge, seed) for edge, seed in seeds if edge is not None], retains)
        grads = map(arrived.get, edges)
        return like(primals, [zeros(x) if grad is None else owned(grad) for grad, x in zip(grads, layouts)])

    return result, pullback, aux


def vjp(function: Function, /, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`function(*primals)`, and a function that takes cotangents of that result to a tuple of those of the primals."""
    result, pullback, aux = _vjp(function, primals, has_aux, "vjp", retains=True)
    return (result, pullback, aux) if has_aux else (result, pullback)


def jvp(function: Function, primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False) -> tuple[Any, ...]:
    """`function(*primals)`, and its derivative in the direction of `tangents`."""
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError("jvp: the primals and the tangents must be tuples, with an entry for each argument")
    level, values = Forward(next_level()), differentiable(primals, "jvp")
    directions = _matching(tangents, primals, values, "jvp", "tangents")
    inputs = [tracked(level, frozen(x), direction) for x, direction in zip(values, directions)]
    result, histories, aux = _run(level, function, like(primals, inputs), has_aux, "jvp")
    pushed = like(result, [zeros(x) if it is None else owned(it) for it, x in zip(histories, leaves_of(result))])
    return (result, pushed, aux) if has_aux else (result, pushed)


def partially(function: Function, argnums: Positions, args: Any, kwargs: Any, name: str) -> tuple[Function, Any]:
    """The function of one argument that holds those at `argnums`, and that argument."""
    positions = [argnums] if isinstance(argnums, int) else list(argnums)
    if not all(-len(args) <= at < len(args) for at in positions):
        raise TypeError(f"{name}: argnums is {argnums}, and the call has {len(args)} positional arguments")
    positions = [at % len(args) for at in positions]
    if len(set(positions)) < len(positions):
        raise ValueError(f"{name}: argnums names an argument twice: {argnums}")

    def of_chosen(chosen: Any) -> Any:
        given = dict(zip(positions, [chosen] if isinstance(argnums, int) else chosen))
        return function(*(given.get(at, arg) for at, arg in enumerate(args)), **kwargs)

    return of_chosen, args[argnums] if isinstance(argnums, int) else tuple(args[at] for at in positions)


def _value_and_grad(function: Function, argnums: Positions, has_aux: bool, name: str) -> Function:
    if not callable(function):
        raise TypeError(f"{name}: expected a function, not {type(function).__name__}")

    @functools.wraps(function)
    def both(*args: Any, **kwargs: Any) -> Any:
        of_chosen, chosen = partially(function, argnums, args, kwargs, name)
        value, pullback, aux = _vjp(of_chosen, (chosen,), has_aux, name, retains=False)
        x = value.as_tensor() if isinstance(value, Face) else value
        if type(x) is not Tensor or x.ndim or not x.dtype.is_float:
            given = x._type if type(x) is Tensor else f"a {type_name(x)}"
            raise TypeError(f"{name}: the function must give a float of rank 0, not {given}; see vjp and has_aux")
        [grads] = pullback(call("aten.full", (), 1, dtype=x.dtype, device=x.device))
        return ((value, aux) if has_aux else value), grads

    return both


def value_and_grad(function: Function, argnums: Positions = 0, has_aux: bool = False) -> Function:
    """A function that gives both the value of `function` and what `grad` would. The value is a pair with `has_aux`."""
    return _value_and_grad(function, argnums, has_aux, "value_and_grad")


def grad(function: Function, argnums: Positions = 0, has_aux: bool = False) -> Function:
    """The gradient of a scalar function, with respect to the arguments at `argnums` and in containers like theirs.

    With `has_aux` the function gives a pair, whose second part is not differentiated and comes beside the gradient.
    """
    both = _value_and_grad(function, argnums, has_aux, "grad")

    @functools.wraps(function)
    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, grads = both(*args, **kwargs)
        return (grads, value[1]) if has_aux else grads

    return gradient

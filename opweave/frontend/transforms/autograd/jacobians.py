"""Whole Jacobians and Hessians: a derivative along every basis vector at once, by `vmap`."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.transforms.autograd.transforms import (
    Function,
    Positions,
    differentiable,
    jvp,
    leaves_of,
    like,
    partially,
    vjp,
)
from opweave.frontend.transforms.vmap.mapping import vmap


def _basis(tensors: Sequence[Tensor], name: str) -> list[Tensor]:
    """The rows of the identity over the elements of all the tensors, as a stack for each."""
    if not tensors or not all(x.dtype.is_float for x in tensors):
        raise TypeError(f"{name}: needs real floats, not {', '.join(str(x.dtype) for x in tensors) or 'nothing'}")
    total = sum(x.size for x in tensors)

    def rows(x: Tensor, end: int) -> Tensor:
        own = call("opweave.iota", x.shape, device=x.device) + (end - x.size)
        return (call("opweave.iota", (total, *[1] * x.ndim), device=x.device) == own).astype(x.dtype)

    return list(map(rows, tensors, accumulate(x.size for x in tensors)))


def _pieces(stack: Tensor, tensors: Sequence[Tensor], axis: int) -> list[Tensor]:
    """An axis that runs over a basis, cut up into the shapes of its tensors."""
    before, after = stack.shape[:axis], stack.shape[axis + 1 :]
    pieces = call("aten.split_with_sizes", stack, [x.size for x in tensors], axis)
    return [piece.reshape((*before, *x.shape, *after)) for piece, x in zip(pieces, tensors)]


def jacrev(function: Function, argnums: Positions = 0) -> Function:
    """The Jacobian, by reverse mode. In place of each result are its blocks, in containers like the arguments'."""

    @functools.wraps(function)
    def jacobian(*args: Any, **kwargs: Any) -> Any:
        of_chosen, chosen = partially(function, argnums, args, kwargs, "jacrev")
        result, pullback = vjp(of_chosen, chosen)
        outputs = leaves_of(result)
        stacks = vmap(pullback)(like(result, _basis(outputs, "jacrev")))
        blocks = zip(*(_pieces(stack, outputs, 0) for stack in leaves_of(stacks)))
        return like(result, [like(chosen, row) for row in blocks])

    return jacobian


def jacfwd(function: Function, argnums: Positions = 0) -> Function:
    """What `jacrev` gives, by forward mode. That is cheaper when the arguments are smaller than the results."""

    @functools.wraps(function)
    def jacobian(*args: Any, **kwargs: Any) -> Any:
        of_chosen, chosen = partially(function, argnums, args, kwargs, "jacfwd")
        inputs = differentiable(chosen, "jacfwd")
        along = vmap(lambda direction: jvp(of_chosen, (chosen,), (direction,))[1], out_axes=-1, randomness="same")
        stacks = along(like(chosen, _basis(inputs, "jacfwd")))
        return like(stacks, [like(chosen, _pieces(stack, inputs, stack.ndim - 1)) for stack in leaves_of(stacks)])

    return jacobian


def hessian(function: Function, argnums: Positions = 0) -> Function:
    """The second derivatives."""
    return jacfwd(jacrev(function, argnums), argnums)

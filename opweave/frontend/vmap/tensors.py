"""The tensors inside a mapped function.

A mapped tensor has the type of one example, and wraps the stack of all of them along a first axis. A tensor that the
function makes from no mapped one is a local. It wraps a single value, until a write gives each example its own.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from opweave.frontend.dispatcher import call
from opweave.frontend.keys import Key
from opweave.frontend.tensor import Tensor, Wrapped, is_wrapped, linked
from opweave.opset import strides
from opweave.opset.operator import Operator
from opweave.opset.strides import Ints


class Local(NamedTuple):
    """The view operators that lead to a local from the one that owns its storage, each with its other arguments."""

    base: Tensor | None = None  # None in the owner itself
    steps: tuple[tuple[Operator, tuple[Any, ...]], ...] = ()


def belongs(x: Any, key: Key) -> bool:
    return is_wrapped(x) and x._link.key is key


def inner(x: Any) -> Tensor:
    return x._link.parts[0]


def local_of(x: Any) -> Local | None:
    """None for a mapped tensor."""
    return x._link.details


def mapped(key: Key, stack: Tensor) -> Tensor:
    return linked(Wrapped(key, stack._type.viewed(stack.shape[1:], stack.stride()[1:]), (stack,)))


def local(key: Key, value: Tensor, origin: Local) -> Tensor:
    return linked(Wrapped(key, value._type, (value,), origin))


def moved(x: Tensor, source: int, target: int) -> Tensor:
    """A view with one axis in another place."""
    order = [axis for axis in range(x.ndim) if axis != source]
    order.insert(target, source)
    return permuted(x, order)


def permuted(x: Tensor, order: Any) -> Tensor:
    return x if list(order) == list(range(x.ndim)) else call("aten.permute", x, order)


def inverse(order: Any) -> list[int]:
    return [order.index(axis) for axis in range(len(order))]


def batch_first(steps: Ints) -> Ints:
    """The order in memory of the axes of a stack whose examples lie one after another, each with these strides."""
    return 0, *(axis + 1 for axis in strides.memory_order(steps))


def dense_copy(stack: Tensor, steps: Ints) -> Tensor:
    order = batch_first(steps)
    return permuted(call("aten.clone", permuted(stack, order), memory_format="contiguous_format"), inverse(order))


def example_by_example(stack: Tensor) -> Tensor:
    """A new result, laid out so that each example has storage of its own, as it would in a loop."""
    steps = stack.stride()[1:]
    order = batch_first(steps)
    is_dense = strides.is_contiguous(*(tuple(it[axis] for axis in order) for it in (stack.shape, stack.stride())))
    return stack if is_dense else dense_copy(stack, steps)

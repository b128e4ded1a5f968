"""The tensors inside a mapped function.

A mapped tensor has the type of one example, and wraps the stack of all of them along a first axis. A tensor that the
function makes from no mapped one is a local. It wraps a single value, until a write gives each example its own.
"""

from __future__ import annotations

from typing import Any
from weakref import WeakValueDictionary

from opweave.frontend.dispatcher import call
from opweave.frontend.keys import Key
from opweave.frontend.tensor import Tensor, Wrapped, is_wrapped, linked
from opweave.opset import strides
from opweave.opset.operator import Operator
from opweave.opset.strides import Ints

# A call that makes a view, without its first argument.
Step = tuple[Operator, tuple[Any, ...]]


class Local(list[Tensor]):
    """The parts of a local: its value, which a write of a mapped one replaces by a stack, in it and in its views."""

    def __init__(self, value: Tensor, source: Local | None = None, step: Step | None = None) -> None:
        super().__init__([value])
        self.base: Local | None = source and (source.base or source)  # None in the one that owns the storage
        self.steps: tuple[Step, ...] = (*source.steps, step) if source and step else ()
        self.views: WeakValueDictionary[int, Local] | None = None
        if self.base:
            self.base.views = self.base.views or WeakValueDictionary()
            self.base.views[id(self)] = self


def belongs(x: Any, key: Key) -> bool:
    return is_wrapped(x) and x._link.key is key


def inner(x: Any) -> Tensor:
    return x._link.parts[0]


def is_mapped(x: Any, key: Key) -> bool:
    return belongs(x, key) and inner(x).ndim > x.ndim


def local_of(x: Any) -> Local:
    # A tensor that was put together again from its parts, as by autograd when it saves one, owns its storage.
    if type(x._link.parts) is not Local:
        x._link = x._link._replace(parts=Local(inner(x)))
    return x._link.parts


def mapped(key: Key, stack: Tensor) -> Tensor:
    return linked(Wrapped(key, stack._type.viewed(stack.shape[1:], stack.stride()[1:]), (stack,)))


def local(key: Key, parts: Local) -> Tensor:
    return linked(Wrapped(key, parts[0]._type, parts))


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

"""The tensors inside a mapped function.

A mapped tensor has the type of one example, and wraps the stack of all of them along a first axis. A tensor that the
function makes from no mapped one is a local. It wraps a single value, until a write gives each example its own.
"""

from __future__ import annotations

from typing import Any
from weakref import WeakValueDictionary

from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.keys import Family, Key, Step
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.core.wrappers import inner, key_of, parts_of, rewrap, wrap
from opweave.opset.types import strides
from opweave.opset.types.strides import Ints


class Parts(list[Tensor]):
    """The one part of a tensor, which a write can turn from a value into a stack, and who shares its storage."""

    base: Tensor | None = None  # None in the owner of the storage
    steps: tuple[Step, ...] = ()
    views: WeakValueDictionary[int, Tensor] | None = None


def is_mapped(x: Any, key: Key) -> bool:
    return key.owns(x) and inner(x).ndim > x.ndim


def mapped(key: Key, stack: Tensor) -> Tensor:
    return wrap(key, stack._type.viewed(stack.shape[1:], stack.stride()[1:]), (stack,))


def local(key: Key, value: Tensor) -> Tensor:
    return wrap(key, value._type, (value,))


def _own_layer(x: Tensor, key: Key) -> Tensor:
    """A transform above may have wrapped `x` in place since it was noted."""
    while not key.owns(x):
        x = inner(x)
    return x


def shared_parts(x: Any) -> Parts:
    if type(parts_of(x)) is not Parts:
        rewrap(x, parts=Parts(parts_of(x)))
    return parts_of(x)


def _base_of(x: Any) -> Tensor:
    base = shared_parts(x).base
    return x if base is None else _own_layer(base, key_of(x))


def note_view(view: Tensor, source: Tensor, step: Step) -> None:
    own, base = shared_parts(view), _base_of(source)
    own.base, own.steps = base, (*shared_parts(source).steps, step)
    owner = shared_parts(base)
    owner.views = owner.views or WeakValueDictionary()
    owner.views[id(view)] = view


def family(x: Any) -> Family:
    base = _base_of(x)
    views = [_own_layer(view, key_of(x)) for view in (shared_parts(base).views or {}).values()]
    return base, [(view, shared_parts(view).steps) for view in views]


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

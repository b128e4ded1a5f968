"""A tracked tensor: a wrapper around its value, with a `Variable` that says where the value came from."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from opweave.frontend.core import storage
from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.keys import Key
from opweave.frontend.core.tensor import Alias, Tensor, Wrapped, alias_of, is_wrapped, linked
from opweave.opset.operator import Operator
from opweave.runtime.graph.nodes import next_serial


class Step(NamedTuple):
    """A call that makes a view, without its first argument."""

    op: Operator
    rest: Sequence[Any]


class Variable:
    """`history` is an edge of the graph in reverse mode, and a tangent in forward mode. A constant's is None.

    Like its value, a view's history follows from its root's. `basis` is what that was when it was last worked out.
    """

    __slots__ = ("basis", "history", "keeper", "root", "serial", "steps")

    basis: Any
    steps: tuple[Step, ...]

    def __init__(self, history: Any) -> None:
        self.history = history
        self.root: Tensor | None = None
        self.keeper: Any = None  # holds `.grad`
        self.serial = next_serial()


def tracked(level: Key, value: Tensor, history: Any) -> Tensor:
    tensor = Tensor()
    tensor._node = None
    tensor._link = Wrapped(level, (value._node or value._link).type, (value,), Variable(history))
    return tensor


def is_tracked(x: Any, level: Key | None = None) -> bool:
    """Whether the outermost wrapper of `x` is this level's, or any level's."""
    return is_wrapped(x) and (x._link.key is level if level else type(x._link.details) is Variable)


def value_of(x: Any) -> Tensor:
    return x._link.parts[0]


def variable_of(x: Any) -> Variable:
    return x._link.details


def bare(x: Any) -> Any:
    while is_tracked(x):
        x = value_of(x)
    return x


def layers(x: Any) -> Iterator[Any]:
    """The tracked tensors among `x` and what it wraps, outermost first."""
    while is_wrapped(x):
        if is_tracked(x):
            yield x
        x = value_of(x)


def history_of(x: Any) -> Any:
    level, _, _, variable = x._link
    if (root := variable.root) is not None and variable.basis is not variable_of(root).history:
        variable.history, variable.basis = variable_of(level.viewed(root, variable.steps)).history, history_of(root)
    return variable.history


def wrap_in_place(level: Key, x: Tensor) -> None:
    """Make `x` a constant of this level. Its storage moves to a new tensor, which is its value."""
    value = storage.new_base(x._node) if x._node else linked(x._link)
    x._link, x._node = Wrapped(level, value._type, (value,), Variable(None)), None


def frozen(x: Any) -> Tensor:
    """`x` as it is now, whatever is written to it later. Values never change, so this copies nothing."""
    if x._node is not None:
        return storage.new_base(storage.version(x))
    if is_wrapped(x):
        key, layout, parts, details = x._link
        details = Variable(history_of(x)) if type(details) is Variable else details
        return linked(Wrapped(key, layout, tuple(map(frozen, parts)), details))
    if storage.is_shared(x):
        return call("aten.clone", x)
    base, steps, layout, offset = alias_of(x)
    base = storage.new_base(storage.version(base))
    return linked(Alias(base, steps, layout, offset)) if steps else base


def owned(x: Tensor) -> Tensor:
    """`x` for a user to keep: row-major, and sharing its storage with nothing."""
    x = x._link.key.settled(x) if is_wrapped(x) else x  # type: ignore[union-attr]
    return frozen(x) if x.is_contiguous() else call("aten.clone", x, memory_format="contiguous_format")


def zeros(like: Any) -> Tensor:
    """Like any result, it takes no memory until it is read."""
    return call("aten.full", like.shape, 0, dtype=like.dtype, device=like.device)

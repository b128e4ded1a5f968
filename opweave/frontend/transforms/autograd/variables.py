"""A tracked tensor: a wrapper around its value, with a `Variable` that says where the value came from."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.keys import Key, Step
from opweave.frontend.core.tensor import Tensor, is_wrapped
from opweave.frontend.core.wrappers import details_of, frozen, key_of, layers_of, wrap
from opweave.runtime.graph.nodes import next_serial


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


variable_of: Callable[[Any], Variable] = details_of


def tracked(level: Key, value: Tensor, history: Any) -> Tensor:
    return wrap(level, value._type, (value,), Variable(history))


def is_tracked(x: Any, level: Key | None = None) -> bool:
    """Whether the outermost wrapper of `x` is this level's, or any level's."""
    return is_wrapped(x) and (key_of(x) is level if level else key_of(x).tracks_gradients)


def layers(x: Any) -> Iterator[Any]:
    """The tracked tensors among `x` and what it wraps, outermost first."""
    return (layer for layer in layers_of(x) if key_of(layer).tracks_gradients)


def history_of(x: Any) -> Any:
    variable = variable_of(x)
    if (root := variable.root) is not None and variable.basis is not variable_of(root).history:
        view = key_of(x).viewed(root, variable.steps)
        variable.history, variable.basis = variable_of(view).history, history_of(root)
    return variable.history


def owned(x: Tensor) -> Tensor:
    """`x` for a user to keep: row-major, and sharing its storage with nothing."""
    x = key_of(x).settled(x) if is_wrapped(x) else x
    return frozen(x) if x.is_contiguous() else call("aten.clone", x, memory_format="contiguous_format")


def zeros(like: Any, dtype: Any = None) -> Tensor:
    """Like any result, it takes no memory until it is read."""
    return call("aten.full", like.shape, 0, dtype=dtype or like.dtype, device=like.device)

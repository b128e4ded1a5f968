"""What code outside this folder may know of a tensor's insides. Only this folder touches the slots themselves.

A wrapped tensor has no storage of its own. It has a dispatch key, the tensors that are its parts, and details that
only its key understands.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from opweave.frontend.core import storage
from opweave.frontend.core.leases import relink
from opweave.frontend.core.tensor import NO_LEASE, Alias, Tensor, Wrapped, alias_of, is_wrapped, link_of, linked
from opweave.opset.types.tensors import TensorType
from opweave.runtime.graph.nodes import OFFSET

if TYPE_CHECKING:
    from opweave.frontend.core.keys import Key, Step

# Of a tensor that is known to be wrapped. These run no Python, since autograd calls them for every operand.
key_of: Callable[[Any], Any] = attrgetter("_link.key")
parts_of: Callable[[Any], Any] = attrgetter("_link.parts")
details_of: Callable[[Any], Any] = attrgetter("_link.details")


def inner(x: Any) -> Tensor:
    """The first part of a wrapped tensor, which for most keys is the only one."""
    return x._link.parts[0]


def wrap(key: Key, layout: TensorType, parts: Sequence[Tensor], details: Any = None) -> Tensor:
    tensor = Tensor()
    tensor._node = tensor._last_read = None
    tensor._link = Wrapped(key, layout, parts, details)
    tensor._lease = NO_LEASE
    return tensor


def rewrap(x: Any, **changes: Any) -> None:
    """Replace the `type`, `parts` or `details` of a wrapped tensor, in place."""
    x._link = x._link._replace(**changes)


def wrap_in_place(key: Key, x: Tensor, details: Any) -> None:
    """What `x` was, with its storage, moves to a new tensor that is its only part."""
    link = link_of(x)
    value = linked(link) if link else storage.new_base(storage.real_version(x))
    relink(x, None, Wrapped(key, value._type, (value,), details))


def wrap_view_in_place(key: Key, view: Any, details: Any) -> tuple[Tensor, list[Step]]:
    """The same for a view whose base has been wrapped in place. Returns that base, and the calls that made the view."""
    base, steps, layout, offset = view._link
    view._link = Wrapped(key, layout, (linked(Alias(inner(base), steps, layout, offset)),), details)
    calls: list[Step] = []
    for call, numbers in steps:
        offsets = iter(numbers)
        calls.append((call.op, [next(offsets) if it is OFFSET else it for it in call.arguments[1:]]))
    return base, calls


def layers_of(x: Any) -> Iterator[Tensor]:
    """The wrapped tensors among `x`, its first part, the first part of that and so on."""
    while is_wrapped(x):
        yield x
        x = inner(x)


def innermost(x: Any) -> Any:
    """The plain tensor below all of those."""
    while is_wrapped(x):
        x = inner(x)
    return x


def bare(x: Any) -> Any:
    """`x` without the outer wrappers that only track its gradient."""
    while is_wrapped(x) and key_of(x).tracks_gradients:
        x = inner(x)
    return x


def is_plain_base(x: Tensor) -> bool:
    """Whether it is not wrapped, is no view, and shares its memory with no other library."""
    return link_of(x) is None


def frozen(x: Any) -> Tensor:
    """`x` as it is now, whatever is written to it later. Values never change, so this copies nothing."""
    if x._node is not None or link_of(x) is None:
        return storage.new_base(storage.version(x))
    if is_wrapped(x):
        key, layout, parts, _ = x._link
        details = key.frozen_details(x)
        return wrap(key, layout, tuple(map(frozen, parts)), details)
    if storage.is_shared(x):
        return x.clone()
    base, steps, layout, offset = alias_of(x)
    base = storage.new_base(storage.version(base))
    return linked(Alias(base, steps, layout, offset)) if steps else base

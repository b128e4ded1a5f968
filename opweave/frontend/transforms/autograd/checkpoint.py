"""Trades memory for time. What a function saved is dropped, and its recorded calls are repeated in the backward pass.

No Python runs twice, so random numbers and tensors that were written to in the meantime need no care.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from opweave.frontend.core import storage
from opweave.frontend.core.storage import real_version, replace_version
from opweave.frontend.core.tensor import Tensor, alias_of
from opweave.frontend.core.wrappers import innermost, is_plain_base, key_of
from opweave.frontend.transforms.autograd.reverse import Record, Reverse, backward_slice
from opweave.frontend.transforms.autograd.transforms import leaves_of
from opweave.frontend.transforms.autograd.variables import history_of, layers
from opweave.runtime.graph import evaluation
from opweave.runtime.graph.nodes import Node, Unavailable, is_pending, leaf, next_serial, pending
from opweave.runtime.settings import active

_DROPPED = Unavailable("a checkpoint dropped this value")


def checkpoint(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """`function(*args, **kwargs)`, keeping only what it started from for the backward pass."""
    start = next_serial()
    result = function(*args, **kwargs)
    if not active.get().tracer:
        tensors = (layer for x in leaves_of(result) for layer in layers(x) if isinstance(key_of(layer), Reverse))
        records = backward_slice((edge[0] for x in tensors if (edge := history_of(x))), start)
        # Those of a checkpoint inside this one have dropped theirs.
        records = [record for record in records if record.saved and not record.restore]
        with evaluation.lock:
            recipe = _Recipe([base for record in records for base in _bases(record)], start)
        for record in records:
            record.restore = recipe.restore
    return result


def _bases(record: Record) -> Iterator[Tensor]:
    """Each was made for this record alone."""
    for x in leaves_of(record.saved):
        if type(x) is Tensor:
            yield alias_of(innermost(x)).base


class _Recipe:
    """The calls that compute some tensors, without their nodes, which would be stored if anything held them."""

    def __init__(self, bases: Sequence[Any], start: int) -> None:
        def is_own(node: Node) -> bool:
            return is_pending(node) and node.serial > start

        bases = [base for base in bases if is_plain_base(base) and is_own(real_version(base))]
        nodes = list(dict.fromkeys(map(real_version, bases)))
        seen = set(nodes)
        for node in nodes:
            nodes += (fresh := [arg for arg in dict.fromkeys(node.args) if is_own(arg) and arg not in seen])
            seen.update(fresh)
        nodes.sort(key=lambda node: node.serial)
        places = {node: at for at, node in enumerate(nodes)}
        self._steps = [(it.call, [places.get(arg, arg) for arg in it.args], it.numbers, it.generation) for it in nodes]
        self._dropped = [(base, places[real_version(base)]) for base in bases]
        for base in bases:
            replace_version(base, leaf(base._type, _DROPPED))

    def restore(self, gradients: Sequence[Any]) -> None:
        if not self._dropped:
            return
        # The work so far runs first, and lets go of what the last checkpoint restored.
        storage.evaluate(gradients)
        nodes: list[Node] = []
        for call, args, numbers, generation in self._steps:
            nodes.append(pending(call, tuple(nodes[arg] if type(arg) is int else arg for arg in args), numbers))  # type: ignore[misc]
            nodes[-1].generation = generation
        for base, at in self._dropped:
            replace_version(base, nodes[at])
        self._steps, self._dropped = [], []

"""Keeps a recording of a function for each signature, and finds the one that suits a call."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from opweave.frontend.capture.replay import Inputs, Replay
from opweave.frontend.capture.tracer import MeetsTracked, Tracer
from opweave.frontend.core import storage, trees
from opweave.frontend.core.arguments import Function
from opweave.frontend.core.call_cache import dependent_cache
from opweave.frontend.core.dispatcher import asarray
from opweave.frontend.core.tensor import Tensor, alias_of, is_wrapped
from opweave.runtime.cache.bounded import BoundedCache
from opweave.runtime.settings import active

_PLAIN = frozenset((Tensor, float))
_MOST_SIGNATURES = 256
_MOST_REPLAYS_OF_A_SIGNATURE = 8


def replaying(
    function: Function, make_tracer: Callable[[list[Tensor]], Tracer], with_gradients: Callable[..., Any] | None = None
) -> Function:
    """If a tracer meets a tracked tensor, `with_gradients(function)` takes over. It is given `args` and `kwargs`."""
    replays: BoundedCache[tuple[Any, ...], list[Replay]] = dependent_cache(_MOST_SIGNATURES)
    successor: Callable[..., Any] | None = None

    @functools.wraps(function)
    def jitted(*args: Any, **kwargs: Any) -> Any:
        nonlocal successor
        scope = active.get()
        if replays and scope.key and not kwargs and not successor:
            signature, nodes = storage.stored_bases(args)
            signature += scope.settings, (), not scope.paused
            if (found := replays.get(tuple(signature))) and found[0].is_pure and len(nodes) == len(args):
                return found[0].run_pure(nodes)
            nodes.clear()  # Held here, they could not be overwritten in place.
        # Most keys that are switched on must see each call, which a replay would skip.
        if scope.tracer or (scope.keys and not all(key.is_replayable for key in scope.keys)):
            return function(*args, **kwargs)
        if successor:
            return successor(args, kwargs)
        while (described := _describe(args, kwargs)) is None:
            args, kwargs = trees.map_leaves(lambda x: asarray(x) if isinstance(x, np.ndarray) else x, (args, kwargs))
        signature, inputs = described
        signature += scope.settings, scope.keys, not scope.paused
        try:
            candidates = replays.get(key := tuple(signature)) or replays.remember(key, [])
        except TypeError as error:
            raise TypeError(f"jit: an argument that is no tensor, array or float must be hashable ({error})") from None
        for replay in candidates:
            if (numbers := replay.accepts(inputs)) is not None:
                break
        else:
            try:
                replay = Replay(function, args, kwargs, inputs, make_tracer(inputs.bases))
            except MeetsTracked:
                assert with_gradients is not None
                successor = with_gradients(function)
                return jitted(*args, **kwargs)
            candidates[:] = [replay, *candidates[: _MOST_REPLAYS_OF_A_SIGNATURE - 1]]
            numbers = replay.accepts(inputs) or []
        if replay.written and replay.writes_aliased_memory(inputs):
            return function(*args, **kwargs)
        return replay.run(inputs, numbers)

    return jitted  # type: ignore[return-value]


def signature_of(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...] | None:
    return None if (described := _describe(args, kwargs)) is None else tuple(described[0])


def _describe(args: tuple[Any, ...], kwargs: dict[str, Any], nested: bool = False) -> tuple[list[Any], Inputs] | None:
    """None if an array would become a wrapped tensor, whose parts must be among the arguments."""
    leaves: list[Any] = []
    signature: list[Any] = []
    if nested or kwargs or not _PLAIN.issuperset(map(type, args)):
        signature.append(trees.flatten_parts((args, kwargs), leaves))
    inputs = Inputs([], [], [])
    places: dict[int, int] = {}
    for value in leaves if signature else args:
        if type(value) is not Tensor and isinstance(value, np.ndarray):
            if value.dtype.kind == "c":
                return None
            value = asarray(value)
        if type(value) is Tensor:
            if is_wrapped(value):
                return _describe(args, kwargs, nested=True)
            base, steps, _, _ = alias_of(value)
            place = places.setdefault(id(base), len(inputs.bases))
            if place == len(inputs.bases):
                inputs.bases.append(base)
            signature += place, base._type
            if value is not base:
                # The function can tell one view that it is given twice from two views that are alike.
                signature.append(places.setdefault(id(value), len(inputs.tensors)))
            inputs.tensors.append(value)
            for step in steps:
                signature.append(step.call)
                inputs.numbers.extend(step.numbers)
        elif isinstance(value, float | np.floating):
            inputs.numbers.append(value)
            signature.append(type(value))
        elif isinstance(value, complex | np.complexfloating):
            # As text, which tells the zeros apart and finds NaN equal to itself.
            signature.append((type(value), repr(complex(value))))
        else:
            # A slice has no hash before Python 3.12.
            signature.append((type(value), (value.start, value.stop, value.step) if type(value) is slice else value))
    return signature, inputs

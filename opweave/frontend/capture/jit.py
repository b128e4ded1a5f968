"""`ow.jit`: record a function once for each signature, and from then on run its plan without its Python."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from opweave.frontend.capture.shortcut import Shortcut, shortcut_for
from opweave.frontend.capture.trace import Inputs, MeetsTracked, Trace
from opweave.frontend.core import trees
from opweave.frontend.core.conversion import asarray
from opweave.frontend.core.memos import new_memo
from opweave.frontend.core.tensor import Tensor, alias_of, is_wrapped
from opweave.runtime.cache.bounded import BoundedCache
from opweave.runtime.settings import active

Function = TypeVar("Function", bound=Callable[..., Any])

_PLAIN = frozenset((Tensor, float))
_MOST_SIGNATURES = 256
_MOST_TRACES_OF_A_SIGNATURE = 8


def jit(function: Function) -> Function:
    """Make a function cheaper to call again and again. It gives the same results, and fuses no more than it did.

    The function is recorded once for each signature: the tensors' types and aliasing, the settings, and Python values
    other than floats. Floats and captured tensors are read on each call, and writes to tensors are repeated. Other side
    effects are not, and reading a tensor's value inside the function raises.
    """
    if not callable(function):
        raise TypeError(f"jit: expected a function, not {type(function).__name__}")
    traces: BoundedCache[tuple[Any, ...], list[Trace]] = new_memo(_MOST_SIGNATURES)
    shortcuts: BoundedCache[tuple[Any, ...], Shortcut] = new_memo(_MOST_SIGNATURES)
    with_gradients: Callable[..., Any] | None = None

    @functools.wraps(function)
    def jitted(*args: Any, **kwargs: Any) -> Any:
        nonlocal with_gradients
        scope = active.get()
        if shortcuts and not kwargs:
            nodes, types = [], [scope.key]
            for x in args:
                if type(x) is not Tensor or (node := x._node) is None:
                    break
                nodes.append(node)
                types.append(node.call)  # which is its type once it is stored
            else:
                if shortcut := shortcuts.get(tuple(types)):
                    return shortcut(nodes)
            nodes = node = None  # type: ignore[assignment]  # Held here, they could not be overwritten in place.
        # Most keys that are switched on must see each call, which a replay would skip.
        if scope.tracer or (scope.keys and not all(key.is_replayable for key in scope.keys)):
            return function(*args, **kwargs)
        if with_gradients:
            return with_gradients(args, kwargs)
        while (described := _describe(args, kwargs)) is None:
            args, kwargs = trees.map_leaves(lambda x: asarray(x) if isinstance(x, np.ndarray) else x, (args, kwargs))
        signature, inputs = described
        signature += scope.settings, scope.keys
        try:
            candidates = traces.get(key := tuple(signature)) or traces.remember(key, [])
        except TypeError as error:
            raise TypeError(f"jit: an argument that is no tensor, array or float must be hashable ({error})") from None
        for trace in candidates:
            if (numbers := trace.accepts(inputs)) is not None:
                break
        else:
            try:
                trace = Trace(function, args, kwargs, inputs)
            except MeetsTracked:
                from opweave.frontend.transforms.autograd.replay import Replayer

                with_gradients = Replayer(function)
                return jitted(*args, **kwargs)
            candidates[:] = [trace, *candidates[: _MOST_TRACES_OF_A_SIGNATURE - 1]]
            numbers = trace.accepts(inputs) or []
            is_plain = scope.key and not kwargs and all(type(x) is Tensor and x._node for x in args)
            if is_plain and (shortcut := shortcut_for(trace, len(args))):
                shortcuts.remember((scope.key, *(x._type for x in args)), shortcut)
        if trace.written and trace.writes_aliased_memory(inputs):
            return function(*args, **kwargs)
        return trace.replay(inputs, numbers)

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
            node = value._node
            if node is None and is_wrapped(value):
                return _describe(args, kwargs, nested=True)
            base, steps = (value, ()) if node else alias_of(value)[:2]
            place = places.setdefault(id(base), len(places))
            if place == len(inputs.bases):
                inputs.bases.append(base)
            inputs.tensors.append(value)
            signature += place, node.type if node else base._type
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

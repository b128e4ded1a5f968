"""`jit` of a function that uses tensors which are tracked outside it.

The `.grad` of each leaf becomes one more argument and result, so a whole training step replays as one plan. What a
plan cannot repeat is a graph that outlives the call. Such a call runs its Python, and fuses just the same.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from opweave.frontend.capture.function import replaying, signature_of
from opweave.frontend.capture.tracer import Tracer
from opweave.frontend.core import trees
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.core.wrappers import bare, is_plain_base, key_of
from opweave.frontend.transforms.autograd.leaves import AMBIENT, Keeper
from opweave.frontend.transforms.autograd.reverse import backward_slice
from opweave.frontend.transforms.autograd.variables import Variable, history_of, is_tracked, layers, variable_of
from opweave.runtime.cache.bounded import BoundedCache
from opweave.runtime.graph.nodes import next_serial
from opweave.runtime.settings import active

_MOST_SIGNATURES = 256
_HOOKED_LEAF = (True, True, True)


class _NeedsPython(BaseException):
    """Ends a recording, which has changed nothing so far."""


class _FoundMore(BaseException):
    """Ends a recording that met tensors whose state is not among its arguments yet."""


def _has_past(x: Tensor) -> bool:
    """Whether gradients go on from `x` to anything but itself."""
    histories = ((key_of(layer), history_of(layer)) for layer in layers(x) if key_of(layer).is_on())
    return any(it is not None and (level is not AMBIENT or it[0].rule is not None) for level, it in histories)


def _state(variable: Variable) -> tuple[bool, ...]:
    """All about an outside tensor that a recording depends on."""
    return (False,) if (edge := variable.history) is None else (True, edge[0].rule is None, bool(edge[0].hooks))


class _GradientTracer(Tracer):
    """Lets the function use tracked leaves, and adds those that it meets to `variables`."""

    def __init__(self, variables: dict[Variable, None], arguments: list[Tensor]) -> None:
        super().__init__(arguments)
        self._variables, self._start = variables, next_serial()
        self.gradients_before = [(it.keeper, it.keeper.grad) for it in variables if it.keeper]

    def meet(self, tensor: Tensor, is_changed: bool) -> None:
        if not is_tracked(tensor):
            # It is about to be wrapped. Only a tensor that the function made can be.
            if is_plain_base(tensor) and id(tensor) not in self.local:
                raise _NeedsPython
        elif (variable := variable_of(tensor)).serial < self._start:
            if is_changed or not is_tracked(tensor, AMBIENT) or _has_past(tensor) or _state(variable) == _HOOKED_LEAF:
                raise _NeedsPython
            if variable not in self._variables:
                self._variables[variable] = None
                if variable.keeper:
                    self.gradients_before.append((variable.keeper, variable.keeper.grad))


class Replayer:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._variables: dict[Variable, None] = {}  # all outside ones that the function has met
        self._jitted = replaying(self._recorded, partial(_GradientTracer, self._variables))
        self._in_python: BoundedCache[Any, bool] = BoundedCache(_MOST_SIGNATURES)

    def __call__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        leaves: list[Any] = []
        trees.flatten((args, kwargs), leaves)
        if any(map(_has_past, leaves)) or (self._in_python and self._signature(args, kwargs) in self._in_python):
            return self._function(*args, **kwargs)
        try:
            return self._replayed(args, kwargs)
        except _NeedsPython:
            self._in_python.remember(self._signature(args, kwargs), True)
        return self._function(*args, **kwargs)

    def _signature(self, args: Any, kwargs: Any) -> Any:
        # By whether a tensor is tracked, and not by which it is: a loop may make a new leaf each time.
        tracking = trees.map_leaves(lambda x: (bare(x), True) if is_tracked(x) else x, (args, kwargs))
        return AMBIENT.is_on(), signature_of(*tracking)

    def _replayed(self, args: Any, kwargs: Any) -> Any:
        args, kwargs = trees.map_leaves(_bare_if_constant, (args, kwargs))
        while True:
            keepers = self._keepers()
            state = _Opaque((AMBIENT.is_on(), *map(_state, self._variables)))
            try:
                result, grads = self._jitted(state, [it.grad for it in keepers], args, kwargs)
            except _FoundMore:
                continue
            for keeper, grad in zip(keepers, grads):
                keeper.grad = grad
            return result

    def _keepers(self) -> list[Keeper]:
        return [variable.keeper for variable in self._variables if variable.keeper]

    def _recorded(self, state: _Opaque, grads: list[Any], args: Any, kwargs: Any) -> Any:
        known, keepers, before = len(self._variables), self._keepers(), active.get().tracer.gradients_before
        for keeper, grad in zip(keepers, grads):
            keeper.grad = grad
        try:
            result = trees.map_leaves(_returned, self._function(*args, **kwargs))
            if len(self._variables) > known:
                raise _FoundMore
            return result, [_returned(keeper.grad) for keeper in keepers]
        finally:
            for keeper, grad in before:
                keeper.grad = grad


class _Opaque:
    """A value that `jit` keys on whole, without walking through it."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def __hash__(self) -> int:
        return hash(self._value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Opaque) and self._value == other._value


def _bare_if_constant(x: Any) -> Any:
    return bare(x) if is_tracked(x) and all(history_of(layer) is None for layer in layers(x)) else x


def _returned(x: Any) -> Any:
    """A tensor whose graph has been freed comes back as its value."""
    for layer in layers(x):
        if not key_of(layer).is_open or (edge := history_of(layer)) is None:
            continue
        if not is_tracked(layer, AMBIENT) or not any(record.is_spent for record in backward_slice([edge[0]])):
            raise _NeedsPython
    return bare(x)

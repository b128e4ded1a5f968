"""The one cache that lets a call skip the dispatcher, and a function of tensors skip its Python.

A key is the callee, the settings, and what `describe` says of each argument. For an operator on small stored operands
it names no sizes, and the entry is the loop that computes the result at once. Otherwise it names the operands' types,
and the entry is the nodes and views to make. Indexes are never part of it, and nor are an operator's numbers.

Each entry is learnt by letting the call take the general path, and reading off what it recorded.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

from opweave.frontend.core import storage
from opweave.frontend.core.arguments import Function
from opweave.frontend.core.leases import array_of
from opweave.frontend.core.recipes import Immediate, Recipe, learn
from opweave.frontend.core.recorder import MOST_VIEW_STEPS
from opweave.frontend.core.tensor import Alias, Tensor, base_of, is_wrapped, link_of
from opweave.opset.operator import Operator
from opweave.opset.types.dtypes import DType
from opweave.opset.types.tensors import TensorType
from opweave.runtime.cache.bounded import BoundedCache
from opweave.runtime.graph.backlog import user_site
from opweave.runtime.graph.nodes import next_serial
from opweave.runtime.settings import SMALL, active, scoped

_PLAIN = frozenset((int, bool, str, type(None), type(...), DType, TensorType, range))
_INTEGERS = frozenset((int,))
_FLOATS, _NUMBERS = (float,), (int, float)

# A place in the user's code whose sizes have been new this often is taken to keep changing them. Its calls then run
# at once up to so many elements, which take as long as making a plan does, unless they come back soon.
_MISSES_BEFORE_CHANGING, SMALL_WHILE_CHANGING, _SOON = 32, 1 << 19, 256
# In a callee: the error for an index out of range may name the line of an earlier call.
ANY_LINE = object()

entries: BoundedCache[tuple[Any, ...], Any] = BoundedCache(1 << 15)
_misses: BoundedCache[tuple[Any, ...], BoundedCache[int, bool]] = BoundedCache(1 << 10)
_dependents: weakref.WeakValueDictionary[int, BoundedCache[Any, Any]] = weakref.WeakValueDictionary()


def dependent_cache(limit: int) -> BoundedCache[Any, Any]:
    """A cache of captured programs, which `clear` empties too."""
    cache: BoundedCache[Any, Any] = BoundedCache(limit)
    _dependents[id(cache)] = cache
    return cache


def clear() -> None:
    """Call this when an operator gets or loses a kernel."""
    for cache in (entries, *_dependents.values()):
        cache.clear()


def _describe(
    values: Sequence[Any], key: list[Any], tensors: list[Tensor], places: dict[int, int], numbers: Any, small: int
) -> bool:
    """Add the values to `key`, and what the call runs on to `tensors` and `numbers`. False if the dispatcher is needed.

    `numbers` starts with the kinds of number that reach kernels at run time. With `small`, a tensor must be stored
    and smaller than that, and its size is left out. `entry_points` writes all this out for one and two operands.
    """
    for value in values:
        kind = type(value)
        if kind is Tensor:
            node = value._node
            described: Any = places.setdefault(id(node or value), len(tensors))
            if described == len(tensors):
                described = _by_dtype(value, small) if small else node.type if node else _by_type(value)
                if described is None:
                    return False
            key.append(described)
            tensors.append(value)
        elif kind in numbers[0]:
            key.append(kind)
            numbers.append(value)
        elif kind in _PLAIN:
            key += kind, value
        elif kind is float:
            key += kind, value.hex()  # which tells the zeros apart, and finds NaN equal to itself
        elif kind is tuple or kind is list or kind is slice:
            items = (value.start, value.stop, value.step) if kind is slice else value
            key += kind, len(items)
            if _INTEGERS.issuperset(map(type, items)):
                key += items
            elif not _describe(items, key, tensors, places, numbers, small):
                return False
        else:
            return False
    return True


def _by_type(x: Tensor) -> TensorType | None:
    if (link := x._link or link_of(x)) is None:
        return x._type
    is_plain = type(link) is Alias and link.base._link is None and len(link.steps) < MOST_VIEW_STEPS // 2
    return link.type if is_plain else None


def _by_dtype(x: Tensor, small: int) -> tuple[Any, int] | None:
    array = x._array if x._lease.can_read else array_of(x) if x.size < small else None
    return None if array is None or array.size >= small else (array.dtype, array.ndim)


def operator_call(
    op: Operator, callee: tuple[Any, ...], values: Sequence[Any], function: Callable[..., Any], /, *args: Any
) -> Any:
    """`function(*args)`, which calls `op` on `values` in a way that `callee` names."""
    scope = active.get()
    if scope.key is None or op.is_overridden:
        return function(*args)
    lifted = _FLOATS if "pointwise" not in op.tags else () if op.specialize and _is_special(op, values) else _NUMBERS
    first = values[0]._node if values and type(values[0]) is Tensor else None
    if not op.is_view and (first.call is first.type and first.type.size < scope.small if first else scope.small):
        key, numbers = [callee, scope.key, Immediate], [lifted]
        tensors: list[Tensor] = []
        if _describe(values, key, tensors, {}, numbers, scope.small):
            del numbers[0]
            entry = entries.get(known := tuple(key))
            if entry is None and not any(map(storage.has_shared_memory, tensors)):
                result, recipe = _learn(op, tensors, numbers, function, args)
                if recipe is None:
                    return result
                entry = entries.remember(known, Immediate.of(recipe) or False, 1 + len(known) // 64)
            if entry and (result := entry.run(tensors, numbers, scope.small)) is not None:
                return result
    return _recorded(op, callee, values, lifted, function, args)


def _is_special(op: Operator, values: Sequence[Any]) -> bool:
    """Whether one of the numbers may get code of its own."""
    numbers = [it for it in values if type(it) in _NUMBERS]
    return any(it in special for special in op.specialize.values() for it in numbers)


def function_call(callee: tuple[Any, ...], values: Sequence[Any], function: Callable[..., Any], /, *args: Any) -> Any:
    """`function(*args)`, whose calls must follow from `callee` and `values` alone.

    It must neither read a value nor write to an argument.
    """
    return _recorded(None, callee, values, (), function, args)


def _recorded(op: Any, callee: Any, values: Sequence[Any], lifted: Any, function: Callable[..., Any], args: Any) -> Any:
    scope = active.get()
    key, numbers = [callee, scope.key], [lifted]
    tensors: list[Tensor] = []
    is_cached = scope.key and scope.small <= SMALL and (op or not scope.shows_composites)
    if not (is_cached and _describe(values, key, tensors, {}, numbers, 0)):
        return function(*args)
    del numbers[0]
    recipe: Recipe | None = entries.get(known := tuple(key))
    if recipe is None:
        if scope.small and _keeps_changing(callee[0], known) and store(tensors):
            return unplanned(operator_call, op, callee, values, function, *args) if op else unplanned(function, *args)
        result, recipe = _learn(op, tensors, numbers, function, args)
        if recipe and (ANY_LINE in callee or not any(step.call.op.fault for step in recipe.steps)):
            entries.remember(known, recipe, 1 + len(known) // 64)
        return result
    is_small = recipe.is_small and not op and scope.small and all([array_of(x) is not None for x in tensors])
    return function(*args) if is_small or (numbers and not recipe.takes(numbers)) else recipe.repeat(tensors, numbers)


def _keeps_changing(callee: Any, key: Any, misses: int = _MISSES_BEFORE_CHANGING) -> bool:
    """Note a miss. Says whether the user's line has had too many, and this key is not among the latest."""
    latest = _misses.get(place := (user_site(), callee))
    if latest is None:
        latest = _misses.remember(place, BoundedCache(_SOON))
    if (digest := hash(key)) in latest:
        return False
    latest.remember(digest, True)
    return len(latest) > misses


def is_passing_size(size: int, misses: int = _MISSES_BEFORE_CHANGING, limit: int = SMALL_WHILE_CHANGING) -> bool:
    """Whether work of this size, which is not small, is better done `unplanned` at this line of the user's."""
    return 0 < active.get().small <= size < limit and _keeps_changing(None, size, misses)


def unplanned(function: Callable[..., Any], /, *args: Any) -> Any:
    """Call it with all work run at the call that is quicker than making a plan."""
    with scoped(small=SMALL_WHILE_CHANGING):
        return function(*args)


def store(tensors: list[Tensor]) -> bool:
    """Evaluate these, unless one is too large to run at the call, on a device, or wrapped."""
    if any([x.size >= SMALL_WHILE_CHANGING or x.device != "cpu" or is_wrapped(x) for x in tensors]):
        return False
    return storage.try_to_store(map(base_of, tensors))


def _learn(op: Any, tensors: list[Tensor], numbers: Any, function: Callable[..., Any], args: Any) -> tuple[Any, Any]:
    """The result, and its recipe if it can have one."""
    distinct = len({id(x._node or x) for x in tensors})
    versions = [storage.version(base_of(x)) for x in tensors]
    since, nodes = next_serial(), list(map(storage.read, tensors))
    result = recording(function, *args)
    is_aliased = len(set(nodes)) < distinct or any(map(is_wrapped, tensors))
    # Another thread's write to an operand would be taken for a part of the call.
    is_written = versions != [storage.version(base_of(x)) for x in tensors]
    return result, None if is_aliased or is_written else learn(op, tensors, nodes, numbers, result, since)


def recording(function: Callable[..., Any], /, *args: Any) -> Any:
    """Call it with nothing run at the call."""
    if not active.get().small:
        return function(*args)
    with scoped(small=0):
        return function(*args)


def memoised(function: Function) -> Function:
    """For a function of tensors and plain values that gives new tensors or views, as `function_call` needs."""

    @wraps(function)
    def cached(*args: Any, **kwargs: Any) -> Any:
        if not kwargs:
            return _recorded(None, (function,), args, (), function, args)
        if "out" in kwargs:
            return function(*args, **kwargs)
        return function_call((function, *kwargs), (*args, *kwargs.values()), lambda: function(*args, **kwargs))

    return cached  # type: ignore[return-value]

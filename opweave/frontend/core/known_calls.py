"""Repeats a plain call of any recorded operator without binding or checking it, once the recorder has seen its like."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from opweave.frontend.core import recorder, storage
from opweave.frontend.core.memos import new_memo
from opweave.frontend.core.tensor import Alias, Tensor, ViewStep, alias_of
from opweave.opset.operator import Operator
from opweave.opset.types.dtypes import DType
from opweave.runtime.cache.bounded import BoundedCache
from opweave.runtime.graph.nodes import Call, pending

_PLAIN = frozenset((int, bool, str, type(None), DType, range))
_INTEGERS = frozenset((int,))


class Known(NamedTuple):
    call: Call
    numbers: tuple[Any, ...] | None  # None if they are the call's floats
    offset: int

    def repeat(self, tensors: list[Tensor], floats: list[float]) -> Tensor:
        call, numbers, offset = self
        if numbers is None:
            numbers = tuple(floats)
        if call.op.is_view:
            return recorder.view(alias_of(tensors[0]), ViewStep(call, numbers), offset)
        node = pending(call, tuple([x._node or storage.read(x) for x in tensors]), numbers)
        if call.type.is_contiguous:
            result = Tensor()
            result._node = node
        else:
            result = recorder.view_of_row_major(node)
        recorder.report(node)
        return result


known: BoundedCache[tuple[Any, ...], Known] = new_memo(1 << 14)


def described(values: Iterable[Any], key: list[Any], tensors: list[Tensor], floats: list[float]) -> bool:
    """Sort the values into what decides the call and what it runs on. False if one needs the dispatcher."""
    for value in values:
        kind = type(value)
        if kind is Tensor:
            if node := value._node:
                key.append(node.type)
            elif type(link := value._link) is Alias and link.base._node:
                key.append(link.type)
            else:
                return False
            tensors.append(value)
        elif kind is float:
            key.append(kind)
            floats.append(value)
        elif kind in _PLAIN:
            key += kind, value
        elif (kind is tuple or kind is list) and _INTEGERS.issuperset(map(type, value)):
            key.append(tuple(value))
        else:
            return False
    return True


def remember(
    key: tuple[Any, ...], op: Operator, args: Sequence[Any], kwargs: Mapping[str, Any], arguments: list[Any]
) -> None:
    """Note a call that has just been recorded, if it took its tensors and floats in order and just as they came."""
    given = [*args, *kwargs.values()]
    tensors, numbers, call, offset = recorder.check(op, arguments)
    floats = [value for value in given if type(value) is float]
    # Arguments by name may come in any order, and one object given twice would hide that.
    in_order = sorted(kwargs, key=op.argument_names.index) == list(kwargs) or len(tensors) + len(floats) < 2
    if not in_order or list(map(id, tensors)) != [id(value) for value in given if type(value) is Tensor]:
        return
    if not floats:
        known.remember(key, Known(call, numbers, offset))
    # The value of a float matters where it may get code of its own, or must fit an integer.
    elif list(map(id, numbers)) == list(map(id, floats)) and not (op.specialize or call.type.dtype.is_integer):
        known.remember(key, Known(call, None, offset))

"""The imaginary part of a conjugate view: a real view whose memory holds its values with the other sign."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from opweave.frontend.core import conversion, trees
from opweave.frontend.core.dispatcher import decompose, redispatch
from opweave.frontend.core.keys import COMPLEX, Key
from opweave.frontend.core.tensor import Tensor, is_wrapped
from opweave.frontend.core.wrappers import inner, key_of, wrap
from opweave.opset.operator import Operator

# For each operator that writes, the position of its new values.
_WRITTEN_VALUES = {"aten.copy_": 1, "aten.index_put_": 2}


def negated(x: Tensor) -> Tensor:
    return wrap(NEGATED, x._type, (x,))


def is_negated(x: Any) -> bool:
    return is_wrapped(x) and key_of(x) is NEGATED


def _stored(x: Any) -> Tensor | None:
    return inner(x) if is_negated(x) else None


def _resolved(x: Any) -> Any:
    return x if (stored := _stored(x)) is None else -stored


def _fallback(op: Operator, arguments: Sequence[Any]) -> Any:
    if op.composite:
        return decompose(op, arguments)
    first = _stored(arguments[0])
    if first is None or not op.schema.arguments[0].type.alias:
        return redispatch(NEGATED, op, trees.map_leaves(_resolved, arguments))
    on_storage = [first, *trees.map_leaves(_resolved, arguments[1:])]
    if op.is_view:
        return negated(redispatch(NEGATED, op, on_storage))
    if (place := _WRITTEN_VALUES.get(op.name)) is None:
        raise TypeError(f"{op}: not defined for the imaginary part of a conjugate view; copy it first")
    on_storage[place] = -on_storage[place].astype(first.dtype, copy=False)
    redispatch(NEGATED, op, on_storage)
    return arguments[0]


class _NegatedKey(Key):
    def snapshot(self, tensor: Tensor) -> np.ndarray:
        array = np.asarray(-conversion.snapshot(inner(tensor)))
        array.flags.writeable = False
        return array


NEGATED = _NegatedKey("negated", COMPLEX.priority + 1, _fallback)

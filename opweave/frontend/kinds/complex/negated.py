"""The imaginary part of a conjugate view: a real view whose memory holds its values with the other sign."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from opweave.frontend.core import conversion, trees
from opweave.frontend.core.dispatcher import decompose, redispatch
from opweave.frontend.core.keys import COMPLEX, Key, Kind
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.core.wrappers import inner, wrap
from opweave.opset.operator import Operator


def negated(x: Tensor) -> Tensor:
    return wrap(NEGATED, x._type, (x,))


def _resolved(arguments: Sequence[Any]) -> list[Any]:
    return list(trees.map_leaves(lambda x: -inner(x) if NEGATED.owns(x) else x, arguments))


def write(op: Operator, target: Tensor, *rest: Any) -> Tensor:
    """An operator that writes its last argument but one into its first."""
    if not NEGATED.owns(target):
        return _fallback(op, (target, *rest))
    *places, values, option = _resolved(rest)
    redispatch(NEGATED, op, [inner(target), *places, -values.astype(target.dtype, copy=False), option])
    return target


def _fallback(op: Operator, arguments: Sequence[Any]) -> Any:
    if op.composite:
        return decompose(op, arguments)
    if not (NEGATED.owns(arguments[0]) and op.schema.arguments[0].type.alias):
        return redispatch(NEGATED, op, _resolved(arguments))
    if not op.is_view:
        raise TypeError(f"{op}: not defined for the imaginary part of a conjugate view; copy it first")
    return negated(redispatch(NEGATED, op, [inner(arguments[0]), *_resolved(arguments[1:])]))


class _NegatedKey(Kind):
    moved = Key.moved

    def flips_signs(self, tensor: Tensor) -> bool:
        return True

    def snapshot(self, tensor: Tensor) -> np.ndarray:
        array = np.asarray(-conversion.snapshot(inner(tensor)))
        array.flags.writeable = False
        return array


NEGATED = _NegatedKey("negated", COMPLEX.priority + 1, _fallback)

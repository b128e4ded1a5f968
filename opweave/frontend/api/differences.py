"""Differences between neighbours."""

from __future__ import annotations

from typing import Any

from opweave.frontend.api.creation import full
from opweave.frontend.api.data_types import result_type
from opweave.frontend.api.manipulation import broadcast_to
from opweave.frontend.core.arguments import as_integer, public
from opweave.frontend.core.call_cache import memoised
from opweave.frontend.core.dispatcher import as_operand, as_tensor, call
from opweave.frontend.core.tensor import Tensor
from opweave.opset.rules.shape_rules import normal_axis


def _as_end(value: Any, x: Tensor, axis: int) -> Tensor:
    """A tensor to join to `x`. A single number fills one slice."""
    value, shape = as_operand(value), (*x.shape[:axis], 1, *x.shape[axis + 1 :])
    if isinstance(value, Tensor):
        return value if value.ndim else broadcast_to(value, shape)
    return full(shape, value, dtype=result_type(x, value), device=x.device)


@memoised
@public
def diff(x: Tensor, /, n: int = 1, *, axis: int = -1, prepend: Any = None, append: Any = None) -> Tensor:
    """Each element less the one before it along an axis, `n` times over. For bools, whether the two differ."""
    x, n = as_tensor(x), as_integer(n)
    axis = normal_axis(as_integer(axis), x.ndim)
    if n < 0:
        raise ValueError(f"n cannot be negative, and is {n}")
    if prepend is not None or append is not None:
        x = call("aten.cat", [_as_end(piece, x, axis) for piece in (prepend, x, append) if piece is not None], axis)
    for _ in range(min(n, x.shape[axis])):
        later, earlier = (call("aten.slice.Tensor", x, axis, *bounds) for bounds in ((1, None), (None, -1)))
        x = call("aten.ne.Tensor" if x.dtype.is_bool else "aten.sub.Tensor", later, earlier)
    return x

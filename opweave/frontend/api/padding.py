"""NumPy's `pad`. It joins slices of the tensor, so a padding fuses with its users as any concatenation does."""

from __future__ import annotations

from typing import Any

from opweave.frontend.api.creation import full
from opweave.frontend.api.manipulation import broadcast_to, concat, flip
from opweave.frontend.core.arguments import as_integer, public
from opweave.frontend.core.call_cache import memoised
from opweave.frontend.core.dispatcher import as_tensor, call
from opweave.frontend.core.tensor import Tensor
from opweave.opset.rules.shape_rules import check_choice, normal_axis


def _spread(value: Any, count: int, name: str) -> list[Any]:
    """`count` entries, from that many or from one."""
    entries = list(value) if _is_sequence(value) else [value]
    if len(entries) not in (1, count):
        raise ValueError(f"{name} has {len(entries)} entries where 1 or {count} are needed")
    return entries * count if len(entries) == 1 else entries


def _is_sequence(value: Any) -> bool:
    return isinstance(value, tuple | list) or getattr(value, "ndim", 0) > 0


def _pair_per_axis(value: Any, rank: int, name: str) -> list[list[Any]]:
    is_nested = _is_sequence(value) and any(map(_is_sequence, value))
    return [_spread(pair, 2, name) for pair in _spread(value if is_nested else [value], rank, name)]


def _cut(x: Tensor, axis: int, start: int, width: int) -> Tensor:
    return call("aten.slice.Tensor", x, axis, start, start + width)


def _continued(x: Tensor, axis: int, before: int, after: int, mode: str) -> Tensor:
    """`x` wrapped or reflected. A border wider than `x` takes several rounds, each of whole periods but the last."""
    # A reflection does not repeat the element at the edge.
    skipped = int(mode == "reflect")
    period = x.shape[axis] - skipped
    while before or after:
        extent = x.shape[axis]
        reach = (extent - skipped) // period * period
        left, right = min(before, reach), min(after, reach)
        if mode == "reflect":
            head, tail = flip(_cut(x, axis, 1, left), axis), flip(_cut(x, axis, extent - 1 - right, right), axis)
        else:
            head, tail = _cut(x, axis, reach - left, left), _cut(x, axis, extent - reach, right)
        x, before, after = concat([head, x, tail], axis), before - left, after - right
    return x


def _padded(x: Tensor, axis: int, widths: list[int], mode: str, values: list[Any]) -> Tensor:
    extent = x.shape[axis]
    shapes = [(*x.shape[:axis], width, *x.shape[axis + 1 :]) for width in widths]
    if mode == "constant":
        head, tail = (full(shape, value, dtype=x.dtype, device=x.device) for shape, value in zip(shapes, values))
    elif not extent:
        raise ValueError(f"axis {axis} is empty, so only a constant can pad it")
    elif mode == "edge" or extent == 1:
        head, tail = (broadcast_to(_cut(x, axis, at, 1), shape) for shape, at in zip(shapes, (0, extent - 1)))
    else:
        return _continued(x, axis, widths[0], widths[1], mode)
    return concat([head, x, tail], axis)


@memoised
@public
def pad(array: Tensor, pad_width: Any, mode: str = "constant", *, constant_values: Any = None) -> Tensor:
    """A copy with a border. The widths and the values are one number, a (before, after) pair, or a pair per axis."""
    x = original = as_tensor(array)
    check_choice("mode", mode, ("constant", "edge", "reflect", "wrap"))
    if constant_values is not None and mode != "constant":
        raise ValueError(f"constant_values does not apply to the mode {mode!r}")
    if isinstance(pad_width, dict):
        by_axis = {normal_axis(as_integer(axis), x.ndim): width for axis, width in pad_width.items()}
        pad_width = [_spread(by_axis.get(axis, 0), 2, "pad_width") for axis in range(x.ndim)] or 0
    values = _pair_per_axis(0 if constant_values is None else constant_values, x.ndim, "constant_values")
    for axis, pair in enumerate(_pair_per_axis(pad_width, x.ndim, "pad_width")):
        widths = list(map(as_integer, pair))
        if min(widths) < 0:
            raise ValueError(f"a width cannot be negative, and is {min(widths)}")
        if any(widths):
            x = _padded(x, axis, widths, mode, values[axis])
    return call("aten.clone", x) if x is original else x

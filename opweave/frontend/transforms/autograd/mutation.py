"""Writes. The value is written as always, and the history becomes that of a copy with the new elements put in."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from opweave.frontend.core.dispatcher import call, redispatch
from opweave.frontend.core.keys import Step
from opweave.frontend.core.tensor import Tensor, alias_of, is_wrapped
from opweave.frontend.core.wrappers import inner, innermost, key_of, wrap_in_place
from opweave.frontend.transforms.autograd.formulas import places
from opweave.frontend.transforms.autograd.rules import OperatorRule, Source
from opweave.frontend.transforms.autograd.variables import (
    Variable,
    is_tracked,
    layers,
    tracked,
    variable_of,
)

if TYPE_CHECKING:
    from opweave.frontend.transforms.autograd.level import Level

# For a view: its source, with the viewed elements replaced. Others are scattered to, position by position.
_REPLACED: dict[str, Callable[..., Tensor]] = {
    "aten.slice.Tensor": partial(call, "aten.slice_scatter"),
    "aten.select.int": partial(call, "aten.select_scatter"),
    "aten.as_strided": places.with_strided_replaced,
    "aten.alias": lambda source, part: part,
    "aten.conj": lambda source, part: part.conj(),
    "aten.real": lambda z, part: call("aten.complex", part, z.imag) if z.dtype.is_complex else part,
    "aten.imag": lambda z, part: call("aten.complex", z.real, part),
    "aten.view_as_real": lambda z, part: call("aten.complex", part[..., 0], part[..., 1]),
    "aten.view_as_complex": lambda pairs, part: call("aten.stack", [part.real, part.imag], -1),
}


def write(
    level: Level, rule: OperatorRule, target: Tensor, values: list[Any], sources: list[Source], is_on: bool
) -> Any:
    op = rule.op
    if op.name == "aten.resize_" and is_tracked(target, level):
        raise RuntimeError(f"{op}: a tensor that is tracked for gradients cannot be resized")
    if not (sources and target.dtype.is_inexact):
        redispatch(level, op, values)
        return target
    make_trackable(level, target)
    values[0], variable = inner(target), variable_of(target)
    root = target if variable.root is None else variable.root
    level.check_writable(root)
    level.announce(root, is_changed=True)
    if op.name == "aten.copy_":
        # What is overwritten must not keep its past alive.
        sources = sources[-1:]
    [history] = level.derive(rule, values, values[0], sources)
    redispatch(level, op, values)
    if root is not target:
        # Only the history of this is kept, so its values are never computed.
        history = variable_of(_replaced(level, root, variable.steps, tracked(level, values[0], history))).history
    variable_of(root).history = history
    if history is not None and (keeper := variable_of(root).keeper):
        keeper.follow(history)
    return target


def make_trackable(level: Level, target: Tensor) -> None:
    """Wrap the target of a write in place. For a view that is done to its base, so that other views see it."""
    if is_tracked(target, level):
        return
    if is_wrapped(target) and (family := key_of(target).family(target)):
        _make_family_trackable(level, *family)
        if is_tracked(target, level):
            return
    if is_wrapped(target) and _is_a_part(target):
        raise RuntimeError(
            f"cannot track a write through a view of an untracked {key_of(target).name} tensor; "
            "assign with `whole[index] = value`"
        )
    whole = target if is_wrapped(target) else alias_of(target).base
    level.announce(whole, is_changed=True)
    wrap_in_place(level, whole, Variable(None))
    if whole is not target:
        level.adopt(target)


def _make_family_trackable(level: Level, base: Tensor, views: Sequence[tuple[Tensor, Sequence[Step]]]) -> None:
    for x, steps in [(base, ()), *views]:
        if not is_tracked(x, level) and all(op.name != "aten.detach" for op, _ in steps):
            level.announce(x, is_changed=True)
            wrap_in_place(level, x, Variable(None))
            if steps:
                variable = variable_of(x)
                variable.root, variable.steps, variable.basis = base, tuple(steps), None


def _is_a_part(x: Tensor) -> bool:
    if any(variable_of(layer).root is not None for layer in layers(x)):
        return True
    x = innermost(x)
    return x.size < alias_of(x).base.size


def _replaced(level: Level, source: Tensor, steps: Sequence[Step], part: Tensor) -> Tensor:
    if not steps:
        return part
    count = next((at for at, (op, _) in enumerate(steps) if op.name in _REPLACED), len(steps))
    if count and any(op.name in ("aten.expand", "opweave.windows", "opweave.strided") for op, _ in steps[:count]):
        # These may repeat elements, which later steps take out again.
        count = len(steps)
    part = _replaced(level, level.viewed(source, steps[: count or 1]), steps[count or 1 :], part)
    if not count:
        op, rest = steps[0]
        return _REPLACED[op.name](source, part, *rest)
    return places.scattered(source, places.through(source, steps[:count]), part)

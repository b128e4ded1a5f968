"""The dispatch key that tracks tensors. `requires_grad` is one such level, and each `grad` or `jvp` makes another."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opweave.frontend.core import conversion
from opweave.frontend.core.call_cache import function_call, operator_call
from opweave.frontend.core.dispatcher import decompose, redispatch
from opweave.frontend.core.keys import Key, Step
from opweave.frontend.core.tensor import Tensor, is_wrapped
from opweave.frontend.core.wrappers import inner, key_of, parts_of, wrap_view_in_place
from opweave.frontend.transforms.autograd import mutation
from opweave.frontend.transforms.autograd.rules import Rule, Source, rule_of
from opweave.frontend.transforms.autograd.variables import Variable, history_of, is_tracked, tracked, variable_of
from opweave.opset.operator import Operator
from opweave.runtime.settings import active


class Level(Key):
    tracks_gradients = True

    def __init__(self, priority: int) -> None:
        super().__init__("autograd", priority, self.track)
        self.tracer = active.get().tracer
        # A tensor that outlives its transform is from then on just its value.
        self.is_open = True

    def is_on(self) -> bool:
        return self.is_open

    def derive(self, rule: Rule, values: Sequence[Any], result: Any, sources: list[Source]) -> Sequence[Any]:
        """The history of each result of a call."""
        raise NotImplementedError

    def check_writable(self, root: Tensor) -> None:
        """Raise if a tracked write must not reach this tensor."""

    def track(self, op: Operator, arguments: Sequence[Any], always: bool = False) -> Any:
        rule, is_on = rule_of(op), always or self.is_on()
        if rule and rule.unless and rule.unless(*arguments):
            rule = None
        if rule is None and (is_on or not op.is_shown):
            return decompose(op, arguments)
        if op.name == "aten.as_strided" and is_on:
            arguments = _from_the_root(*arguments)
        values, sources = self.unwrapped(arguments, is_on)
        if rule is None:
            return redispatch(self, op, values)
        if rule.writes:
            return mutation.write(self, rule, arguments[0], values, sources, is_on)
        if op.is_recorded and not (op.offsets or op.fault):
            result = operator_call(op, (op, Level), values, redispatch, self, op, values)
        elif rule.is_repeatable and not op.kernels:
            result = function_call((op, Level), values, redispatch, self, op, values)
        else:
            result = redispatch(self, op, values)
        if not rule.gives_view:
            return self.attached(rule, values, result, sources) if sources else result
        # Even a constant view is wrapped, or a tracked write to it would wrap this level's value a second time.
        if not is_on or op.name == "aten.detach":
            return tracked(self, result, None)
        view = tracked(self, result, self.derive(rule, values, result, sources)[0] if sources else None)
        _hang(view, arguments[0], ((op, values[1:]),))
        return view

    def shortcut(self, op: Operator, function: Callable[..., Tensor], operands: Sequence[Any], swap: bool) -> Any:
        rule = rule_of(op)
        if rule is None or active.get().key is None:
            return None
        values, sources = self.unwrapped(operands[::-1] if swap else operands, self.is_on())
        for x in values:
            if is_wrapped(x) if type(x) is Tensor else type(x) is not float and type(x) is not int:
                return None
        result = function(*values[::-1]) if swap else function(*values)
        return self.attached(rule, [*values, *rule.defaults[len(values) :]], result, sources) if sources else result

    def unwrapped(self, arguments: Sequence[Any], is_on: bool) -> tuple[list[Any], list[Source]]:
        values, sources = list(arguments), list[Source]()
        tracer = active.get().tracer

        def value(x: Any, position: int, item: int | None) -> Any:
            if tracer:
                self.announce(x)
            if is_on and (history := history_of(x)) is not None:
                sources.append(Source(position, item, history, x._type))
            return parts_of(x)[0]

        for position, x in enumerate(arguments):
            kind = type(x)
            if kind is Tensor:
                if is_wrapped(x) and key_of(x) is self:
                    values[position] = value(x, position, None)
            elif kind is tuple and x and type(x[0]) is not int:
                values[position] = tuple(
                    value(it, position, item) if is_tracked(it, self) else it for item, it in enumerate(x)
                )
        return values, sources

    def announce(self, x: Tensor, is_changed: bool = False) -> None:
        """Tell a `jit` that began inside this level that it uses `x`, or changes how `x` is tracked."""
        if (tracer := active.get().tracer) and tracer is not self.tracer and self.is_open:
            tracer.meet(x, is_changed)

    def attached(self, rule: Rule, values: Sequence[Any], result: Any, sources: list[Source]) -> Any:
        """The result of a call on `values`, tracked where it is a float or complex."""
        if type(result) is Tensor:
            if not result.dtype.is_inexact:
                return result
            return tracked(self, result, self.derive(rule, values, result, sources)[0])
        if not isinstance(result, tuple | list):
            return result
        count = len(result) if rule.differentiates_all_results else 1
        histories = self.derive(rule, values, tuple(result), sources)
        return type(result)(
            tracked(self, x, histories[at]) if at < count and type(x) is Tensor and x.dtype.is_inexact else x
            for at, x in enumerate(result)
        )

    def viewed(self, x: Tensor, steps: Sequence[Step]) -> Tensor:
        for op, rest in steps:
            x = self.track(op, [x, *rest], always=True)
        return x

    def adopt(self, view: Tensor) -> None:
        base, steps = wrap_view_in_place(self, view, Variable(None))
        _hang(view, base, tuple(steps))
        variable_of(view).basis = None

    def frozen_details(self, tensor: Tensor) -> Variable:
        return Variable(history_of(tensor))

    def before_write(self, target: Tensor, value: Tensor) -> None:
        while is_wrapped(target) and key_of(target).priority > self.priority:
            target = inner(target)
        if self.is_on() and history_of(value) is not None and target.dtype.is_inexact:
            mutation.make_trackable(self, target)

    def summary(self, tensor: Tensor) -> str | None:
        value = inner(tensor)
        return key_of(value).summary(value) if is_wrapped(value) else None

    def snapshot(self, tensor: Tensor) -> np.ndarray:
        return conversion.snapshot(inner(tensor))


def _hang(view: Tensor, parent: Tensor, steps: tuple[Step, ...]) -> None:
    variable, above = variable_of(view), variable_of(parent)
    variable.root, variable.steps = (parent, steps) if above.root is None else (above.root, above.steps + steps)
    variable.basis = variable_of(variable.root).history


def _from_the_root(x: Tensor, size: Any, stride: Any, offset: int | None) -> list[Any]:
    """`as_strided` of a view can reach all that the view was taken from."""
    root = variable_of(x).root
    return [x if root is None else root, size, stride, x.storage_offset() if offset is None else offset]

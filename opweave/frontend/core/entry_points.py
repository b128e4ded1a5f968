"""The functions and Python operators of one and two operands, which are most of all calls.

They are `call_cache.operator_call` written out for its two usual outcomes, since each further Python call would add a
tenth to the cost: NumPy's own loop on small stored operands of one dtype, and one node on anything else.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from opweave.frontend.core import call_cache
from opweave.frontend.core.arguments import is_operand
from opweave.frontend.core.dispatcher import as_tensor, call, route
from opweave.frontend.core.recipes import Immediate, laid_out_like
from opweave.frontend.core.storage import read
from opweave.frontend.core.tensor import NO_LEASE, UNSHARED, Alias, Tensor, is_wrapped, link_of, owning
from opweave.frontend.core.traced_number import TracedNumber
from opweave.frontend.core.writes import in_place, into
from opweave.opset.operator import Operator
from opweave.opset.types import dtypes
from opweave.opset.types.promotion import ACCEPTED_KINDS
from opweave.runtime.graph.backlog import report
from opweave.runtime.graph.calls import broadcast_size
from opweave.runtime.graph.evaluation import lock
from opweave.runtime.graph.nodes import Call, Node, next_serial
from opweave.runtime.plan.immediate import quietly
from opweave.runtime.settings import active

_scope, _entry = active.get, call_cache.entries.get
_REFUSALS = (ValueError, TypeError, OverflowError)
_REALS: Any = (int, float, np.integer, np.floating)


def call_as_standard(op: Operator, *operands: Any) -> Tensor:
    """Dispatch with the Array API's promotion, where a rank-0 tensor counts like any other. In ATen it yields."""
    return call_cache.operator_call(op, (op, call_as_standard), operands, _route_as_standard, op, operands)


def _route_as_standard(op: Operator, operands: Any) -> Tensor:
    promoted = [at for at in op.promoted_arguments if at < len(operands) and type(operands[at]) is Tensor]
    tensors = [operands[at] for at in promoted]
    if op.promotion != "logical" and len({x.ndim > 0 for x in tensors}) > 1 and len({x.dtype for x in tensors}) > 1:
        dtype = dtypes.result_of(x.dtype for x in tensors)
        operands = tuple(
            call("aten._to_copy", x, dtype=dtype) if at in promoted and x.dtype is not dtype else x
            for at, x in enumerate(operands)
        )
    return route(op, operands, {})


def _numpys_loop(op: Operator) -> tuple[Any, dict[Any, tuple[type, ...]]]:
    """NumPy's ufunc, and the dtypes that it promotes as we do, each with the numbers that yield to it."""
    kinds = set(ACCEPTED_KINDS[op.accepts]) - {dtypes.Kind.BOOL, dtypes.Kind.COMPLEX}
    kinds -= {dtypes.Kind.INTEGER} if op.promotion == "float" else set()
    taken = [it for it in dtypes.ALL if op.numpy and it.category in kinds and not it.is_half]
    return getattr(np, str(op.numpy), None), {it.numpy: (int, float) if it.is_float else (int,) for it in taken}


def _plain_node(x: Tensor) -> Node | None:
    """For a tensor without a node of its own. None unless the call cache may serve it."""
    link = x._link or link_of(x)
    return read(x) if (link is None or (type(link) is Alias and link.base._link is None)) and _scope().key else None


def _with_out(op: Operator, result: Tensor, surplus: Any, out: Any) -> Tensor:
    """A keyword-only `out` would slow every call by a tenth, so a spare parameter catches what is given by position."""
    if surplus is not None:
        raise TypeError(f"{op}: too many positional arguments; give out by name")
    return into(out, result, op.name)


def unary(op: Operator) -> Callable[..., Tensor]:
    callee = (op,)

    def general(x: Any) -> Tensor:
        if is_wrapped(x) and (result := x._link.key.shortcut(op, apply, (x,), False)) is not None:
            return result
        return call_cache.operator_call(op, callee, (x,), route, op, (x,), {})

    def apply(x: Any, _: Any = None, /, out: Any = None) -> Tensor:
        if out is not None or _ is not None:
            return _with_out(op, apply(x), _, out)
        if type(x) is not Tensor:
            return general(x)
        scope = _scope()
        if x._lease.can_read and (array := x._array).size < scope.small:
            entry = _entry((callee, scope.key, Immediate, (array.dtype, array.ndim)))
            if not (entry and entry.is_elementwise):
                return general(x)
            values = np.asarray(quietly().run(entry.form, array))
            return owning(values) if x._base is None else laid_out_like(values, (array,))
        if (a := x._node or _plain_node(x)) is None:
            return general(x)
        recipe = _entry((callee, scope.key, a.type))
        if not recipe or (known := recipe.call) is None or (known.is_small and scope.small and not _waits((a,))):
            return general(x)
        result = Tensor()
        result._link = None
        result._lease = NO_LEASE
        result._node = node = Node()
        node.call = known
        node.type = known.type
        node.args = (a,)
        node.numbers = ()
        node.depth = a.depth + 1
        node.generation = 0
        node.serial = next_serial()
        report(node)
        return result

    return apply


def binary(op: Operator, reflected: bool = False, declines: bool = False, as_standard: bool = True) -> Any:
    """`reflected` swaps the operands. With `declines`, a foreign operand gives NotImplemented, as operators must."""
    callee, (ufunc, loops) = (op, call_as_standard) if as_standard else (op,), _numpys_loop(op)
    special = {it for numbers in op.specialize.values() for it in numbers}
    rounds_first = as_standard and not reflected and "other" in op.unrounded

    def general(x: Any, y: Any) -> Any:
        # NumPy rounds a number to the half beside it, and ATen's products and quotients do not.
        x = as_tensor(x) if rounds_first and type(x) is np.ndarray else x
        if is_rounded := rounds_first and type(x) is Tensor and x.dtype.is_half and isinstance(y, _REALS):
            y = call("aten.full", (), y, dtype=x.dtype, device=x.device) if type(y) is TracedNumber else x.dtype.cast(y)
        wrapped = x if is_wrapped(x) else y if is_wrapped(y) else None
        if wrapped is not None and (result := wrapped._link.key.shortcut(op, apply, (x, y), reflected)) is not None:
            return result
        if declines and not is_operand(y):
            return NotImplemented
        operands = (y, x) if reflected else (x, y)
        if as_standard and not is_rounded:
            return call_as_standard(op, *operands)
        # Not under the standard's callee, whose recipes `record` would repeat with numbers as they come.
        return call_cache.operator_call(op, (op,), operands, route, op, operands, {})

    def apply(x: Any, y: Any, _: Any = None, /, out: Any = None) -> Any:
        if out is not None or _ is not None:
            return _with_out(op, apply(x, y), _, out)
        if type(x) is not Tensor:
            return general(x, y)
        scope, kind = _scope(), type(y)
        if x._lease.can_read and (first := x._array).size < scope.small and not op.is_overridden:
            if kind is not Tensor:
                if kind not in loops.get(first.dtype, ()):
                    return general(x, y)
                second = y
            elif y._lease.can_read and (second := y._array).size < scope.small:
                if second.dtype is not first.dtype or first.dtype not in loops:
                    return general(x, y)
                may_grow = first.size * second.size >= scope.small and first.shape != second.shape
                if may_grow and broadcast_size(first.shape, second.shape) >= scope.small:
                    return record(x, y, scope)
            else:
                return record(x, y, scope)
            try:
                array = quietly().run(ufunc, second, first) if reflected else quietly().run(ufunc, first, second)
            except _REFUSALS:
                return general(x, y)
            if type(array) is not np.ndarray:
                array = np.asarray(array)
            elif array.ndim > 1 and not (x._base is None and (kind is not Tensor or y._base is None)):
                return laid_out_like(array, (first,) if kind is not Tensor else (first, second)[:: 1 - 2 * reflected])
            result = Tensor()
            result._node = result._link = result._base = None
            result._array = array
            result._lease = UNSHARED
            return result
        return record(x, y, scope)

    def record(x: Tensor, y: Any, scope: Any) -> Any:
        if (a := x._node or _plain_node(x)) is None:
            return general(x, y)
        kind, depth = type(y), a.depth
        args: tuple[Node, ...] = (a,)
        numbers: tuple[Any, ...] = ()
        if kind is Tensor and not reflected and (b := y._node or _plain_node(y)) is not None:
            recipe = _entry((callee, scope.key, a.type, 0 if a is b else b.type))
            args = (a, b)
            if b.depth > depth:
                depth = b.depth
        elif (kind is float or kind is int) and not (special and y in special):
            recipe = _entry((callee, scope.key, kind, a.type) if reflected else (callee, scope.key, a.type, kind))
            numbers = (y,)
            if kind is int and recipe and not recipe.lowest <= y <= recipe.highest:
                return general(x, y)
        else:
            return general(x, y)
        if recipe is None or (known := recipe.call) is None or (known.is_small and scope.small and not _waits(args)):
            del a, args
            return general(x, y)
        result = Tensor()
        result._link = None
        result._lease = NO_LEASE
        result._node = node = Node()
        node.call = known
        node.type = known.type
        node.args = args
        node.numbers = numbers
        node.depth = depth + 1
        node.generation = 0
        node.serial = next_serial()
        report(node)
        return result

    return apply


def _waits(operands: tuple[Node, ...]) -> bool:
    """Whether one of these is certain to be pending work, and not a view of something stored."""
    for node in operands:
        if type(call := node.call) is Call and not call.op.is_view:
            return True
    return False


def augmented(op: Operator, name: str, function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The in-place form of a pointwise `function`, such as `+=`."""
    general, (ufunc, loops) = in_place(name, function), _numpys_loop(op)
    is_binary = op.schema.positional_count == 2 and op.promotion not in ("compare", "logical")

    def apply(self: Tensor, /, *args: Any, **kwargs: Any) -> Tensor:
        if (
            self._lease.can_write
            and len(args) == 1
            and not kwargs
            and is_binary
            and (target := self._array).size < _scope().small
        ):
            [other] = args
            if type(other) is Tensor and other._lease.can_read and other._array.dtype is target.dtype:
                other = other._array if target.dtype in loops else None
            elif type(other) not in loops.get(target.dtype, ()):
                other = None
            try:
                # NumPy may let other threads run meanwhile, and one of them could show this memory to the graph.
                run = quietly().run
                with lock:
                    if other is not None and self._lease.can_write and self._array is target and not op.is_overridden:
                        run(ufunc, target, other, target)
                        return self
            except _REFUSALS:
                pass
        return general(self, *args, **kwargs)

    return apply

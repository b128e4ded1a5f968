"""The usual calls in a few hundred nanoseconds: a call that the dispatcher has seen on these types is just repeated.

The node is built in line here, since a function call would be a tenth of the whole cost.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from opweave.frontend.core.arguments import is_operand
from opweave.frontend.core.dispatcher import call, dispatch, has_kernel
from opweave.frontend.core.memos import new_memo
from opweave.frontend.core.recorder import integer_range
from opweave.frontend.core.storage import read_plain_view
from opweave.frontend.core.tensor import Tensor, is_wrapped
from opweave.frontend.core.writes import into
from opweave.opset.operator import Operator
from opweave.opset.types import dtypes
from opweave.runtime.cache.bounded import BoundedCache
from opweave.runtime.graph.backlog import report
from opweave.runtime.graph.nodes import Call, Node, next_serial, pending
from opweave.runtime.settings import active

_MOST_REMEMBERED = 4096
_scope = active.get


def call_as_standard(op: Operator, *operands: Any) -> Tensor:
    """Dispatch with the Array API's promotion, where a rank-0 tensor counts like any other. In ATen it yields."""
    for x in operands:
        if type(x) is Tensor and not (x._node or x._link).type.ndim:
            break
    else:
        return dispatch(op, operands, {})
    promoted = [at for at in op.promoted_arguments if at < len(operands) and type(operands[at]) is Tensor]
    tensors = [operands[at] for at in promoted]
    if op.promotion != "logical" and len({x.dtype for x in tensors}) > 1 and len({x.ndim > 0 for x in tensors}) > 1:
        dtype = dtypes.result_of(x.dtype for x in tensors)
        operands = tuple(
            call("aten._to_copy", x, dtype=dtype) if at in promoted and x.dtype is not dtype else x
            for at, x in enumerate(operands)
        )
    return dispatch(op, operands, {})


def _repeatable(op: Operator, result: Any, args: tuple[Node, ...], numbers: tuple[Any, ...]) -> Call | None:
    """The call that made `result`, if it took the operands just as they were."""
    node = result._node if type(result) is Tensor and not has_kernel(op, [result]) else None
    if node is None or _scope().key is None:
        return None
    made = node.call
    same_numbers = list(map(type, node.numbers)) == list(map(type, numbers))
    same_operands = list(map(_identity, node.args)) == list(map(_identity, args))
    return made if same_operands and same_numbers and type(made) is Call and made.op is op else None


def _identity(node: Node) -> list[Any]:
    """Each read of a view makes nodes of its own."""
    steps: list[Any] = []
    while type(node.call) is Call and node.call.op.is_view:
        steps += node.call, node.numbers
        [node] = node.args
    return [*steps, node]


def _is_special(op: Operator, number: float, is_first: bool) -> bool:
    """Whether this operand of a binary operator gets code of its own."""
    return number in op.specialize.get(op.argument_names[not is_first], ())


def _with_out(op: Operator, result: Tensor, surplus: Any, out: Any) -> Tensor:
    """A keyword-only `out` would slow every call by a tenth, so a spare parameter catches what is given by position."""
    if surplus is not None:
        raise TypeError(f"{op}: too many positional arguments; give out by name")
    return into(out, result, op.name)


def unary(op: Operator) -> Callable[..., Tensor]:
    memo: BoundedCache[tuple[Any, ...], Call] = new_memo(_MOST_REMEMBERED)

    def apply(x: Any, _: Any = None, /, out: Any = None) -> Tensor:
        if out is not None or _ is not None:
            return _with_out(op, apply(x), _, out)
        a = x._node or read_plain_view(x) if type(x) is Tensor else None
        if a is None:
            if is_wrapped(x) and (result := x._link.key.shortcut(op, apply, (x,), False)) is not None:
                return result
            return dispatch(op, (x,), {})
        known = memo.get(key := (a.type, _scope().key))
        if known is None:
            result = dispatch(op, (x,), {})
            if made := _repeatable(op, result, (a,), ()):
                memo.remember(key, made)
            return result
        result = Tensor()
        result._node = node = Node()
        node.call = known
        node.type = known.type
        node.args = (a,)
        node.numbers = ()
        node.depth = depth = a.depth + 1
        node.serial = next_serial()
        if depth > known.depth_limit:
            report(node)
        return result

    return apply


def with_options(op: Operator, general: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Repeats `general(x, *options)` where that is one call of `op` on `x`. Equal options must mean the same."""
    memo: BoundedCache[tuple[Any, ...], Call] = new_memo(_MOST_REMEMBERED)

    def apply(x: Tensor, *options: Any) -> Tensor:
        if (a := x._node or read_plain_view(x)) is None:
            return general(x, *options)
        known = memo.get(key := (a.type, options, _scope().key))
        if known is None:
            result = general(x, *options)
            if made := _repeatable(op, result, (a,), ()):
                memo.remember(key, made)
            return result
        result = Tensor()
        result._node = node = pending(known, (a,), ())
        if node.depth > known.depth_limit:
            report(node)
        return result

    return apply


def binary(
    op: Operator, reflected: bool = False, declines: bool = False, as_standard: bool = True
) -> Callable[..., Any]:
    """`reflected` swaps the operands. With `declines`, a foreign operand gives NotImplemented, as operators must."""
    memo: BoundedCache[tuple[Any, ...], Call] = new_memo(_MOST_REMEMBERED)
    ranges: BoundedCache[Call, tuple[int, int]] = BoundedCache(_MOST_REMEMBERED)

    def general(x: Any, y: Any) -> Any:
        wrapped = x if is_wrapped(x) else y if is_wrapped(y) else None
        if wrapped is not None and (result := wrapped._link.key.shortcut(op, apply, (x, y), reflected)) is not None:
            return result
        if declines and not is_operand(y):
            return NotImplemented
        operands = (y, x) if reflected else (x, y)
        return call_as_standard(op, *operands) if as_standard else dispatch(op, operands, {})

    def apply(x: Any, y: Any, _: Any = None, /, out: Any = None) -> Any:
        if out is not None or _ is not None:
            return _with_out(op, apply(x, y), _, out)
        a = x._node or read_plain_view(x) if type(x) is Tensor else None
        if a is None:
            return general(x, y)
        depth = a.depth
        kind = type(y)
        args: tuple[Node, ...]
        numbers: tuple[Any, ...]
        if kind is Tensor and not reflected and (b := y._node or read_plain_view(y)) is not None:
            known = memo.get(key := (a.type, b.type, _scope().key))
            args, numbers = (a, b), ()
            if b.depth > depth:
                depth = b.depth
        elif (kind is float or kind is int) and not (op.specialize and _is_special(op, y, reflected)):
            known = memo.get(key := (a.type, kind, _scope().key))
            args, numbers = (a,), (y,)
            if kind is int and known is not None:
                lowest, highest = ranges.get(known) or ranges.remember(known, integer_range(known))
                if not lowest <= y <= highest:
                    return general(x, y)
        elif kind is float or kind is int:
            known = memo.get(key := (a.type, (kind, y), _scope().key))
            args, numbers = (a,), ()
        else:
            return general(x, y)
        if known is None:
            result = general(x, y)
            if made := _repeatable(op, result, args, numbers):
                memo.remember(key, made)
            return result
        result = Tensor()
        result._node = node = Node()
        node.call = known
        node.type = known.type
        node.args = args
        node.numbers = numbers
        node.depth = depth + 1
        node.serial = next_serial()
        if depth >= known.depth_limit:
            report(node)
        return result

    return apply

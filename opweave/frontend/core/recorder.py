"""Checks a call that is below every dispatch key, and records it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from opweave.frontend.core import storage
from opweave.frontend.core.arguments import ARGUMENT_ERRORS
from opweave.frontend.core.keys import COMPLEX
from opweave.frontend.core.tensor import Alias, Tensor, ViewStep, alias_of, holding, is_wrapped, linked
from opweave.frontend.core.traced_number import TracedNumber
from opweave.opset.graph import Source
from opweave.opset.operator import Operator
from opweave.opset.registry import OPERATORS
from opweave.opset.rules.shape_rules import promotable
from opweave.opset.types import dtypes, strides
from opweave.opset.types.dtypes import DType
from opweave.opset.types.tensors import SCALAR_TYPES, Inferred, TensorType, tensor_type
from opweave.runtime.cache.bounded import BoundedCache
from opweave.runtime.graph import backlog
from opweave.runtime.graph.nodes import OFFSET, Call, Node, is_pending, pending
from opweave.runtime.graph.retention import LARGE_BYTES
from opweave.runtime.settings import Execution, Settings, active

MOST_VIEW_STEPS = 12
MOST_OPERANDS = 1 << 16
_PIECES_PER_GROUP = 64

_calls: BoundedCache[tuple[Any, ...], Call] = BoundedCache(1 << 15)
_inferred: BoundedCache[tuple[Any, ...], tuple[Call, tuple[int, ...], int]] = BoundedCache(1 << 15)
_turned: BoundedCache[tuple[Any, ...], tuple[Call, ViewStep]] = BoundedCache(1 << 12)


def record_call(op: Operator, arguments: list[Any]) -> Tensor:
    try:
        tensors, numbers, recorded, offset = check(op, arguments)
    except ARGUMENT_ERRORS as error:
        raise type(error)(f"{op}: {error}") from None
    if op.is_view:
        return view(alias_of(tensors[0]), ViewStep(recorded, numbers), offset)
    if len(tensors) > backlog.MOST_OPS:
        if _has_small_pieces(recorded, tensors):
            return _joined_in_groups(op, tensors, recorded.arguments[1])
        if len(tensors) > MOST_OPERANDS:
            raise ValueError(f"{op}: one call takes at most {MOST_OPERANDS:,} tensors, not {len(tensors):,}")
    return _holding(pending(recorded, tuple(map(storage.read, tensors)), numbers), tensors)


def _has_small_pieces(recorded: Call, pieces: Sequence[Tensor]) -> bool:
    if recorded.op.name != "aten.cat" or active.get().tracer:
        return False
    layout = recorded.type
    return layout.nbytes < len(pieces) * LARGE_BYTES and all(piece.dtype is layout.dtype for piece in pieces)


def _joined_in_groups(cat: Operator, pieces: list[Tensor], dim: int) -> Tensor:
    """A plan costs time for each piece. Groups that are alike share one, and small pieces are cheap to copy twice."""
    groups = []
    for start in range(0, len(pieces), _PIECES_PER_GROUP):
        groups.append(record_call(cat, [pieces[start : start + _PIECES_PER_GROUP], dim]))
        storage.evaluate(groups[-1])
    return record_call(cat, [groups, dim])


def _holding(node: Node, operands: Sequence[Tensor]) -> Tensor:
    result = storage.new_base(node) if node.type.is_contiguous else view_of_row_major(node)
    if any(map(storage.is_shared, operands)):
        storage.evaluate(result)
    else:
        report(node)
    return result


def record_external(op: Operator, arguments: list[Any]) -> Any:
    """Outside `jit` it runs at once. Nothing could fuse with it, and its errors then come from the call."""
    tensors, positions, described = _described(op, arguments)
    try:
        first, _, _ = _infer(op, tuple(described))
    except ARGUMENT_ERRORS as error:
        raise type(error)(f"{op}: {error}") from None
    if any(call.type.dtype.is_complex for call in (first, *first.others)):
        assert COMPLEX.fallback is not None
        return COMPLEX.fallback(op, arguments)
    operands, numbers = tuple(map(_stored_whole, tensors)), tuple(arguments[position] for position in positions)
    # On their own, so that no input has been overwritten if the kernel raises.
    storage.evaluate(*map(holding, operands))
    results = tuple(storage.new_base(pending(call, operands, numbers)) for call in (first, *first.others))
    if "collective" in op.tags and (tracer := active.get().tracer):
        tracer.keep(storage.real_version(results[0]))
    storage.evaluate(*results)
    return results if first.others else results[0]


def result_types(op: Operator, arguments: Sequence[Any]) -> list[TensorType]:
    """What the shape rule says of a call, which is not recorded."""
    first, _, _ = _infer(op, tuple(_described(op, list(arguments))[2]))
    return [call.type for call in (first, *first.others)]


def _stored_whole(x: Tensor) -> Node:
    """`x` as a node that is no view, so that it has a row-major buffer when the work before it is done."""
    node = storage.read(x)
    if is_pending(node) and node.call.op.is_view:
        return storage.read(record_call(OPERATORS["aten.clone"], [x, "contiguous_format"]))
    return node


def labelled(op: Operator, arguments: list[Any], results: Any) -> Any:
    """The results of a composite, each as a node that names the call and has the value as its last operand."""
    tensors, positions, described = _described(op, arguments)
    operands, numbers = tuple(map(storage.read, tensors)), tuple(arguments[position] for position in positions)
    execution = active.get().settings.execution
    source = _user_line() if execution.observers else None

    def label(number: int, result: Any) -> Any:
        if type(result) is not Tensor or is_wrapped(result):
            return result
        layout = result._type
        if not layout.is_contiguous:
            steps = strides.like_operands(layout.shape, [layout.strides])
            layout = tensor_type(layout.dtype, layout.shape, layout.device, steps)
        call = _interned(op, tuple(described), layout, execution, source, number)
        return _holding(pending(call, (*operands, storage.read(result)), numbers), [*tensors, result])

    return tuple(map(label, range(len(results)), results)) if isinstance(results, tuple) else label(0, results)


def record(name: str, *operands: Node) -> Node:
    """A call on nodes alone."""
    return pending(_infer(OPERATORS[name], tuple(node.type for node in operands))[0], operands, ())


def report(node: Node) -> None:
    if node.depth and node.depth > node.call.depth_limit and not active.get().tracer:
        backlog.report(node)


def _described(op: Operator, arguments: list[Any]) -> tuple[list[Tensor], list[int], list[Any]]:
    """The call's tensors, the positions of its run-time numbers, and its arguments with types in place of both."""
    tensors: list[Tensor] = []
    positions = []
    described = list(arguments)
    for position, (declared, value) in enumerate(zip(op.schema.arguments, arguments)):
        if type(value) is Tensor:
            tensors.append(value)
            described[position] = value._type
        elif value is None or not declared.type.is_operand:
            continue
        elif declared.type.is_list:
            tensors += [tensor for tensor in value if tensor is not None]
            described[position] = tuple(None if tensor is None else tensor._type for tensor in value)
        elif not (declared.default_text and value is declared.default):
            constant = next((it for it in op.specialize.get(declared.name, ()) if value == it), None)
            kind = float if type(value) is TracedNumber else type(value)
            described[position] = SCALAR_TYPES[kind] if constant is None else kind(constant)
            positions += [position] * (constant is None)
    return tensors, positions, described


def check(op: Operator, arguments: list[Any]) -> tuple[list[Tensor], tuple[Any, ...], Call, int]:
    """The call's tensors, its run-time numbers, what it shares with calls like it, and for a view its offset."""
    tensors, positions, described = _described(op, arguments)
    recorded, offsets, offset = _infer(op, tuple(described))
    numbers = [arguments[position] for position in positions]
    for place, (position, value) in enumerate(zip(positions, numbers)):
        if type(value) is not int:
            _check_fits(value, recorded)
            continue
        dtype = _number_dtype(recorded)
        if dtype.is_integer and dtype.lowest <= value <= dtype.highest:
            numbers[place] = dtypes.int64.cast(value)
        elif dtype.is_integer or not dtypes.int64.lowest <= value <= dtypes.int64.highest:
            arguments[position] = _float_for(op, value, dtype)
            return check(op, arguments)
    return tensors, (*numbers, *offsets), recorded, offset


def _check_fits(value: Any, recorded: Call) -> None:
    """A float that fills an integer tensor is truncated, and must then be in range."""
    dtype = recorded.type.dtype
    if dtype.is_integer and not dtype.lowest - 1 < value < dtype.highest + 1:
        raise OverflowError(f"{value} is out of range for {dtype}")


def _float_for(op: Operator, value: int, dtype: DType) -> float:
    """What stands in for an integer that is out of range."""
    if not dtype.is_integer:
        return float(value)
    if op.promotion != "compare":
        raise OverflowError(f"the Python integer {value} is out of range for {dtype}")
    return math.inf if value > 0 else -math.inf


def _user_line() -> Source:
    frame = backlog.user_frame()
    return Source(frame.f_code.co_filename, frame.f_lineno)


def _infer(op: Operator, described: tuple[Any, ...]) -> tuple[Call, tuple[int, ...], int]:
    settings = active.get().settings
    source = _user_line() if settings.execution.observers or op.fault else None
    # The types too, because 2 and 2.0 are equal but do not promote alike.
    key = (op, described, settings, source, tuple(map(type, described)) if op.specialize else ())
    return _inferred.get(key) or _inferred.remember(
        key, _run_shape_rule(op, described, settings, source), _weight(described)
    )


def _weight(arguments: tuple[Any, ...]) -> int:
    """In a memo. A list that is stacked each time that it has grown would otherwise leave all its lengths there."""
    return 1 + sum(len(argument) for argument in arguments if type(argument) is tuple) // 64


def _run_shape_rule(
    op: Operator, described: tuple[Any, ...], settings: Settings, source: Source | None
) -> tuple[Call, tuple[int, ...], int]:
    if op.shape is None:
        raise NotImplementedError(f"{op} has no shape rule")
    inferred: Inferred = op.shape(op, settings.defaults, *described)
    named = dict(zip(op.argument_names, described)) | inferred.normalised
    offsets = tuple(named[name] for name in op.offsets)
    arguments = tuple((named | dict.fromkeys(op.offsets, OFFSET)).values())
    first = _interned(op, arguments, inferred.type, settings.execution, source, 0)
    first.others = tuple(
        _interned(op, arguments, layout, settings.execution, source, number)
        for number, layout in enumerate(inferred.others, 1)
    )
    return first, offsets, inferred.offset


def _interned(
    op: Operator,
    arguments: tuple[Any, ...],
    layout: TensorType,
    execution: Execution,
    source: Source | None,
    result: int,
) -> Call:
    key = (op, arguments, layout, execution, source, result)
    operands = [given for argument in arguments for given in (argument if type(argument) is tuple else [argument])]
    limit = backlog.depth_limit(given.nbytes for given in operands if isinstance(given, TensorType))
    return _calls.get(key) or _calls.remember(key, Call(*key, limit), _weight(arguments))


def _number_dtype(recorded: Call) -> DType:
    """The dtype that the call's numbers are converted to."""
    op = recorded.op
    if "pointwise" not in op.tags:
        return recorded.type.dtype
    return op.computes_in(promotable(recorded.arguments[at] for at in op.promoted_arguments), recorded.type.dtype)


def integer_range(recorded: Call) -> tuple[int, int]:
    """The Python integers that the call takes as they are."""
    dtype = _number_dtype(recorded)
    dtype = dtype if dtype.is_integer else dtypes.int64
    return dtype.lowest, min(dtype.highest, dtypes.int64.highest)


def view(source: Alias, step: ViewStep, offset: int) -> Tensor:
    layout, offset = step.call.type, source.offset + offset
    if len(source.steps) >= MOST_VIEW_STEPS and not active.get().tracer:
        # Each read applies every step, so a loop such as `x = x[1:]` would take quadratic time.
        return record_call(OPERATORS["opweave.strided"], [source.base, layout.shape, layout.strides, offset])
    return linked(Alias(source.base, (*source.steps, step), layout, offset))


def view_of_row_major(node: Node) -> Tensor:
    """A result whose axes lie in another order in memory, as a permutation of a base that is row-major."""
    known = _turned.get(key := (node.call, active.get().settings))
    if known is None:
        order = strides.memory_order(node.type.strides)
        there, _, _ = _infer(OPERATORS["aten.permute"], (node.type, order))
        back, _, _ = _infer(OPERATORS["aten.permute"], (there.type, tuple(map(order.index, range(len(order))))))
        known = _turned.remember(key, (there, ViewStep(back, ())))
    return linked(Alias(storage.new_base(pending(known[0], (node,), ())), known[1:], known[1].call.type, 0))

"""The `graph` stage: one op for each entry of opset.yaml, made on first use.

    %2 = aten.add.Tensor %0, %1 : f32[64,128]
    %3 = aten.amax %2 (dim = [1], keepdim = true) : f32[64,1]

Tensors and run-time numbers are operands, in the schema's order. Any other argument is a property, left out when it
has its default.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any, ClassVar

from xdsl.dialects.builtin import FileLineColLoc, IntAttr, LocationAttr, ModuleOp, StringAttr
from xdsl.ir import Block, SSAValue

from opweave.ir.core import FuncOp, Op, Property, ValueType, YieldOp, element, require, sizes_in, tensor
from opweave.opset.expr import symbol, symbols_of
from opweave.opset.graph import Graph, Input, Source
from opweave.opset.operator import Operator


class GraphOp(Op):
    operator: ClassVar[Operator]

    @classmethod
    def call(cls, arguments: Sequence[Any], result: ValueType, location: LocationAttr | None = None) -> GraphOp:
        """The op for these arguments, given in the schema's order."""
        operands: list[SSAValue] = []
        properties: dict[str, Any] = {}
        for declared, value in reversed(list(zip(cls.operator.schema.arguments, arguments, strict=True))):
            if isinstance(value, SSAValue):
                operands.insert(0, value)
            elif declared.type.base == "Tensor" and declared.type.is_list:
                operands[:0] = value
            else:
                # Left out before a later operand, it would be read as taking that operand.
                ambiguous = operands and declared.type.base in ("Tensor", "Scalar")
                if ambiguous or declared.default_text is None or value != declared.default:
                    properties = {declared.name: value, **properties}
        return cls.make(operands, [result], None, location, **properties)

    @property
    def arguments(self) -> list[Any]:
        """The arguments in the schema's order, with SSA values for operands."""
        operands, given = list(self.operands), self.values
        arguments: list[Any] = []
        for declared in self.operator.schema.arguments:
            if declared.name in given:
                arguments.append(given[declared.name])
            elif declared.type.base == "Tensor" and declared.type.is_list:
                arguments.append(tuple(operands))
                operands = []
            elif declared.type.base in ("Tensor", "Scalar") and operands:
                arguments.append(operands.pop(0))
            else:
                require(declared.default_text is not None, f"the argument '{declared.name}' is missing")
                arguments.append(declared.default)
        require(not operands, f"too many operands for {self.operator.schema}")
        return arguments

    def check(self) -> None:
        require(self.arguments is not None and self.type.is_tensor, "the result must be a tensor")


@cache
def op_class(operator: Operator) -> type[GraphOp]:
    declared = {name: Property(object, None) for name in operator.argument_names}
    return type(operator.name, (GraphOp,), {"name": operator.name, "operator": operator, "declared": declared})


def location_of(source: Source | None) -> LocationAttr | None:
    return source and FileLineColLoc(StringAttr(source.file), IntAttr(source.line), IntAttr(0))


def input_type(given: Input) -> ValueType:
    return element(given.dtype) if given.shape is None else tensor(given.dtype, given.shape)


def build_module(graph: Graph) -> ModuleOp:
    body = Block(arg_types=list(map(input_type, graph.inputs)))
    values: list[SSAValue] = list(body.args)
    for step in graph.steps:
        result = tensor(step.dtype, step.shape)
        op = op_class(step.op).call(step.resolved(values.__getitem__), result, location_of(step.source))
        body.add_op(op)
        values.append(op.result)
    body.add_op(YieldOp.make([values[number] for number in graph.outputs]))

    used = sizes_in((graph.inputs, tuple((step.arguments, step.shape) for step in graph.steps)))
    names = sorted(symbols_of(*used), key=lambda name: (name[0], len(name), name))
    symbols = {"symbols": tuple(map(symbol, names))} if names else {}
    return ModuleOp([FuncOp.make((), (), body, symbol="main", **symbols)])

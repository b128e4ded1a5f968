"""Writes a captured function in the format that `dialect` describes."""

from __future__ import annotations

import struct
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue

from opweave.ir.builder import IRBuilder
from opweave.ir.core import FuncOp, YieldOp, remove_dead_ops
from opweave.ir.graph import GraphOp, input_type
from opweave.ir.syntax import literal_text
from opweave.ir.text import print_module
from opweave.opset.graph import Input
from opweave.tools.export.capture import Captured, Feed
from opweave.tools.export.dialect import FLOAT, VERSION, VERSION_LINE, ArithmeticOp, FloatOp, SignatureOp, TensorOp
from opweave.tools.export.signature import Parameter
from opweave.tools.export.tracing import Formula


def file_text(captured: Captured, name: str) -> str:
    if not (name.isascii() and name.isidentifier()):
        raise ValueError(f"the name {name!r} is not a C identifier")
    body = Block(arg_types=[input_type(Input(dtype, shape)) for _, dtype, shape in captured.parameters])
    builder = IRBuilder(body)
    writes = {"writes": tuple(parameter.name for parameter in captured.written)} if captured.written else {}
    names = tuple(parameter.name for parameter in captured.parameters)
    builder.add(SignatureOp, parameters=names, returns=captured.nesting, **writes)

    known: dict[Parameter | Formula, SSAValue] = dict(zip(captured.parameters, body.args))
    for formula in captured.formulas:
        operands = [
            builder.add(FloatOp, (), [FLOAT], value=_exact(x)).result if isinstance(x, float) else known[x]
            for x in formula.operands
        ]
        known[formula] = builder.add(ArithmeticOp, operands, [FLOAT], operation=formula.operation).result

    def value_of(feed: Feed, given: Input) -> Any:
        if isinstance(feed, np.ndarray):
            return builder.add(TensorOp, (), [input_type(given)], data=TensorOp.encoded(feed)).result
        return known[feed] if isinstance(feed, Parameter | Formula) else _exact(feed)

    values = list(map(value_of, captured.feeds, captured.graph.inputs))
    for steps in captured.graph.calls():
        values += builder.insert(GraphOp.of(steps, values.__getitem__)).results
    builder.add(YieldOp, [values[number] for number in captured.graph.outputs])
    # A composite is stored by name, without its parts.
    remove_dead_ops(body)
    return f"{VERSION_LINE}{VERSION}\n" + print_module(ModuleOp([FuncOp.make((), (), body, symbol=name)]))


def _exact(number: float) -> float:
    if isinstance(number, float) and struct.pack("d", float(literal_text(number))) != struct.pack("d", number):
        raise ValueError("cannot export a number that is a NaN with a payload; keep it in a tensor")
    return number

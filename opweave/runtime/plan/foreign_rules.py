"""What the rules of libraries' operators build, as text for the key of a program on disk.

Running a rule tells all that it depends on: its source, the functions that it calls and the variables that it reads.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from opweave.opset.builder import Builder, Out, Value
from opweave.opset.graph import Graph
from opweave.opset.types.dtypes import DType
from opweave.opset.types.expr import Shape


class _Transcriber(Builder):
    def __init__(self) -> None:
        self.lines: list[str] = []

    def emit(self, primitive: str, operands: Sequence[Value], dtype: DType, shape: Shape, **attributes: Any) -> int:
        if primitive == "constant":
            attributes["value"] = dtype.encode(attributes["value"])  # the text of a NaN hides its sign
        self.lines.append(f"{primitive} {[x.handle for x in operands]} {dtype} {shape} {attributes}")
        return len(self.lines)


def transcript(graph: Graph) -> str:
    """Empty if all the graph's operators are ours."""
    builder, count = _Transcriber(), len(graph.inputs)
    scalars = {f"%{number}" for number, given in enumerate(graph.inputs) if given.shape is None}

    def value(number: int) -> Value:
        dtype = (graph.inputs[number] if number < count else graph.steps[number - count]).dtype
        return Value(builder, f"%{number}", dtype, graph.shape_of(number))

    for step in graph.steps:
        if step.op.origin and not step.parts:
            out = Out(builder, step.dtype, step.shape)
            result = step.op.decompose(out, step.resolved(value), lambda x: x.handle in scalars)
            builder.lines.append(f"{step.op.schema} {sorted(step.op.tags)} gives {result.handle}")
    return "\n".join(builder.lines)

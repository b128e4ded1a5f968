"""Modules to and from text."""

from __future__ import annotations

from io import StringIO

from xdsl.context import Context
from xdsl.dialects.builtin import Builtin, ModuleOp
from xdsl.ir import Dialect, Operation
from xdsl.parser import Parser
from xdsl.printer import Printer

from opweave.ir.core import FuncOp, Literal, ValueType, YieldOp
from opweave.ir.graph import op_class
from opweave.ir.loops import LOOP_OPS
from opweave.ir.prims import PRIMS, FusedKernelOp
from opweave.opset.registry import OPERATORS


class _Context(Context):
    def get_optional_op(self, name: str, **options: object) -> type[Operation] | None:
        return op_class(OPERATORS[name]) if name in OPERATORS else super().get_optional_op(name)


def new_context() -> Context:
    context = _Context()
    context.load_dialect(Builtin)
    context.load_dialect(Dialect("ow", [FuncOp, YieldOp], [ValueType, Literal]))
    context.load_dialect(Dialect("prims", list(PRIMS.values())))
    context.load_dialect(Dialect("fused", [FusedKernelOp]))
    context.load_dialect(Dialect("loop", list(LOOP_OPS)))
    return context


def print_module(module: ModuleOp, generic: bool = False, locations: bool = False) -> str:
    text = StringIO()
    printer = Printer(text, print_generic_format=generic, print_debuginfo=locations)
    for op in [module] if generic else module.ops:
        printer.print_op(op)
        text.write("\n")
    return text.getvalue()


def parse_module(text: str, name: str = "<text>") -> ModuleOp:
    return Parser(new_context(), text, name).parse_module()

"""Replaces each composite operator by the calls that it consists of.

    %1 = mylib.softsign %0 : f32[8] {
      %2 = aten.abs %0 : f32[8]
      ...
      ow.yield %4
    }
becomes
    %2 = aten.abs %0 : f32[8]
    ...
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from opweave.ir.core import ops_of, replace, walk
from opweave.ir.graph import GraphOp
from opweave.ir.stages import InvalidIR


@dataclass(frozen=True)
class InlineComposites(ModulePass):
    name = "inline-composites"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for call in walk(op):
            if not isinstance(call, GraphOp) or call.operator.is_recorded:
                continue
            if call.operator.external and not call.regions:
                raise InvalidIR(call, "is an external kernel, which runs on the host and is not compiled")
            if not call.regions:
                raise InvalidIR(call, "is a composite, and cannot be compiled without its parts in a region")
            assert call.parent is not None
            for part in ops_of(call.body)[:-1]:
                part.detach()
                call.parent.insert_op_before(part, call)
            replace(call, *call.yielded)

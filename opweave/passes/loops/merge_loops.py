"""Merges a loop with the only loop inside it, where the two step through memory as one.

    loop.parallel i0 in range(100) { loop.parallel i1 in range(3) { ... %in0[3*i0 + i1] ... } }
becomes
    loop.parallel i1 in range(300) { ... %in0[i1] ... }
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from opweave.ir.core import ops_of, replace, sizes_in, walk
from opweave.ir.loops import FoldOp, Loop, ParallelOp, kernels
from opweave.opset.types.expr import symbols_of
from opweave.passes.loops.loop_writer import steps_as_one


@dataclass(frozen=True)
class MergeLoops(ModulePass):
    name = "merge-loops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in kernels(op):
            for outer in reversed(walk(kernel)):
                if isinstance(outer, ParallelOp | FoldOp) and (inner := _only_loop_in(outer)):
                    _merge(outer, inner)


def _only_loop_in(outer: Loop) -> Loop | None:
    ops = ops_of(outer.body)
    if len(ops) != 1 + bool(outer.results) or not isinstance(inner := ops[0], type(outer)):
        return None
    same_fold = list(outer.yielded) == list(inner.results) and outer.values.get("kinds") == inner.values.get("kinds")
    return inner if same_fold and (outer.start, outer.step, inner.start, inner.step) == (0, 1, 0, 1) else None


def _merge(outer: Loop, inner: Loop) -> None:
    sizes = sizes_in(tuple(tuple(op.values.values()) for op in walk(inner)[1:]))
    if outer.variable in symbols_of(inner.stop):
        return
    if all(steps_as_one(size, outer.variable, inner.variable, inner.stop) for size in sizes):
        inner.substitute({outer.variable: 0})
        inner.stop = inner.stop * outer.stop
        inner.detach()
        assert outer.parent is not None
        outer.parent.insert_op_before(inner, outer)
        replace(outer, *inner.results)

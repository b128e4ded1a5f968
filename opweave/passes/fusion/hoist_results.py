"""Runs a kernel that only stores results as early as it can, so that the large temporaries that it reads die sooner.

A training step needs this: the gradient of a weight fuses with its update, which is recorded after the whole backward
pass. A kernel stays after the others that read its inputs, so that it can still overwrite them.

    %1 = fused.kernel { ... }
    %2 = fused.kernel { ... %1 ... }
    %3 = fused.kernel { ... %2 ... }
    %4 = fused.kernel { ... %1 ... }
runs as %1, %2, %4, %3 if %4 is a result.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from opweave.ir.core import FuncOp, functions, ops_of, type_of
from opweave.ir.prims import FusedKernelOp
from opweave.passes.fusion.traffic import elements

_LARGE = 1 << 14


@dataclass(frozen=True)
class HoistResults(ModulePass):
    name = "hoist-results"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            _reorder(function)


def _is_array(value: SSAValue) -> bool:
    return type_of(value).is_tensor and bool(type_of(value).shape)


def _reorder(function: FuncOp) -> None:
    *ops, end = ops_of(function.body)
    results = set(function.yielded)
    places: list[int] = []
    # For each value, the latest place of the kernels so far that store or read it.
    latest: dict[SSAValue, int] = {}
    for place, op in enumerate(ops):
        operands = {value for inner in op.walk() for value in inner.operands}
        stored = {value for value in operands if value.owner.parent is function.body}
        inputs = stored | {value for value in operands if value.owner is function.body and _is_array(value)}
        frees = any(value not in results and elements(value) >= _LARGE for value in stored)
        if frees and isinstance(op, FusedKernelOp) and results.issuperset(op.results):
            place = max(latest.get(value, 0) for value in inputs)
        places.append(place)
        latest.update({value: max(place, latest.get(value, 0)) for value in (*inputs, *op.results)})
    if places != sorted(places):
        for _, op in sorted(zip(places, ops), key=lambda pair: pair[0]):
            op.detach()
            function.body.insert_op_before(op, end)

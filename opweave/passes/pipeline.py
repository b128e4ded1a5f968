"""The passes in order, from a recorded graph to the loops that a back end takes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from opweave.ir.stages import verify
from opweave.ir.text import new_context
from opweave.passes.cpu.lower_folds import LowerFolds
from opweave.passes.cpu.thread import Thread
from opweave.passes.cpu.tile_transposes import TileTransposes
from opweave.passes.cpu.vectorize import Vectorize
from opweave.passes.decompose import Decompose
from opweave.passes.expand_math import ExpandMath
from opweave.passes.fast_math import FastMath
from opweave.passes.functionalize import Functionalize
from opweave.passes.fuse import Fuse
from opweave.passes.lower import Lower
from opweave.passes.merge_loops import MergeLoops
from opweave.passes.reuse_buffers import ReuseBuffers
from opweave.passes.simplify import Simplify
from opweave.passes.split_reductions import SplitReductions


class Scheduled(NamedTuple):
    stage: str  # of the IR that the pass leaves
    module_pass: ModulePass


def decomposing_passes() -> list[Scheduled]:
    return [Scheduled("graph", Functionalize()), Scheduled("prims", Decompose())]


def shared_passes(fast_math: bool = False) -> list[Scheduled]:
    """As far as scalar loops, which is the same for every target."""
    return [
        *decomposing_passes(),
        Scheduled("prims", Simplify()),
        Scheduled("prims", SplitReductions()),
        Scheduled("fused", Fuse()),
        Scheduled("loops", Lower()),
        Scheduled("loops", ReuseBuffers()),
        Scheduled("loops", MergeLoops()),
        *([Scheduled("loops", FastMath())] if fast_math else []),
        Scheduled("loops", ExpandMath()),
    ]


def cpu_passes(vector_bits: int, registers: int) -> list[Scheduled]:
    return [
        Scheduled("loops", TileTransposes(vector_bits)),
        Scheduled("loops", Vectorize(vector_bits, registers)),
        Scheduled("loops", LowerFolds()),
        Scheduled("loops", Thread()),
    ]


def run_passes(
    module: ModuleOp,
    passes: Sequence[Scheduled],
    verify_each: bool = False,
    after_each: Callable[[Scheduled, ModuleOp], None] | None = None,
) -> None:
    context = new_context()
    for entry in passes:
        entry.module_pass.apply(context, module)
        if verify_each:
            verify(module, entry.stage)
        if after_each:
            after_each(entry, module)

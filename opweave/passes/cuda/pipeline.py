"""The passes in order, from a recorded graph to the kernels of a GPU."""

from opweave.passes.cpu.lower_folds import LowerFolds
from opweave.passes.cuda.carry_scans import CarryScans
from opweave.passes.cuda.expand_remainder import ExpandRemainder
from opweave.passes.cuda.lower_collectives import LowerCollectives
from opweave.passes.cuda.map_to_grid import MapToGrid
from opweave.passes.cuda.recompute_rows import RecomputeRows
from opweave.passes.cuda.split_across_blocks import SplitAcrossBlocks
from opweave.passes.cuda.stage_transposes import StageTransposes
from opweave.passes.cuda.unorder_scatters import UnorderScatters
from opweave.passes.expand_math import ExpandMath
from opweave.passes.pipeline import Scheduled, shared_passes


def cuda_passes(fast_math: bool = False, deterministic: bool = False) -> list[Scheduled]:
    tuned = {each.name: each for each in (SplitAcrossBlocks(), ExpandMath(keep_halves=True))}
    shared = [
        it._replace(module_pass=tuned.get(it.module_pass.name, it.module_pass)) for it in shared_passes(fast_math)
    ]
    return [
        *shared,
        Scheduled("loops", RecomputeRows()),
        Scheduled("loops", CarryScans()),
        Scheduled("loops", UnorderScatters(deterministic)),
        Scheduled("loops", StageTransposes()),
        Scheduled("loops", MapToGrid(reassociate=fast_math)),
        Scheduled("loops", LowerCollectives()),
        Scheduled("loops", LowerFolds()),
        Scheduled("loops", ExpandRemainder()),
    ]

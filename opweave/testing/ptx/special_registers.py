"""The predefined registers, all of 32 bits."""

from __future__ import annotations

import numpy as np

from opweave.testing.ptx.threads import WARP, Reader


def _coordinates(axis: int) -> dict[str, Reader]:
    name = "xyz"[axis]
    return {
        f"%tid.{name}": lambda threads: threads.batch.thread_index(threads.lanes)[axis],
        f"%ctaid.{name}": lambda threads: threads.batch.block_index(threads.lanes)[axis],
        f"%ntid.{name}": lambda threads: np.array([threads.batch.grid.threads[axis]]),
        f"%nctaid.{name}": lambda threads: np.array([threads.batch.grid.blocks[axis]]),
    }


SPECIAL_REGISTERS: dict[str, Reader] = {
    **_coordinates(0),
    **_coordinates(1),
    **_coordinates(2),
    "%laneid": lambda threads: threads.lanes % WARP,
    "%lanemask_eq": lambda threads: 1 << threads.lanes % WARP,
    "%lanemask_lt": lambda threads: (1 << threads.lanes % WARP) - 1,
    "%lanemask_le": lambda threads: (2 << threads.lanes % WARP) - 1,
    "%lanemask_ge": lambda threads: -(1 << threads.lanes % WARP),
    "%lanemask_gt": lambda threads: -(2 << threads.lanes % WARP),
    "%dynamic_smem_size": lambda threads: np.array([threads.batch.grid.dynamic_shared]),
    "WARP_SZ": lambda threads: np.array([WARP]),
}

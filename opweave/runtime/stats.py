"""Counters of what the runtime has done."""

from dataclasses import dataclass

from opweave.opset.graph import Source


@dataclass(slots=True)
class Counters:
    kernels_launched: int = 0
    external_calls: int = 0
    kernels_compiled: int = 0
    graphs_compiled: int = 0
    loops_compiled: int = 0
    loop_iterations_compiled: int = 0
    plans_bound: int = 0
    weights_packed: int = 0
    disk_hits: int = 0
    disk_writes: int = 0
    bytes_allocated: int = 0
    bytes_in_use: int = 0
    bytes_cached: int = 0
    device_bytes_cached: int = 0
    bytes_to_device: int = 0
    bytes_from_device: int = 0


counters = Counters()


@dataclass(eq=False)
class LoopCounters:
    """Of one loop in a program's source."""

    source: Source
    compiled_iterations: int = 0
    part_of: Source | None = None  # a loop around it, which was compiled with it
    obstacle: tuple[str, Source | None] | None = None  # why Python runs some or all of it, and the line to blame

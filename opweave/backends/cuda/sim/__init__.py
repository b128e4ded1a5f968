"""A PTX simulator that follows the PTX ISA and reports what a card would let pass. See docs/ptx-simulator.md."""

from opweave.backends.cuda.sim.errors import SimulationError
from opweave.backends.cuda.sim.execution import launch
from opweave.backends.cuda.sim.memory import Memory
from opweave.backends.cuda.sim.module import Kernel, Module, parse_module

__all__ = ["Kernel", "Memory", "Module", "SimulationError", "launch", "parse_module"]

"""A PTX simulator that follows the PTX ISA and reports what a card would let pass. See docs/ptx-simulator.md."""

from opweave.testing.ptx.errors import SimulationError
from opweave.testing.ptx.execution import launch
from opweave.testing.ptx.memory import Memory
from opweave.testing.ptx.module import Kernel, Module, parse_module

__all__ = ["Kernel", "Memory", "Module", "SimulationError", "launch", "parse_module"]

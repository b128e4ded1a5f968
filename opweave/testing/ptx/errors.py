"""What the simulator raises."""

import numpy as np

Flags = np.ndarray | np.bool
"""One for each lane, or one for all."""


class SimulationError(RuntimeError):
    """The PTX is refused, or it did something that the PTX ISA leaves undefined."""


class Fault(SimulationError):
    """One thread's mistake. `launch` adds the kernel, the instruction and the thread's coordinates."""

    def __init__(self, message: str, lanes: np.ndarray, guilty: Flags = np.True_) -> None:
        super().__init__(message)
        self.lane = int(lanes[np.argmax(guilty)])

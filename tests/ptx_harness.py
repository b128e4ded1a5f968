"""Runs PTX on the simulator with NumPy arrays for arguments."""

import numpy as np

from opweave.backends.cuda.sim import Memory, launch


def run(kernel, *arguments, grid=1, block=1, shared=0):
    """An array is passed by pointer and updated in place. A NumPy scalar is passed by value."""
    memory, pointers, parameters = Memory(), [], []
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            address = memory.allocate(argument.nbytes)
            memory.write(address, argument)
            pointers.append((address, argument))
            argument = np.uint64(address)
        parameters.append(argument.tobytes())
    grid, block = ((*np.atleast_1d(extents).tolist(), 1, 1)[:3] for extents in (grid, block))
    launch(kernel, grid, block, shared, parameters, memory)
    for address, array in pointers:
        array[...] = np.frombuffer(memory.read(address, array.nbytes), array.dtype).reshape(array.shape)

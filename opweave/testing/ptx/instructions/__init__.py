"""The decoders, grouped as in the PTX ISA. Importing this package registers them."""

from opweave.testing.ptx.instructions import (  # noqa: F401
    atomics,
    bits,
    comparisons,
    conversion,
    floats,
    integers,
    matrices,
    movement,
    synchronisation,
    warpgroups,
)

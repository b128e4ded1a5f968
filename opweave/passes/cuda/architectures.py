"""What the passes need to know of a card, by its compute capability."""

# Of a multiprocessor, in KiB. Any other card has at least 100.
_SHARED_MEMORY = {80: 164, 87: 164, 90: 228, 100: 228, 103: 228, 110: 228}
# The driver takes 1 KiB of each block, and `gpu.shared` needs some.
_RESERVED_BYTES = 2 << 10


def shared_bytes_each(capability: int, blocks: int) -> int:
    """The dynamic shared memory that a block may have, if this many are to be on a multiprocessor at once."""
    return (_SHARED_MEMORY.get(capability, 100) << 10) // blocks - _RESERVED_BYTES


def has_warpgroups(capability: int) -> bool:
    """`wgmma` is Hopper's alone: later cards do not run it."""
    return capability == 90


def multiplies_doubles(capability: int) -> bool:
    """Whether its tensor cores take float64 in the shape of `gpu.mma`, and at twice the rate of its other units."""
    return capability == 90

"""How many iterations of a loop a thread takes at a time, and which.

Neighbouring threads take neighbouring *runs* of iterations, each as long as one 128-bit access. A thread takes several
runs, because memory is only kept busy by some 32 bytes in flight for each thread.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from opweave.ir.core import type_of
from opweave.ir.loops import Access, LoadOp, Loop, StoreOp
from opweave.opset.types.expr import Size, coefficient, exact_div, substitute, symbol, symbols_of
from opweave.passes.cpu.costs import op_cost
from opweave.passes.cuda.chains import Chain, uses_scratch
from opweave.passes.fusion.traffic import elements

THREADS = 256
WIDEST_ACCESS = 16
# Together they move a whole sector of float32.
SMALLEST_SYMBOLIC_TEAM = 8
# About as many threads as the largest cards run at once.
FULL_CARD = 1 << 18

_BYTES_PER_BUFFER, _BYTES_IN_ALL = 32, 64
_REGISTERS_FOR_LOADS = 64
_BROADCAST_RATIO = 16
# The most lanes for a body up to each cost. More would only take registers and time to compile.
_LANES_BY_COST = ((48, 32), (96, 16), (192, 8), (768, 4))
_RUN, _PLACE = "_run", "_place"


class Layout(NamedTuple):
    length: int  # of a run
    runs: int

    @property
    def lanes(self) -> int:
        return self.length * self.runs


def power_of_two_above(number: int) -> int:
    return 1 << max(number - 1, 0).bit_length()


def power_of_two_below(number: int) -> int:
    return 1 << max(number, 1).bit_length() - 1


def most_lanes(chain: Chain) -> int:
    ops, variables = chain.ops(), {loop.variable for loop in chain.loops}
    are_unlike = any(isinstance(op, Loop) and variables & symbols_of(op.stop) for op in ops)
    if are_unlike or uses_scratch(ops) or any(type_of(value).lanes > 1 for op in ops for value in op.results):
        return 1
    cost = sum(op_cost(op) * (2 if op.results and op.type.dtype.bits == 64 else 1) for op in ops)
    return next((lanes for limit, lanes in _LANES_BY_COST if cost <= limit), 2)


def streams(chain: Chain) -> list[Access]:
    """The accesses that move on from one iteration to the next."""
    variables = {loop.variable for loop in chain.loops}
    return [op for op in chain.accesses() if op.offset or variables & symbols_of(op.position)]


def widest_element(chains: Sequence[Chain]) -> int:
    """Of the large buffers. One that is broadcast stays in cache, and may be read in several accesses."""
    buffers = [op.buffer for chain in chains for op in streams(chain)]
    least = max(map(elements, buffers), default=0) // _BROADCAST_RATIO
    return max((type_of(buffer).dtype.itemsize for buffer in buffers if elements(buffer) >= least), default=4)


def run_length(chains: Sequence[Chain]) -> int:
    """The longest that suits all these loops. Where a position may be misaligned, runs of 1 are what coalesces."""
    length = min(WIDEST_ACCESS // widest_element(chains), *map(most_lanes, chains))
    while length > 1 and not _pays(chains, length):
        length //= 2
    return length


def _pays(chains: Sequence[Chain], length: int) -> bool:
    gain = 0
    for chain in chains:
        if isinstance(chain.count, int) and chain.count < length:
            return False
        indexes, innermost = chain.indexes(symbol(_RUN), length, symbol(_PLACE)), chain.loops[-1].variable
        for op in chain.accesses():
            if not op.padded and _is_aligned_run(substitute(op.position, indexes), length):
                gain += 1
            elif coefficient(op.position, innermost) != 0:
                if isinstance(op, StoreOp):
                    return False
                gain -= 1
    return gain >= 0


def _is_aligned_run(position: Size, length: int) -> bool:
    stride = coefficient(position, _PLACE)
    lowest = substitute(position, {_PLACE: 0 if stride == 1 else length - 1})
    return stride in (1, -1) and exact_div(lowest, length) is not None


def streaming(chain: Chain, length: int) -> Layout:
    """For a loop that takes as many steps as it needs."""
    loads = [op for op in streams(chain) if isinstance(op, LoadOp)]
    element_bytes = sum(type_of(buffer).dtype.itemsize for buffer in {op.buffer for op in loads})
    registers = sum(max(1, op.type.dtype.itemsize // 4) for op in loads)
    lanes = min(
        _BYTES_PER_BUFFER // max(2, widest_element([chain])),
        _BYTES_IN_ALL // max(element_bytes, 1),
        _REGISTERS_FOR_LOADS // max(registers, 1),
        most_lanes(chain),
    )
    return Layout(length, power_of_two_below(lanes // length))

"""`atom` and `red`. Threads that share an address take turns, in no order that a program may count on."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from opweave.testing.ptx import rounding
from opweave.testing.ptx.decoding import Instruction, decodes
from opweave.testing.ptx.errors import Fault
from opweave.testing.ptx.instructions.movement import SCOPES, state_space
from opweave.testing.ptx.threads import Step, Threads
from opweave.testing.ptx.types import BITS, F32, FLOATS, HALVES

Update = Callable[..., np.ndarray]


def _compare_and_swap(old: np.ndarray, expected: np.ndarray, new: np.ndarray) -> np.ndarray:
    return np.where(old == expected, new, old)


_ORDERED = ("u32", "s32", "u64", "s64")
_UPDATES: dict[str, tuple[Update, tuple[str, ...]]] = {
    "add": (np.add, ("u32", "s32", "u64", *FLOATS)),
    "min": (np.minimum, _ORDERED),
    "max": (np.maximum, _ORDERED),
    "and": (np.bitwise_and, BITS[1:]),
    "or": (np.bitwise_or, BITS[1:]),
    "xor": (np.bitwise_xor, BITS[1:]),
    "inc": (lambda old, limit: np.where(old >= limit, 0, old + 1), ("u32",)),
    "dec": (lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1), ("u32",)),
    "exch": (lambda old, new: new, BITS[1:]),
    "cas": (_compare_and_swap, BITS),
}


@decodes("atom", "red")
def _atomic(instruction: Instruction) -> Step:
    returns = instruction.opcode == "atom"
    name = instruction.choice(*(name for name in _UPDATES if returns or name not in ("exch", "cas")))
    update, types = _UPDATES[name]
    type, space = instruction.type(types), state_space(instruction, "global", "shared")
    instruction.option("relaxed", "release", *(("acquire", "acq_rel") if returns else ()))
    instruction.option(*SCOPES)
    if type.name in HALVES:
        instruction.choice("noftz")
    operands = instruction.operands(returns + (3 if name == "cas" else 2))
    target, address, *sources = operands if returns else ["_", *operands]
    addresses, write = instruction.address(address, space), instruction.destination(target, type)
    readers = [instruction.source(source, type) for source in sources]
    apply = _swap_in_turn if name == "cas" else _update_in_turn

    def step(threads: Threads) -> None:
        lanes, values = threads.lanes, [threads.spread(read(threads)) for read in readers]
        old = np.empty_like(values[0])
        for region, chosen, places in threads.batch.resolve(space, lanes, threads.spread(addresses(threads))):
            if region.space not in ("global", "shared"):
                raise Fault(f"atomic access to the {region.space} state space", lanes[chosen])
            cells = region.data.view(type.dtype).reshape(-1, *old.shape[1:])
            function = _add_flushed if type is F32 and region.space == "global" else update
            chunks = region.claim_for_atomics(lanes[chosen], places, type.size)
            old[chosen] = apply(cells, chunks, function, *[value[chosen] for value in values])
        write(threads, old)

    return step


def _add_flushed(old: np.ndarray, value: np.ndarray) -> np.ndarray:
    """In global memory, a float32 addition flushes subnormal inputs and results."""
    return rounding.flush(rounding.flush(old) + rounding.flush(value))


def _update_in_turn(cells: np.ndarray, chunks: np.ndarray, update: Update, values: np.ndarray) -> np.ndarray:
    # A shuffled order, the same in each run, fails code that expects the order of the threads.
    shuffled = np.random.default_rng(0).permutation(len(chunks))
    order = shuffled[np.argsort(chunks[shuffled], kind="stable")]
    turns = np.arange(len(order)) - np.searchsorted(chunks[order], chunks[order])
    old = np.empty_like(values)
    for lanes in np.split(order[np.argsort(turns, kind="stable")], np.bincount(turns).cumsum()[:-1]):
        places = chunks[lanes]
        old[lanes] = before = cells[places]
        cells[places] = update(before, values[lanes])
    return old


def _swap_in_turn(cells: np.ndarray, chunks: np.ndarray, update: Update, *operands: np.ndarray) -> np.ndarray:
    """Swaps that change nothing go first and all at once, which keeps a contended loop of them affordable."""
    old, lanes = np.empty_like(operands[0]), np.arange(len(chunks))
    while len(lanes):
        old[lanes] = before = cells[chunks[lanes]]
        after = update(before, *[operand[lanes] for operand in operands])
        lanes, after = lanes[after != before], after[after != before]
        places, winners = np.unique(chunks[lanes], return_index=True)
        cells[places] = after[winners]
        lanes = np.delete(lanes, winners)
    return old

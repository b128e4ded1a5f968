"""Moves, loads, stores and asynchronous copies."""

from __future__ import annotations

import numpy as np

from opweave.testing.ptx.decoding import Instruction, Symbol, decodes
from opweave.testing.ptx.errors import Fault, SimulationError
from opweave.testing.ptx.memory import SLOT_BITS, WINDOWS
from opweave.testing.ptx.syntax import split_operands
from opweave.testing.ptx.threads import Register, Step, Threads
from opweave.testing.ptx.types import PRED, RAW, TYPES, U32, U64, WORDS, Type

SCOPES = ("cta", "cluster", "gpu", "sys")
_STORABLE = ("b8", "u8", "s8", *WORDS)
_PREFETCH_SIZES = ("L2::64B", "L2::128B", "L2::256B")
_EVICTIONS = ("L1::evict_normal", "L1::evict_unchanged", "L1::evict_first", "L1::evict_last", "L1::no_allocate")


def state_space(instruction: Instruction, *spaces: str) -> str:
    aliases = ("shared::cta",) if "shared" in spaces else ()
    return (instruction.option(*spaces, *aliases) or "generic").removesuffix("::cta")


def load(threads: Threads, space: str, lanes: np.ndarray, addresses: np.ndarray, size: int) -> np.ndarray:
    values = np.empty((len(lanes), size), np.uint8)
    for region, chosen, places in threads.batch.resolve(space, lanes, addresses):
        if isinstance(chosen, slice):
            return region.load(lanes, places, size)
        values[chosen] = region.load(lanes[chosen], places, size)
    return values


def store(threads: Threads, space: str, lanes: np.ndarray, addresses: np.ndarray, values: np.ndarray) -> None:
    for region, chosen, places in threads.batch.resolve(space, lanes, addresses):
        if region.space in ("const", "param"):
            raise Fault(f"store to the read-only {region.space} state space", lanes[chosen])
        region.store(lanes[chosen], places, values[chosen])


@decodes("mov")
def _move(instruction: Instruction) -> Step:
    type = instruction.type(("pred", *WORDS))
    target, source = instruction.operands(2)
    if "{" not in target + source:
        return instruction.compute(lambda a: a, type, type)
    elements = split_operands((source if "{" in source else target).strip("{}"))
    if type.name[0] != "b" or len(elements) not in (1, 2, 4) or type.size < len(elements):
        raise SimulationError(f"cannot split .{type.name} into {len(elements)} elements")
    part = TYPES[f"b{type.bits // len(elements)}"]
    if "{" in source:
        readers, write = [instruction.source(e, part) for e in elements], instruction.destination(target, type)
        return lambda threads: write(threads, _side_by_side([r(threads) for r in readers]).view(type.dtype)[:, 0])
    read, writers = instruction.source(source, type), [instruction.destination(e, part) for e in elements]

    def unpack(threads: Threads) -> None:
        for write, column in zip(writers, read(threads)[:, None].view(part.dtype).T.copy()):
            write(threads, column)

    return unpack


def _side_by_side(columns: list[np.ndarray]) -> np.ndarray:
    rows = np.empty((max(map(len, columns)), len(columns)), columns[0].dtype)
    for index, column in enumerate(columns):
        rows[:, index] = column
    return rows


@decodes("cvta")
def _convert_address(instruction: Instruction) -> Step:
    leaves_generic = instruction.flag("to")
    space = instruction.choice("global", "const", "shared::cta", *WINDOWS).removesuffix("::cta")
    window = WINDOWS.get(space, 0) << SLOT_BITS
    return instruction.compute(lambda a: a - window if leaves_generic else a + window, instruction.type(["u64"]), U64)


@decodes("ld", "ldu")
def _load(instruction: Instruction) -> Step:
    target, address = instruction.operands(2)
    space, type, count = _access(instruction, address, "global", "shared", "local", "const", "param")
    if space == "global":
        instruction.flag("nc")
    if instruction.option("weak", "volatile", "relaxed", "acquire") in ("relaxed", "acquire"):
        instruction.choice(*SCOPES)
    instruction.option("ca", "cg", "cs", "lu", "cv", *_EVICTIONS)
    instruction.option(*_PREFETCH_SIZES)
    addresses = instruction.address(address, space)
    writers = [instruction.destination(name, type, may_be_wider=True) for name in instruction.elements(target, count)]
    size = type.size * count

    def step(threads: Threads) -> None:
        values = load(threads, space, threads.lanes, addresses(threads), size).view(type.dtype)
        for write, column in zip(writers, np.ascontiguousarray(values.T)):
            write(threads, column)

    return step


@decodes("st")
def _store(instruction: Instruction) -> Step:
    address, source = instruction.operands(2)
    space, type, count = _access(instruction, address, "global", "shared", "local", "param")
    if instruction.option("weak", "volatile", "relaxed", "release") in ("relaxed", "release"):
        instruction.choice(*SCOPES)
    instruction.option("wb", "cg", "cs", "wt", *_EVICTIONS)
    addresses = instruction.address(address, space)
    readers = [instruction.source(name, type, may_be_wider=True) for name in instruction.elements(source, count)]

    def step(threads: Threads) -> None:
        values = _side_by_side([read(threads).view(RAW[type.bits]) for read in readers]).view(np.uint8)
        store(threads, space, threads.lanes, threads.spread(addresses(threads)), threads.spread(values))

    return step


def _access(instruction: Instruction, address: str, *spaces: str) -> tuple[str, Type, int]:
    """The state space, the type and the length of the vector."""
    space, type = state_space(instruction, *spaces), instruction.type(_STORABLE)
    base = instruction.names.get(address.strip("[]").partition("+")[0])
    if space == "param" and isinstance(base, Symbol) and base.space == "local":
        space = "local"  # An argument of a call.
    vector = instruction.option("v2") if type.bits == 64 else instruction.option("v2", "v4")
    return space, type, int(vector[1]) if vector else 1


@decodes("prefetch")
def _prefetch(instruction: Instruction) -> Step:
    instruction.choice("L1", "L2", "L2::evict_last", "L2::evict_normal")
    instruction.address(instruction.operands(1)[0], state_space(instruction, "global", "local"))
    return lambda threads: None


@decodes("cp")
def _copy_asynchronously(instruction: Instruction) -> Step:
    instruction.choice("async")
    form = instruction.choice("ca", "cg", "commit_group", "wait_group", "wait_all")
    if form in ("ca", "cg"):
        return _start_copy(instruction, (4, 8, 16) if form == "ca" else (16,))
    operands = instruction.operands(1 if form == "wait_group" else 0)
    groups_left = instruction.constant(operands[0]) if operands else 0

    def step(threads: Threads) -> None:
        if form != "wait_group":
            threads.batch.shared.commit_copies(threads.lanes)
        if form != "commit_group":
            threads.batch.shared.wait_for_copies(threads.lanes, groups_left)

    return step


def _start_copy(instruction: Instruction, sizes: tuple[int, ...]) -> Step:
    instruction.choice("shared", "shared::cta")
    instruction.choice("global")
    instruction.option(*_PREFETCH_SIZES)
    operands = instruction.operands(3, 4)
    targets, sources = instruction.address(operands[0], "shared"), instruction.address(operands[1], "global")
    size = instruction.constant(operands[2])
    if size not in sizes:
        raise SimulationError(f"the size of the copy must be one of {sizes}")
    # The last operand is the number of bytes to read, or a predicate that says to read none. Zeros fill the rest.
    last = instruction.names.get(operands[-1].lstrip("!"))
    is_predicate = isinstance(last, Register) and last.bits == 1
    limit = instruction.source(operands[-1], PRED if is_predicate else U32)

    def step(threads: Threads) -> None:
        lanes, addresses = threads.lanes, threads.spread(sources(threads))
        lengths = threads.spread(np.where(limit(threads), 0, size) if is_predicate else limit(threads))
        if lengths.max() > size:
            raise Fault(f"cp.async reads more than the {size} bytes that it copies", lanes, lengths > size)
        if (is_misaligned := (addresses % size != 0) & (lengths > 0)).any():
            raise Fault(f"misaligned global access of {size} bytes", lanes, is_misaligned)
        values = np.zeros((len(lanes), size), np.uint8)
        if (is_whole := lengths == size).any():
            values[is_whole] = load(threads, "global", lanes[is_whole], addresses[is_whole], size)
        for byte in range(lengths[~is_whole].max(initial=0)):
            wanted = ~is_whole & (byte < lengths)
            values[wanted, byte] = load(threads, "global", lanes[wanted], addresses[wanted] + byte, 1)[:, 0]
        threads.batch.shared.start_copy(lanes, targets(threads), values)

    return step

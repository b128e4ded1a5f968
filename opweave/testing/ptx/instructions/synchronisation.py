"""Barriers, and the instructions through which the threads of a warp exchange values."""

from __future__ import annotations

import numpy as np

from opweave.testing.ptx.decoding import Instruction, decodes
from opweave.testing.ptx.errors import Fault, SimulationError
from opweave.testing.ptx.instructions.movement import SCOPES
from opweave.testing.ptx.threads import WARP, Reader, Step, Threads
from opweave.testing.ptx.types import B32, PRED, S32, U32

_FULL_MASK = 2**WARP - 1
_ALL = np.ones(1, bool)
_REDUCTIONS = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


def whole_warps(threads: Threads) -> np.ndarray:
    """The lanes whose warps are here with all 32 threads."""
    return _ALL if threads.is_whole_batch else _ballot(threads, _ALL) == _FULL_MASK


def _masks(flags: np.ndarray) -> np.ndarray:
    """A bit for each flag and a word for each warp."""
    return np.packbits(flags, bitorder="little").view(np.uint32)


def _by_lane(threads: Threads, values: np.ndarray) -> np.ndarray:
    """Indexed by the lanes of the whole batch, with zeros for those that are not here."""
    if threads.is_whole_batch:
        return threads.spread(values)
    placed = np.zeros(threads.batch.lane_count, values.dtype)
    placed[threads.lanes] = values
    return placed


def _ballot(threads: Threads, flags: np.ndarray) -> np.ndarray:
    return _masks(_by_lane(threads, flags))[threads.lanes // WARP]


def _whole_blocks(threads: Threads) -> np.ndarray:
    """A warp that has exited does not hold up a barrier. Every other must be here with all its threads."""
    if threads.is_whole_batch:
        return _ALL
    batch, width = threads.batch, threads.batch.grid.lanes_per_block
    is_settled = (_masks(_by_lane(threads, _ALL)) == _masks(batch.exists)) | (_masks(batch.is_alive) == 0)
    return is_settled.reshape(-1, width // WARP).all(axis=1)[threads.lanes // width]


def _members(instruction: Instruction, operand: str) -> Reader:
    """Makes the instruction wait for the threads of its member mask that have not exited, and reads those."""
    masks = instruction.source(operand, B32)

    def may_proceed(threads: Threads) -> np.ndarray:
        if threads.is_whole_batch:
            return _ALL
        absent = _masks(threads.batch.is_alive & ~_by_lane(threads, _ALL))
        return masks(threads) & absent[threads.lanes // WARP] == 0

    def members(threads: Threads) -> np.ndarray:
        named = masks(threads)
        if (named != _FULL_MASK).any() and (is_left_out := named >> threads.lanes % WARP & 1 == 0).any():
            raise Fault("divergent warp instruction: the thread is not in its member mask", threads.lanes, is_left_out)
        return named if threads.is_whole_batch else named & _ballot(threads, _ALL)

    instruction.may_proceed = may_proceed
    return members


@decodes("bar", "barrier")
def _barrier(instruction: Instruction) -> Step:
    if instruction.opcode == "bar" and instruction.flag("warp"):
        return _warp_barrier(instruction)
    instruction.flag("cta")
    if instruction.opcode == "barrier":
        instruction.flag("aligned")
    instruction.may_proceed = _whole_blocks
    reduces = instruction.choice("sync", "red") == "red"
    if not 0 <= instruction.constant(instruction.operands(3)[1] if reduces else instruction.operands(1)[0]) < 16:
        raise SimulationError("a block has barriers 0 to 15")
    if reduces:
        return _reducing_barrier(instruction)
    return lambda threads: threads.batch.shared.races.pass_barrier(threads.lanes, is_for_warp=False)


def _reducing_barrier(instruction: Instruction) -> Step:
    reduction, (target, _, source) = instruction.choice("popc", "and", "or"), instruction.operands(3)
    write = instruction.destination(target, instruction.type(["u32" if reduction == "popc" else "pred"]))
    flags = instruction.source(source, PRED)

    def step(threads: Threads) -> None:
        threads.batch.shared.races.pass_barrier(threads.lanes, is_for_warp=False)
        blocks = threads.lanes // threads.batch.grid.lanes_per_block
        counts = np.bincount(blocks, threads.spread(flags(threads))).astype(np.uint32)
        result = counts if reduction == "popc" else counts > 0 if reduction == "or" else counts == np.bincount(blocks)
        write(threads, result[blocks])

    return step


def _warp_barrier(instruction: Instruction) -> Step:
    instruction.choice("sync")
    members = _members(instruction, instruction.operands(1)[0])

    def step(threads: Threads) -> None:
        members(threads)
        threads.batch.shared.races.pass_barrier(threads.lanes, is_for_warp=True)

    return step


@decodes("membar", "fence")
def _fence(instruction: Instruction) -> Step:
    """Every store is seen at once by other threads, so only the fence towards `wgmma` has something to do."""
    if instruction.opcode == "fence" and instruction.flag("proxy"):
        instruction.choice("async")
        instruction.flag("shared::cta")
        return lambda threads: threads.batch.shared.publish(threads.lanes)
    if instruction.opcode == "fence":
        instruction.option("sc", "acq_rel", "acquire", "release")
    instruction.choice(*(SCOPES if instruction.opcode == "fence" else ("cta", "gl", "sys")))
    instruction.operands(0)
    return lambda threads: None


@decodes("trap")
def _trap(instruction: Instruction) -> Step:
    def step(threads: Threads) -> None:
        raise Fault("the kernel trapped", threads.lanes)

    return step


@decodes("activemask")
def _active_mask(instruction: Instruction) -> Step:
    write = instruction.destination(instruction.operands(1)[0], instruction.type(["b32"]))
    return lambda threads: write(threads, _ballot(threads, _ALL))


@decodes("shfl")
def _shuffle(instruction: Instruction) -> Step:
    instruction.choice("sync")
    mode, type = instruction.choice("up", "down", "bfly", "idx"), instruction.type(["b32"])
    targets, source, lane_operand, bounds_operand, mask = instruction.operands(5)
    target, _, flag = targets.partition("|")
    write, write_flag = instruction.destination(target, type), instruction.destination(flag or "_", PRED)
    values, members = instruction.source(source, type), _members(instruction, mask)
    distances, bounds = instruction.source(lane_operand, S32), instruction.source(bounds_operand, S32)

    def step(threads: Threads) -> None:
        own, b, c = threads.lanes & 31, distances(threads) & 31, bounds(threads)
        segment = c >> 8 & 31
        first = own & segment
        limit = first | c & 31 & ~segment
        if mode == "idx":
            other = first | b & ~segment
        else:
            other = own - b if mode == "up" else own + b if mode == "down" else own ^ b
        is_in_range = other >= limit if mode == "up" else other <= limit
        other = np.where(is_in_range, other, own)
        if (is_absent := members(threads) >> other & 1 == 0).any():
            raise Fault("divergent shuffle: it reads from a thread that takes no part", threads.lanes, is_absent)
        write(threads, _by_lane(threads, values(threads)).take(threads.lanes - own + other))
        write_flag(threads, is_in_range)

    return step


@decodes("vote")
def _vote(instruction: Instruction) -> Step:
    instruction.choice("sync")
    mode, (target, source, mask) = instruction.choice("all", "any", "uni", "ballot"), instruction.operands(3)
    write = instruction.destination(target, instruction.type(["b32" if mode == "ballot" else "pred"]))
    flags, members = instruction.source(source, PRED), _members(instruction, mask)

    def step(threads: Threads) -> None:
        voters = members(threads)
        ayes = _ballot(threads, flags(threads)) & voters
        outcomes = {"ballot": ayes, "all": ayes == voters, "any": ayes != 0, "uni": (ayes == voters) | (ayes == 0)}
        write(threads, outcomes[mode])

    return step


def _across_warp(threads: Threads, values: np.ndarray, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each lane, the 32 values of its warp, and which of them are its members'."""
    is_member = np.unpackbits(threads.spread(members)[:, None].view(np.uint8), axis=1, bitorder="little")
    return _by_lane(threads, values).reshape(-1, WARP)[threads.lanes // WARP], is_member.view(bool)


@decodes("redux")
def _reduce(instruction: Instruction) -> Step:
    instruction.choice("sync")
    name, (target, source, mask) = instruction.choice(*_REDUCTIONS), instruction.operands(3)
    type = instruction.type(["b32"] if name in ("and", "or", "xor") else ["u32", "s32"])
    write, values = instruction.destination(target, type), instruction.source(source, type)
    members, limits = _members(instruction, mask), np.iinfo(type.dtype)
    identity = {"min": limits.max, "max": limits.min, "and": _FULL_MASK}.get(name, 0)

    def step(threads: Threads) -> None:
        rows, is_member = _across_warp(threads, values(threads), members(threads))
        write(threads, _REDUCTIONS[name].reduce(np.where(is_member, rows, identity), axis=1, dtype=type.dtype))

    return step


@decodes("match")
def _match(instruction: Instruction) -> Step:
    instruction.choice("sync")
    needs_all, (targets, source, mask) = instruction.choice("any", "all") == "all", instruction.operands(3)
    target, _, flag = targets.partition("|")
    write, write_flag = instruction.destination(target, U32), instruction.destination(flag or "_", PRED)
    values, members = instruction.source(source, instruction.type(["b32", "b64"])), _members(instruction, mask)

    def step(threads: Threads) -> None:
        own, peers = values(threads), members(threads)
        rows, is_member = _across_warp(threads, own, peers)
        matches = _masks(is_member & (rows == own[:, None]))
        write(threads, np.where(matches == peers, matches, 0) if needs_all else matches)
        write_flag(threads, matches == peers)

    return step

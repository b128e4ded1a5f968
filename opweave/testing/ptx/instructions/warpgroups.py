"""Hopper's `wgmma`, by which four warps multiply halves that lie in shared memory, swizzled by 128 bytes."""

from __future__ import annotations

import re

import numpy as np

from opweave.testing.ptx.decoding import Instruction, decodes
from opweave.testing.ptx.errors import Fault, SimulationError
from opweave.testing.ptx.instructions.matrices import (
    fragment_writer,
    matrix_reader,
    meet_as_warp,
    multiply_add,
    positions_of,
)
from opweave.testing.ptx.instructions.synchronisation import whole_warps
from opweave.testing.ptx.threads import WARP, Reader, Step, Threads
from opweave.testing.ptx.types import F32, PRED, U64, Type

_WARPGROUP, _ROWS, _DEPTH = 128, 64, 16


def _whole_warpgroups(threads: Threads) -> np.ndarray:
    groups = threads.lanes // _WARPGROUP
    return whole_warps(threads) & (np.bincount(groups)[groups] == _WARPGROUP)


@decodes("wgmma")
def _warpgroup(instruction: Instruction) -> Step:
    form = instruction.choice("mma_async", "fence", "commit_group", "wait_group")
    meet_as_warp(instruction)
    instruction.may_proceed = _whole_warpgroups
    if form == "mma_async":
        return _multiply(instruction)
    operands = instruction.operands(form == "wait_group")
    if form == "wait_group":
        groups_left = instruction.constant(operands[0])
        return lambda threads: threads.batch.shared.wait_for_reads(threads.lanes, groups_left)
    return lambda threads: threads.batch.shared.commit_reads(threads.lanes) if form == "commit_group" else None


def _multiply(instruction: Instruction) -> Step:
    shapes = [it for it in instruction.modifiers if re.fullmatch(r"m64n\d+k16", it)]
    if not shapes or (n := int(instruction.choice(*shapes)[4:-3])) not in range(8, 257, 8):
        raise SimulationError("unknown instruction: wgmma has no such shape for halves")
    instruction.choice("f32")
    type = instruction.type(("f16", "bf16"))
    instruction.choice(type.name)
    in_registers = instruction.operands(7, 8)[1].startswith("{")
    d, a, b, *flags = instruction.operands(7 if in_registers else 8)
    adds, transposes = instruction.source(flags[0], PRED), list(map(instruction.constant, flags[3:]))
    if flags[1:3] != ["1", "1"]:
        raise SimulationError("unknown instruction: wgmma does not negate its factors here")
    if in_registers:
        left = matrix_reader(instruction, a, type, (16, _DEPTH), 2)
    else:
        left = _described(instruction, a, type, _ROWS, transposes[0])
    right = _described(instruction, b, type, n, transposes[-1])
    before = matrix_reader(instruction, d, F32, (16, n), 2)
    write, positions = fragment_writer(instruction, d, F32, 16 * n // WARP), positions_of((16, n), 2)

    def step(threads: Threads) -> None:
        sums = before(threads).reshape(-1, _ROWS, n) if adds(threads).all() else np.zeros(())
        result = multiply_add(left(threads).reshape(-1, _ROWS, _DEPTH), right(threads).mT, sums, type, F32, False)
        write(threads, result.reshape(-1, 16 * n).take(positions, axis=1))

    return step


def _described(instruction: Instruction, operand: str, type: Type, lines: int, is_transposed: int) -> Reader:
    """Reads `lines` by 16 halves for each warpgroup, from where a descriptor says."""
    descriptors = instruction.source(operand, U64)
    # In memory a row is contiguous, and is read in pieces of 8 halves.
    rows, pieces = (_DEPTH, lines // 8) if is_transposed else (lines, _DEPTH // 8)
    row, piece = np.divmod(np.arange(rows * pieces), pieces)

    def read(threads: Threads) -> np.ndarray:
        each = threads.spread(descriptors(threads)).reshape(-1, _WARPGROUP)
        if (is_wrong := (each != each[:, :1]) | (each >> 46 != 1 << 16)).any():
            raise Fault(
                "a warpgroup needs one descriptor, with a swizzle of 128 bytes", threads.lanes, is_wrong.ravel()
            )
        start, leading, stride = ((each[:, :1] >> bit & 0x3FFF).astype(np.int64) * 16 for bit in (0, 16, 32))
        addresses = start + row // 8 * stride + row % 8 * 128 + piece // 8 * leading + piece % 8 * 16
        addresses ^= addresses >> 3 & 0x70
        lanes = threads.lanes.reshape(-1, _WARPGROUP)[:, np.arange(len(row)) % _WARPGROUP]
        matrices = threads.batch.shared.start_read(lanes.ravel(), addresses.ravel())
        matrices = matrices.view(type.dtype).reshape(-1, rows, 8 * pieces)
        return matrices.mT if is_transposed else matrices

    return read

"""Tensor-core instructions. A matrix is spread over the registers of a warp, as a fragment in each thread."""

from __future__ import annotations

from functools import cache

import numpy as np

from opweave.testing.ptx import rounding
from opweave.testing.ptx.decoding import Instruction, decodes
from opweave.testing.ptx.errors import SimulationError
from opweave.testing.ptx.instructions.movement import load, state_space, store
from opweave.testing.ptx.instructions.synchronisation import whole_warps
from opweave.testing.ptx.memory import SLOT_BITS, WINDOWS
from opweave.testing.ptx.threads import WARP, Reader, Step, Threads, Writer
from opweave.testing.ptx.types import B32, F32, F64, RAW, S32, Type

Shape = tuple[int, int]

# For each type of A and B: the shapes (m, n, k), and the types of C and D.
_PRODUCTS = {
    "f16": ([(16, 8, 8), (16, 8, 16)], ("f16", "f32")),
    "bf16": ([(16, 8, 8), (16, 8, 16)], ("f32",)),
    "tf32": ([(16, 8, 4), (16, 8, 8)], ("f32",)),
    "f64": ([(8, 8, 4), (16, 8, 4), (16, 8, 8), (16, 8, 16)], ("f64",)),
    "s8": ([(8, 8, 16), (16, 8, 16), (16, 8, 32)], ("s32",)),
    "u8": ([(8, 8, 16), (16, 8, 16), (16, 8, 32)], ("s32",)),
}
_SHAPES = {f"m{m}n{n}k{k}": (m, n, k) for shapes, _ in _PRODUCTS.values() for m, n, k in shapes}


@cache
def positions_of(shape: Shape, run: int) -> np.ndarray:
    """For each lane, where the elements of its fragment lie in the flattened matrix.

    Every layout of `mma` is made of tiles of 8 rows. Four consecutive lanes share a row, and each holds `run`
    adjacent elements of it. A fragment lists its tiles downwards, then to the right.
    """
    rows, columns = shape
    lane, element = np.arange(WARP)[:, None], np.arange(rows * columns // WARP)
    right, down = np.divmod(element // run, rows // 8)
    return (8 * down + lane // 4) * columns + (4 * right + lane % 4) * run + element % run


def meet_as_warp(instruction: Instruction) -> None:
    instruction.choice("sync")
    instruction.choice("aligned")
    instruction.may_proceed = whole_warps


def _registers(instruction: Instruction, operand: str, type: Type, length: int) -> tuple[list[str], Type]:
    word = type if type in (F32, F64, S32) else B32
    return instruction.elements(operand, length * type.bits // word.bits), word


def _fragment_reader(instruction: Instruction, operand: str, type: Type, length: int) -> Reader:
    """Reads a vector of registers as `length` elements for each lane."""
    names, word = _registers(instruction, operand, type, length)
    readers = [instruction.source(name, word) for name in names]
    return lambda threads: np.stack([threads.spread(read(threads)) for read in readers], axis=1).view(type.dtype)


def fragment_writer(instruction: Instruction, operand: str, type: Type, length: int) -> Writer:
    names, word = _registers(instruction, operand, type, length)
    writers = [instruction.destination(name, word) for name in names]

    def write(threads: Threads, fragments: np.ndarray) -> None:
        words = np.ascontiguousarray(fragments).reshape(-1, length).view(word.dtype)
        for write_word, column in zip(writers, words.T.copy()):
            write_word(threads, column)

    return write


def multiply_add(a: np.ndarray, b: np.ndarray, c: np.ndarray, inputs: Type, result: Type, clamps: bool) -> np.ndarray:
    """Sums in float64 and rounds once. The ISA leaves the order and rounding of the sum to the card."""
    if inputs.name == "tf32":
        a, b = ((x.view(RAW[32]) >> 13 << 13).view(np.float32) for x in (a, b))
    total = a.astype(np.float64) @ b.astype(np.float64) + c.astype(np.float64)
    if result.is_float:
        return rounding.canonical(total.astype(result.dtype))
    return (total.clip(-(2**31), 2**31 - 1) if clamps else total).astype(np.int64).astype(np.int32)


@decodes("mma")
def _multiply(instruction: Instruction) -> Step:
    meet_as_warp(instruction)
    m, n, k = _SHAPES[instruction.choice(*_SHAPES)]
    if [instruction.choice("row", "col"), instruction.choice("row", "col")] != ["row", "col"]:
        raise SimulationError("unknown modifier: the layouts must be .row.col")
    d_type, a_type = instruction.type(("f16", "f32", "f64", "s32")), instruction.type(_PRODUCTS)
    shapes, sums = _PRODUCTS[a_type.name]
    b_type, c_type = instruction.type(("s8", "u8") if a_type.bits == 8 else [a_type.name]), instruction.type(sums)
    if (m, n, k) not in shapes or d_type is not c_type:
        raise SimulationError("unknown instruction: mma has no such shape for these types")
    clamps = d_type is S32 and instruction.flag("satfinite")
    d, *operands = instruction.operands(4)
    run = max(1, 32 // a_type.bits)
    # B is laid out as A is, but transposed.
    a = matrix_reader(instruction, operands[0], a_type, (m, k), run)
    b = matrix_reader(instruction, operands[1], b_type, (n, k), run)
    c = matrix_reader(instruction, operands[2], c_type, (m, n), 2)
    write, positions = fragment_writer(instruction, d, d_type, m * n // WARP), positions_of((m, n), 2)

    def step(threads: Threads) -> None:
        result = multiply_add(a(threads), b(threads).mT, c(threads), a_type, d_type, clamps)
        write(threads, result.reshape(-1, m * n).take(positions, axis=1))

    return step


def matrix_reader(instruction: Instruction, operand: str, type: Type, shape: Shape, run: int) -> Reader:
    """Reads a matrix for each warp."""
    owners = np.argsort(positions_of(shape, run), axis=None).reshape(shape)
    read = _fragment_reader(instruction, operand, type, owners.size // WARP)
    return lambda threads: read(threads).reshape(-1, owners.size).take(owners, axis=1)


@decodes("ldmatrix", "stmatrix")
def _move_matrices(instruction: Instruction) -> Step:
    """Lanes 8i to 8i + 7 give the addresses of the rows of matrix i, which is register i of the fragment."""
    meet_as_warp(instruction)
    instruction.choice("m8n8")
    count, transposes = int(instruction.choice("x1", "x2", "x4")[1]), instruction.flag("trans")
    space, type = state_space(instruction, "shared"), instruction.type(["b16"])
    loads = instruction.opcode == "ldmatrix"
    registers, address = instruction.operands(2)[:: 1 if loads else -1]
    addresses = instruction.address(address, space)
    cells = np.arange(64 * count).reshape(count, 8, 8)
    positions = (cells.mT if transposes else cells).reshape(-1)[positions_of((8 * count, 8), 2)]

    def rows(threads: Threads) -> tuple[np.ndarray, np.ndarray]:
        gives_row = threads.lanes % WARP < 8 * count
        places = threads.spread(addresses(threads))[gives_row]
        return threads.lanes[gives_row], places if space == "shared" else places - (WINDOWS["shared"] << SLOT_BITS)

    def load_rows(threads: Threads) -> None:
        matrices = load(threads, "shared", *rows(threads), 16).view(type.dtype).reshape(-1, cells.size)
        write(threads, matrices.take(positions, axis=1))

    def store_rows(threads: Threads) -> None:
        matrices = read(threads).reshape(-1, cells.size).take(owners, axis=1)
        store(threads, "shared", *rows(threads), matrices.view(np.uint8).reshape(-1, 16))

    if loads:
        write = fragment_writer(instruction, registers, type, 2 * count)
        return load_rows
    read, owners = _fragment_reader(instruction, registers, type, 2 * count), np.argsort(positions, axis=None)
    return store_rows

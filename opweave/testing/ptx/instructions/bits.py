"""Logic, shifts and bit fields."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from opweave.testing.ptx.decoding import Instruction, decodes
from opweave.testing.ptx.threads import Step
from opweave.testing.ptx.types import B32, BITS, INTEGERS, RAW, U32

_LOGIC = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
_FIELD_TYPES = ("u32", "u64", "s32", "s64")
_REVERSED_BYTES = np.array([int(f"{byte:08b}"[::-1], 2) for byte in range(256)], np.uint8)


@decodes(*_LOGIC)
def _logic(instruction: Instruction) -> Step:
    type = instruction.type(("pred", *BITS))
    return instruction.compute(_LOGIC[instruction.opcode], type, type, type)


@decodes("not")
def _not(instruction: Instruction) -> Step:
    type = instruction.type(("pred", *BITS))
    return instruction.compute(np.invert, type, type)


@decodes("cnot")
def _logical_not(instruction: Instruction) -> Step:
    type = instruction.type(BITS)
    return instruction.compute(lambda a: (a == 0).astype(type.dtype), type, type)


@decodes("lop3")
def _truth_table(instruction: Instruction) -> Step:
    type, table = instruction.type(["b32"]), instruction.constant(instruction.operands(5)[4])

    def look_up(a: np.ndarray, b: np.ndarray, c: np.ndarray, _: np.ndarray) -> np.ndarray:
        result = np.zeros(1, np.uint32)
        for row in range(8):
            if table >> row & 1:
                result = result | (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
        return result

    return instruction.compute(look_up, type, type, type, type, type)


@decodes("shl", "shr")
def _shift(instruction: Instruction) -> Step:
    is_left = instruction.opcode == "shl"
    type = instruction.type(BITS if is_left else (*BITS, *INTEGERS))
    shift = np.left_shift if is_left else np.right_shift
    # As in PTX, NumPy's shifts by the whole width leave only the fill.
    return instruction.compute(lambda a, n: shift(a, np.minimum(n, type.bits).astype(type.dtype)), type, type, U32)


@decodes("shf")
def _funnel_shift(instruction: Instruction) -> Step:
    is_left, limit = instruction.choice("l", "r") == "l", _limiter(instruction)

    def shift(low: np.ndarray, high: np.ndarray, amount: np.ndarray) -> np.ndarray:
        n = limit(amount)
        return high << n | low >> (32 - n) if is_left else high << (32 - n) | low >> n

    return instruction.compute(shift, instruction.type(["b32"]), B32, B32, U32)


@decodes("popc")
def _count_ones(instruction: Instruction) -> Step:
    return instruction.compute(lambda a: np.bitwise_count(a).astype(np.uint32), U32, instruction.type(BITS[1:]))


@decodes("clz")
def _count_leading_zeros(instruction: Instruction) -> Step:
    type = instruction.type(BITS[1:])
    return instruction.compute(lambda a: type.bits - _bit_length(a), U32, type)


@decodes("bfind")
def _find_leading_bit(instruction: Instruction) -> Step:
    type, gives_shift = instruction.type(_FIELD_TYPES), instruction.flag("shiftamt")

    def find(a: np.ndarray) -> np.ndarray:
        length = _bit_length(np.where(a < 0, ~a, a))
        return np.where(length == 0, 2**32 - 1, type.bits - length if gives_shift else length - 1)

    return instruction.compute(find, U32, type)


def _bit_length(a: np.ndarray) -> np.ndarray:
    for shift in (1, 2, 4, 8, 16, 32):
        a = a | a >> shift
    return np.bitwise_count(a).astype(np.uint32)


@decodes("brev")
def _reverse(instruction: Instruction) -> Step:
    type = instruction.type(BITS[1:])
    return instruction.compute(lambda a: _REVERSED_BYTES[a.byteswap().view(np.uint8)].view(type.dtype), type, type)


@decodes("bfe")
def _extract_field(instruction: Instruction) -> Step:
    type = instruction.type(_FIELD_TYPES)

    def extract(a: np.ndarray, start: np.ndarray, length: np.ndarray) -> np.ndarray:
        spare = (type.bits - np.minimum(length & 255, type.bits)).astype(type.dtype)
        return a >> (start & 255).astype(type.dtype) << spare >> spare

    return instruction.compute(extract, type, type, U32, U32)


@decodes("bfi")
def _insert_field(instruction: Instruction) -> Step:
    type = instruction.type(BITS[1:])
    one = np.ones(1, RAW[type.bits])

    def insert(field: np.ndarray, base: np.ndarray, start: np.ndarray, length: np.ndarray) -> np.ndarray:
        mask = ((one << (length & 255)) - one) << (start & 255)
        return base & ~mask | field << (start & 255) & mask

    return instruction.compute(insert, type, type, type, U32, U32)


@decodes("bmsk")
def _make_mask(instruction: Instruction) -> Step:
    limit = _limiter(instruction)
    return instruction.compute(lambda a, b: ((1 << limit(b)) - 1) << limit(a), instruction.type(["b32"]), U32, U32)


@decodes("szext")
def _extend(instruction: Instruction) -> Step:
    limit, type = _limiter(instruction), instruction.type(("u32", "s32"))

    def extend(a: np.ndarray, length: np.ndarray) -> np.ndarray:
        spare = (32 - limit(length)).astype(type.dtype)
        return a << spare >> spare

    return instruction.compute(extend, type, type, U32)


def _limiter(instruction: Instruction) -> Callable[[np.ndarray], np.ndarray]:
    """Brings a count of bits into the range of a word."""
    return (lambda n: np.minimum(n, 32)) if instruction.choice("clamp", "wrap") == "clamp" else (lambda n: n & 31)


@decodes("prmt")
def _permute_bytes(instruction: Instruction) -> Step:
    def permute(a: np.ndarray, b: np.ndarray, selectors: np.ndarray) -> np.ndarray:
        pool, result = b.astype(np.uint64) << 32 | a, np.zeros(1, np.uint32)
        for position in range(4):
            selector = selectors >> 4 * position
            byte = (pool >> 8 * (selector & 7)).astype(np.uint32) & 255
            result = result | np.where(selector & 8, (byte >> 7) * 255, byte) << 8 * position
        return result

    return instruction.compute(permute, instruction.type(["b32"]), B32, B32, B32)

"""Integer arithmetic."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from opweave.testing.ptx.decoding import Instruction, decodes
from opweave.testing.ptx.threads import Register, Step, Threads
from opweave.testing.ptx.types import INTEGERS, RAW, S32, SIGNED, TYPES, Type

_CARRY = Register(1)


@decodes("add", "sub", "addc", "subc", types=INTEGERS)
def _add(instruction: Instruction) -> Step:
    type = instruction.type(INTEGERS)
    function = np.add if instruction.opcode.startswith("add") else np.subtract
    if instruction.opcode.endswith("c") or "cc" in instruction.modifiers:
        return _with_carry(instruction, type, function, lambda a, b: (a, b), 2)
    if type is S32 and instruction.flag("sat"):
        return instruction.compute(
            lambda a, b: function(a, b, dtype=np.int64).clip(-(2**31), 2**31 - 1).astype(np.int32), type, type, type
        )
    return instruction.compute(function, type, type, type)


@decodes("mul", "mad", "madc", types=INTEGERS)
def _multiply(instruction: Instruction) -> Step:
    type = instruction.type(INTEGERS)
    part = instruction.choice("lo", "hi") if type.bits == 64 else instruction.choice("lo", "hi", "wide")
    result = type.doubled if part == "wide" else type

    def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return _high_product(a, b, type) if part == "hi" else np.multiply(a, b, dtype=result.dtype)

    if instruction.opcode == "mul":
        return instruction.compute(product, result, type, type)
    if part != "wide" and (instruction.opcode == "madc" or "cc" in instruction.modifiers):
        return _with_carry(instruction, type, np.add, lambda a, b, c: (product(a, b), c), 3)
    return instruction.compute(lambda a, b, c: product(a, b) + c, result, type, type, result)


def _high_product(a: np.ndarray, b: np.ndarray, type: Type) -> np.ndarray:
    if type.bits < 64:
        return (np.multiply(a, b, dtype=type.doubled.dtype) >> type.bits).astype(type.dtype)
    x, y, low = a.view(np.uint64), b.view(np.uint64), 2**32 - 1
    middle = (x >> 32) * (y & low) + ((x & low) * (y & low) >> 32)
    other = (x & low) * (y >> 32) + (middle & low)
    high = (x >> 32) * (y >> 32) + (middle >> 32) + (other >> 32)
    return (high - (a < 0) * y - (b < 0) * x).view(type.dtype)


def _with_carry(instruction: Instruction, type: Type, function: np.ufunc, terms: Callable, count: int) -> Step:
    target, *operands = instruction.operands(1 + count)
    readers = [instruction.source(operand, type) for operand in operands]
    write = instruction.destination(target, type)
    takes_carry, gives_carry = instruction.opcode.endswith("c"), instruction.flag("cc")
    instruction.reads.update([_CARRY] * takes_carry)
    instruction.writes.update([_CARRY] * gives_carry)
    wraps = np.less if function is np.add else np.greater

    def step(threads: Threads) -> None:
        a, b = (term.view(RAW[type.bits]) for term in terms(*[read(threads) for read in readers]))
        partial = function(a, b)
        total = function(partial, threads.registers[_CARRY]) if takes_carry else partial
        write(threads, total)
        if gives_carry:
            threads.registers[_CARRY] = wraps(partial, a) | wraps(total, partial)

    return step


@decodes("div", "rem", types=INTEGERS)
def _divide(instruction: Instruction) -> Step:
    type, wants_quotient = instruction.type(INTEGERS), instruction.opcode == "div"
    # The result of dividing by zero is unspecified. This one is unlikely to be what a program hopes for.
    unspecified = np.array([0x5A5A], type.dtype)

    def divide(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        if type.is_signed:
            result = (a - np.fmod(a, b)) // b if wants_quotient else np.fmod(a, b)
        else:
            result = a // b if wants_quotient else a % b
        return result if b.all() else np.where(b == 0, unspecified, result)

    return instruction.compute(divide, type, type, type)


@decodes("abs", "neg", types=SIGNED)
def _sign(instruction: Instruction) -> Step:
    type = instruction.type(SIGNED)
    return instruction.compute(np.abs if instruction.opcode == "abs" else np.negative, type, type)


@decodes("min", "max", types=INTEGERS)
def _extreme(instruction: Instruction) -> Step:
    type = instruction.type(INTEGERS)
    function = np.minimum if instruction.opcode == "min" else np.maximum
    if type is S32 and instruction.flag("relu"):
        return instruction.compute(lambda a, b: np.maximum(function(a, b), 0), type, type, type)
    return instruction.compute(function, type, type, type)


@decodes("add", "min", "max", types=("s16x2", "u16x2"))
def _packed(instruction: Instruction) -> Step:
    type = instruction.type(("s16x2", "u16x2"))
    function = {"add": np.add, "min": np.minimum, "max": np.maximum}[instruction.opcode]
    if instruction.opcode != "add" and type.is_signed and instruction.flag("relu"):
        return instruction.compute(lambda a, b: np.maximum(function(a, b), 0), type, type, type)
    return instruction.compute(function, type, type, type)


@decodes("sad")
def _absolute_difference(instruction: Instruction) -> Step:
    type = instruction.type(INTEGERS)
    return instruction.compute(lambda a, b, c: np.maximum(a, b) - np.minimum(a, b) + c, type, type, type, type)


@decodes("dp4a")
def _dot_of_bytes(instruction: Instruction) -> Step:
    left, right = instruction.type(("u32", "s32")), instruction.type(("u32", "s32"))

    def bytes_of(word: np.ndarray, type: Type) -> np.ndarray:
        return word[:, None].view(TYPES[f"{type.name[0]}8"].dtype).astype(np.int32)

    return instruction.compute(
        lambda a, b, c: (bytes_of(a, left) * bytes_of(b, right)).sum(axis=1, dtype=np.int32) + c, S32, left, right, S32
    )

"""Comparison and selection."""

from __future__ import annotations

import operator
from collections.abc import Callable

import numpy as np

from opweave.testing.ptx import rounding
from opweave.testing.ptx.decoding import Instruction, decodes
from opweave.testing.ptx.errors import SimulationError
from opweave.testing.ptx.threads import Reader, Step, Threads
from opweave.testing.ptx.types import BITS, FLOATS, HALVES, INTEGERS, PRED, TYPES, WORDS, Type

Relations = dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]]

_EQUALITY: Relations = {"eq": operator.eq, "ne": operator.ne}
_SIGNED: Relations = {**_EQUALITY, "lt": operator.lt, "le": operator.le, "gt": operator.gt, "ge": operator.ge}
_UNSIGNED: Relations = {**_SIGNED, "lo": operator.lt, "ls": operator.le, "hi": operator.gt, "hs": operator.ge}
_FLOAT: Relations = {
    **_SIGNED,
    "ne": lambda a, b: (a < b) | (a > b),
    "equ": lambda a, b: ~((a < b) | (a > b)),
    "neu": operator.ne,
    "ltu": lambda a, b: ~(a >= b),
    "leu": lambda a, b: ~(a > b),
    "gtu": lambda a, b: ~(a <= b),
    "geu": lambda a, b: ~(a < b),
    "num": lambda a, b: ~(np.isnan(a) | np.isnan(b)),
    "nan": lambda a, b: np.isnan(a) | np.isnan(b),
}
_COMBINATIONS: Relations = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}
_COMPARABLE = (*BITS, *INTEGERS, *FLOATS)


@decodes("setp")
def _set_predicate(instruction: Instruction) -> Step:
    type = instruction.type(_COMPARABLE)
    compare, combine = _comparison(instruction, type)
    writers = [instruction.destination(target, PRED) for target in instruction.statement.operands[0].split("|")]
    if len(writers) > 2 or (type.is_packed and len(writers) == 1):
        raise SimulationError("wrong number of predicates")
    if len(writers) == 1:
        return lambda threads: writers[0](threads, combine(threads, compare(threads)))

    def step(threads: Threads) -> None:
        holds = compare(threads)
        results = [combine(threads, result) for result in (holds.T if type.is_packed else (holds, ~holds))]
        for write, result in zip(writers, results):
            write(threads, result)

    return step


@decodes("set")
def _set(instruction: Instruction) -> Step:
    result, type = instruction.type(("u16", "s16", "u32", "s32", "f32", *HALVES)), instruction.type(_COMPARABLE)
    compare, combine = _comparison(instruction, type)
    if type.is_packed and not result.is_float:
        result = TYPES["u16x2"]
    write = instruction.destination(instruction.statement.operands[0], result)
    values = np.array([0, 1 if result.is_float else -1]).astype(result.dtype)
    return lambda threads: write(threads, values.take(combine(threads, compare(threads).T).T))


def _comparison(instruction: Instruction, type: Type) -> tuple[Reader, Callable[[Threads, np.ndarray], np.ndarray]]:
    """The comparison itself, and what merges it with the optional predicate operand."""
    relations = _FLOAT if type.is_float else {"b": _EQUALITY, "s": _SIGNED, "u": _UNSIGNED}[type.name[0]]
    relation, combination = relations[instruction.choice(*relations)], instruction.option(*_COMBINATIONS)
    operands = instruction.operands(4 if combination else 3)
    a, b = instruction.source(operands[1], type), instruction.source(operands[2], type)
    flushes = type.element.name in ("f32", "f16") and instruction.flag("ftz")

    def compare(threads: Threads) -> np.ndarray:
        x, y = a(threads), b(threads)
        return relation(rounding.flush(x), rounding.flush(y)) if flushes else relation(x, y)

    if combination is None:
        return compare, lambda threads, holds: holds
    other = instruction.source(operands[3], PRED)
    return compare, lambda threads, holds: _COMBINATIONS[combination](holds, other(threads))


@decodes("selp")
def _select(instruction: Instruction) -> Step:
    type = instruction.type(WORDS)
    return instruction.compute(_pick, type, type, type, PRED)


@decodes("slct")
def _select_by_sign(instruction: Instruction) -> Step:
    type, chooser = instruction.type(WORDS), instruction.type(("s32", "f32"))
    return instruction.compute(lambda a, b, c: _pick(a, b, c >= 0), type, type, type, chooser)


def _pick(a: np.ndarray, b: np.ndarray, takes_first: np.ndarray) -> np.ndarray:
    return np.where(takes_first, a, b)

"""Floating-point arithmetic. An approximate instruction gives the nearest value, which is within its error bound."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from opweave.opset.rules.external.fma import fma
from opweave.testing.ptx import rounding
from opweave.testing.ptx.decoding import Instruction, decodes
from opweave.testing.ptx.threads import Step
from opweave.testing.ptx.types import F32, F64, FLOATS, HALVES, PRED, RAW, Type

Function = Callable[..., np.ndarray]

_NEAREST: dict[str, Function] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "fma": fma,
    "div": np.divide,
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
}
_AS_FMA: dict[str, Callable[..., tuple[np.ndarray, ...]]] = {
    "add": lambda a, b: (a, np.ones(1), b),
    "sub": lambda a, b: (a, np.ones(1), -b),
    "mul": lambda a, b: (a, b, np.copysign(0.0, a) * np.copysign(1.0, b)),
    "fma": lambda a, b, c: (a, b, c),
}
_APPROXIMATE: dict[str, tuple[Function, tuple[str, ...]]] = {
    "rsqrt": (lambda a: 1 / np.sqrt(a), ("f32", "f64")),
    "sin": (np.sin, ("f32",)),
    "cos": (np.cos, ("f32",)),
    "lg2": (np.log2, ("f32",)),
    "ex2": (np.exp2, ("f32", *HALVES)),
    "tanh": (np.tanh, ("f32", *HALVES)),
}
_TESTS: dict[str, Function] = {
    "finite": np.isfinite,
    "infinite": np.isinf,
    "number": lambda a: ~np.isnan(a),
    "notanumber": np.isnan,
    "normal": lambda a: np.isfinite(a) & (rounding.flush(a) == a),
    "subnormal": lambda a: np.isfinite(a) & (rounding.flush(a) != a),
}


@decodes("add", "sub", "mul", "fma", "mad", types=FLOATS)
def _arithmetic(instruction: Instruction) -> Step:
    type, operation = instruction.type(FLOATS), instruction.opcode.replace("mad", "fma")
    modes = ("rn",) if type.name in HALVES else rounding.MODES
    mode = instruction.choice(*modes) if operation == "fma" else instruction.option(*modes) or "rn"
    function = _rounded(operation, type, mode)
    if type.element.name in ("f32", "f16") and instruction.flag("sat"):
        function = _then(function, rounding.saturate)
    if operation == "fma" and type.name in HALVES and instruction.flag("relu"):
        function = _then(function, rounding.rectify)
    return _compute(instruction, function, type, 3 if operation == "fma" else 2)


@decodes("div", "rcp", "sqrt", types=("f32", "f64"))
def _divide(instruction: Instruction) -> Step:
    type, operation = instruction.type(("f32", "f64")), instruction.opcode
    if type is F64 and operation == "rcp" and instruction.flag("approx"):
        instruction.choice("ftz")
        return instruction.compute(_on_high_words(np.reciprocal), type, type)
    inexact = () if type is F64 else ("approx", "full") if operation == "div" else ("approx",)
    mode = instruction.choice(*rounding.MODES, *inexact)
    function = _rounded(operation, type, "rn" if mode in inexact else mode)
    if operation == "div" and mode == "approx":
        return _compute(instruction, lambda a, b: np.where(abs(b) > 2.0**126, a * np.copysign(0, b), a / b), type, 2)
    return _compute(instruction, function, type, 2 if operation == "div" else 1)


@decodes(*_APPROXIMATE)
def _approximate(instruction: Instruction) -> Step:
    instruction.choice("approx")
    function, types = _APPROXIMATE[instruction.opcode]
    type = instruction.type(types)
    if type is F64:
        return instruction.compute(_on_high_words(function) if instruction.flag("ftz") else function, type, type)
    return _compute(instruction, lambda a: rounding.narrow(function(a.astype(np.float64)), type, "rn"), type, 1)


@decodes("abs", "neg", types=FLOATS)
def _sign(instruction: Instruction) -> Step:
    function = np.abs if instruction.opcode == "abs" else np.negative

    def change_sign(a: np.ndarray) -> np.ndarray:
        # The ISA does not promise to change the sign of a NaN.
        return np.where(np.isnan(a), a, function(a))

    return _compute(instruction, change_sign, instruction.type(FLOATS), 1)


@decodes("copysign")
def _copy_sign(instruction: Instruction) -> Step:
    type = instruction.type(("f32", "f64"))
    return instruction.compute(lambda sign, magnitude: np.copysign(magnitude, sign), type, type, type)


@decodes("min", "max", types=FLOATS)
def _extreme(instruction: Instruction) -> Step:
    type, is_min = instruction.type(FLOATS), instruction.opcode == "min"
    keeps_nan = type is not F64 and instruction.flag("NaN")

    def extreme(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        first_wins = (a < b if is_min else a > b) | (a == b) & (np.signbit(a) == is_min)
        return np.where(first_wins | np.isnan(a if keeps_nan else b), a, b)

    return _compute(instruction, extreme, type, 2)


@decodes("testp")
def _test(instruction: Instruction) -> Step:
    return instruction.compute(_TESTS[instruction.choice(*_TESTS)], PRED, instruction.type(("f32", "f64")))


def _compute(instruction: Instruction, function: Function, type: Type, count: int) -> Step:
    may_flush = type.element.name in ("f32", "f16") or instruction.opcode == "ex2"
    if may_flush and instruction.flag("ftz"):
        unflushed = function
        function = _then(lambda *operands: unflushed(*map(rounding.flush, operands)), rounding.flush)
    return instruction.compute(_then(function, rounding.canonical), type, *[type] * count)


def _then(first: Function, second: Function) -> Function:
    return lambda *operands: second(first(*operands))


def _on_high_words(function: Function) -> Function:
    """The coarse float64 approximations read and write only the upper 32 bits."""

    def high_word(a: np.ndarray) -> np.ndarray:
        return rounding.flush((a.view(RAW[64]) >> 32 << 32).view(np.float64))

    return lambda a: high_word(function(high_word(a)))


def _rounded(operation: str, type: Type, mode: str) -> Function:
    if mode == "rn" and type in (F32, F64):
        return _NEAREST[operation]
    if type is F64:
        return lambda *operands: _directed_double(operation, mode, *operands)

    def through_float64(*operands: np.ndarray) -> np.ndarray:
        wide = [operand.astype(np.float64) for operand in operands]
        if operation not in _AS_FMA:
            # A quotient or root of such short numbers is never so near a boundary that rounding twice matters.
            return rounding.narrow(_NEAREST[operation](*wide), type, mode)
        a, b, c = _AS_FMA[operation](*wide)
        return rounding.rounded_sum(a * b, c, type, mode)

    return through_float64


def _directed_double(operation: str, mode: str, *operands: np.ndarray) -> np.ndarray:
    if operation == "rcp":
        operation, operands = "div", (np.ones(1), *operands)
    elif operation in _AS_FMA:
        operation, operands = "fma", _AS_FMA[operation](*operands)
    nearest = _NEAREST[operation](*operands)
    if operation == "fma" and mode == "rm":
        # Terms that cancel give -0 in this mode alone.
        nearest = -fma(-operands[0], operands[1], -operands[2])
    return rounding.redirect(nearest, rounding.error_signs(operation, nearest, *operands), mode)

"""`cvt`."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from opweave.testing.ptx import rounding
from opweave.testing.ptx.decoding import Instruction, decodes
from opweave.testing.ptx.threads import Step, Threads
from opweave.testing.ptx.types import F32, INTEGERS, Type

Stage = Callable[[np.ndarray], np.ndarray]

_SOURCES = ("u8", "s8", *INTEGERS, "f16", "bf16", "f32", "f64")
_INTEGRAL_MODES = tuple(f"{mode}i" for mode in rounding.MODES)


@decodes("cvt")
def _convert(instruction: Instruction) -> Step:
    result = instruction.type((*_SOURCES, "f16x2", "bf16x2", "tf32"))
    source = instruction.type(_SOURCES if result.name in _SOURCES else ["f32"])
    flushes = F32 in (source, result) and instruction.flag("ftz")
    stages: list[Stage] = [rounding.flush] if flushes and source is F32 else []
    if result.is_float:
        stages += _to_float(instruction, result, source)
        stages += [rounding.flush] if flushes and result is F32 else []
    else:
        stages.append((_float_to_integer if source.is_float else _integer_to_integer)(instruction, result, source))
    target, *operands = instruction.operands(3 if result.is_packed else 2)
    readers = [instruction.source(operand, source, may_be_wider=True) for operand in operands]
    write = instruction.destination(target, result, may_be_wider=not result.is_packed)

    def step(threads: Threads) -> None:
        value = readers[0](threads)
        if len(readers) == 2:
            # The first operand goes to the upper half.
            value = np.stack(np.broadcast_arrays(readers[1](threads), value), axis=1)
        for stage in stages:
            value = stage(value)
        write(threads, value)

    return step


def _integer_to_integer(instruction: Instruction, result: Type, source: Type) -> Stage:
    if not instruction.flag("sat"):
        return lambda a: a.astype(result.dtype)
    to, of = np.iinfo(result.dtype), np.iinfo(source.dtype)
    return lambda a: a.clip(max(to.min, of.min), min(to.max, of.max)).astype(result.dtype)


def _float_to_integer(instruction: Instruction, result: Type, source: Type) -> Stage:
    to_integer = rounding.TO_INTEGER[instruction.choice(*_INTEGRAL_MODES)[:2]]
    instruction.flag("sat")  # It always saturates.
    limits = np.iinfo(result.dtype)
    from_nan = np.array([1 << (result.bits - 1) if 64 in (source.bits, result.bits) else 0]).astype(result.dtype)

    def convert(a: np.ndarray) -> np.ndarray:
        whole = to_integer(a.astype(np.float64))
        inside = np.maximum(whole, limits.min).astype(result.dtype)
        return np.where(np.isnan(whole), from_nan, np.where(whole >= float(limits.max + 1), limits.max, inside))

    return convert


def _to_float(instruction: Instruction, result: Type, source: Type) -> list[Stage]:
    stages = [_rounding(instruction, result, source)]
    if source is F32 and result.element.name in ("f16", "bf16", "tf32"):
        if instruction.flag("relu"):
            stages.append(rounding.rectify)
        if instruction.flag("satfinite"):
            limit = rounding.largest(result)
            stages.append(lambda a: a.astype(np.float32).clip(-limit, limit).astype(result.dtype))
    if result.name in ("f16", "f32", "f64") and instruction.flag("sat"):
        stages.append(rounding.saturate)
    return [*stages, rounding.canonical]


def _rounding(instruction: Instruction, result: Type, source: Type) -> Stage:
    """A conversion must name a rounding if it can be inexact, and must not otherwise."""
    if source is result and (integral := instruction.option(*_INTEGRAL_MODES)):
        return lambda a: rounding.TO_INTEGER[integral[:2]](a.astype(np.float64)).astype(result.dtype)
    if source is result or (source.is_float and source.bits < result.bits):
        return lambda a: a.astype(result.dtype)
    if result.name == "tf32":
        mode = instruction.choice("rna", "rn", "rz")
    elif source.is_float and source.bits == 16:
        mode = instruction.option(*rounding.MODES) or "rn"
    else:
        mode = instruction.choice(*(("rn", "rz") if result.is_packed else rounding.MODES))
    if not source.is_float and source.bits == 64:
        return lambda a: rounding.rounded_sum((a >> 32) * 2.0**32, (a & 2**32 - 1).astype(np.float64), result, mode)
    if result.bits == 64:
        return lambda a: a.astype(np.float64)
    return lambda a: rounding.narrow(a.astype(np.float64), result, mode)

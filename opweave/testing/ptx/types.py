"""PTX's fundamental types, and how each reads the bits of a register."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import ml_dtypes
import numpy as np


@dataclass(frozen=True, eq=False)
class Type:
    name: str
    bits: int
    dtype: np.dtype
    """Of one element. A packed type holds two."""

    @cached_property
    def size(self) -> int:
        return self.bits // 8

    @cached_property
    def is_packed(self) -> bool:
        return self.name.endswith("x2")

    @cached_property
    def is_float(self) -> bool:
        return "f" in self.name

    @cached_property
    def is_signed(self) -> bool:
        return self.name[0] == "s"

    @cached_property
    def element(self) -> Type:
        return TYPES[self.name.removesuffix("x2")]

    @cached_property
    def doubled(self) -> Type:
        return TYPES[f"{self.name[0]}{2 * self.bits}"]


RAW: dict[int, np.dtype] = {1: np.dtype(bool), **{bits: np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)}}
"""How a register of each width is stored."""

TYPES = {
    type.name: type
    for type in (
        Type("pred", 1, RAW[1]),
        *(Type(f"{kind}{bits}", bits, RAW[bits]) for kind in "bu" for bits in (8, 16, 32, 64)),
        *(Type(f"s{bits}", bits, np.dtype(f"int{bits}")) for bits in (8, 16, 32, 64)),
        *(Type(f"f{bits}", bits, np.dtype(f"float{bits}")) for bits in (16, 32, 64)),
        Type("bf16", 16, np.dtype(ml_dtypes.bfloat16)),
        Type("tf32", 32, np.dtype(np.float32)),
        Type("f16x2", 32, np.dtype(np.float16)),
        Type("bf16x2", 32, np.dtype(ml_dtypes.bfloat16)),
        Type("s16x2", 32, np.dtype(np.int16)),
        Type("u16x2", 32, np.dtype(np.uint16)),
    )
}
PRED, B32, U32, S32, U64, F32, F64 = (TYPES[name] for name in ("pred", "b32", "u32", "s32", "u64", "f32", "f64"))

BITS = ("b16", "b32", "b64")
SIGNED = ("s16", "s32", "s64")
INTEGERS = ("u16", "u32", "u64", *SIGNED)
HALVES = ("f16", "bf16", "f16x2", "bf16x2")
FLOATS = ("f32", "f64", *HALVES)
WORDS = (*BITS, *INTEGERS, "f32", "f64")

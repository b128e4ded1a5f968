"""Element types and how they promote."""

from __future__ import annotations

import builtins
from collections.abc import Iterable
from enum import IntEnum
from functools import cached_property, reduce
from typing import Any

import numpy as np


class Kind(IntEnum):
    """Categories of dtype. When operands differ in kind, the higher one decides the result."""

    BOOL = 0
    INTEGER = 1
    FLOAT = 2
    COMPLEX = 3


def _like_bfloat16() -> np.dtype[Any]:
    """A dtype that hashes like the one in ml_dtypes. NumPy hashes the kind, byte order, size, alignment and flags."""
    dtype = np.dtype("V2", copy=True)
    dtype.__setstate__((3, "=", None, None, None, 2, 2, 64))  # type: ignore[attr-defined]
    return dtype


class DType:
    """An element type. There is one instance of each, so `is` compares them.

    `==` and `hash` are those of NumPy's dtype: `float32` equals `np.dtype("f4")`, `np.float32` and `"float32"`.
    """

    # Dtypes are hashed in cache keys. A method of Python's would cost four times as much as a built-in one in a slot.
    __slots__ = ("__dict__", "__hash__", "__weakref__")

    def __init__(self, name: str, ir_name: str) -> None:
        self.name = name
        self.__module__ = "opweave"  # where a pickle finds it by that name
        self.ir_name = ir_name
        family = name.rstrip("0123456789")
        # As in NumPy, but that bfloat16 is a float too, and not the "V" of ml_dtypes.
        self.kind = {"bool": "b", "int": "i", "uint": "u", "complex": "c"}.get(family, "f")
        self.letter = self.kind  # its name in the first release
        self.char = "E" if name == "bfloat16" else np.dtype(name).char
        self.__hash__ = hash(_like_bfloat16() if name == "bfloat16" else np.dtype(name)).__index__  # type: ignore[method-assign]
        self.bits = int(name.removeprefix(family) or 8)
        self.itemsize = self.bits // 8
        self.category = {"b": Kind.BOOL, "f": Kind.FLOAT, "c": Kind.COMPLEX}.get(self.kind, Kind.INTEGER)
        self.is_bool = self.category is Kind.BOOL
        self.is_integer = self.category is Kind.INTEGER
        self.is_float = self.category is Kind.FLOAT
        self.is_complex = self.category is Kind.COMPLEX
        self.is_inexact = self.is_float or self.is_complex
        self.is_half = self.is_float and self.bits == 16
        self.is_signed = self.kind in "ifc"
        self.lowest: Any = False
        self.highest: Any = True
        if self.is_float:
            self.lowest, self.highest = -np.inf, np.inf
        elif self.is_integer:
            self.lowest, self.highest = int(np.iinfo(name).min), int(np.iinfo(name).max)

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        if self is not bfloat16:
            return np.dtype(self.name)
        # Late, because it can take longer to import than this whole package.
        import ml_dtypes

        return np.dtype(ml_dtypes.bfloat16)

    @property
    def dtype(self) -> np.dtype[Any]:
        """What NumPy looks for, as in `np.zeros(n, x.dtype)`."""
        return self.numpy

    @property
    def type(self) -> builtins.type[Any]:
        """NumPy's class for one element, such as `np.float32`."""
        return self.numpy.type

    @property
    def limits(self) -> np.finfo[Any]:
        """Those of a float dtype."""
        if self is not bfloat16:
            return np.finfo(self.numpy)
        import ml_dtypes

        return ml_dtypes.finfo(self.numpy)

    @property
    def working(self) -> DType:
        """The dtype that arithmetic on this one is done in. Halves are only stored, moved and converted."""
        return float32 if self.is_half else self

    @property
    def real(self) -> DType:
        """The dtype of a complex number's parts. Any other dtype is its own."""
        return BY_NAME[f"float{self.bits // 2}"] if self.is_complex else self

    @property
    def complex(self) -> DType:
        """The smallest complex dtype whose parts hold this float dtype."""
        return complex128 if self.real is float64 else complex64

    def __eq__(self, other: object) -> bool:
        if type(other) is DType:
            return self is other
        # NumPy would also take None for float64, and an array for its dtype.
        if not isinstance(other, np.dtype | type | str):
            return NotImplemented
        if isinstance(other, str) and other in BY_NAME:
            return other == self.name
        try:
            described = np.dtype(other)
        except (TypeError, ValueError, SyntaxError):
            return False
        # The name first, so that ml_dtypes is not imported for a comparison with something else.
        return (self is not bfloat16 or described.name == self.name) and described == self.numpy

    def __repr__(self) -> str:
        return f"opweave.{self.name}"

    def __str__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        return self.name

    def cast(self, number: float) -> Any:
        """The Python number that an element of this dtype holds for `number`. Integers wrap."""
        if self.is_bool:
            return bool(number)
        if self.is_integer:
            return (int(number) - self.lowest) % (1 << self.bits) + self.lowest
        with np.errstate(over="ignore"):
            element = self.numpy.type(number)
        return complex(element) if self.is_complex else float(element)

    def encode(self, number: float) -> int:
        """The bits of the element that holds `number`, as a signed integer."""
        return int(np.array(number, self.numpy).view(f"i{self.itemsize}"))


bool_ = DType("bool", "bool")
int8 = DType("int8", "i8")
int16 = DType("int16", "i16")
int32 = DType("int32", "i32")
int64 = DType("int64", "i64")
uint8 = DType("uint8", "u8")
uint16 = DType("uint16", "u16")
uint32 = DType("uint32", "u32")
uint64 = DType("uint64", "u64")
float16 = DType("float16", "f16")
bfloat16 = DType("bfloat16", "bf16")
float32 = DType("float32", "f32")
float64 = DType("float64", "f64")
complex64 = DType("complex64", "c64")
complex128 = DType("complex128", "c128")

# What buffers hold and kernels compute in. The front end keeps a complex number as a pair of floats.
ALL = (bool_, int8, int16, int32, int64, uint8, uint16, uint32, uint64, float16, bfloat16, float32, float64)
BY_NAME = {dtype.name: dtype for dtype in (*ALL, complex64, complex128)}
BY_IR_NAME = {dtype.ir_name: dtype for dtype in ALL}
BY_NUMPY = {dtype.numpy: dtype for dtype in BY_NAME.values() if dtype is not bfloat16}


def as_dtype(spec: object) -> DType:
    """Accept one of our dtypes, or whatever NumPy accepts as one."""
    if isinstance(spec, DType):
        return spec
    if isinstance(spec, str) and spec in BY_NAME:
        return BY_NAME[spec]
    try:
        described = np.dtype(spec)  # type: ignore[call-overload]
    except TypeError:
        raise TypeError(f"{spec!r} is not a dtype") from None
    dtype = BY_NUMPY.get(described) or BY_NAME.get(described.name)
    if dtype is None:
        raise TypeError(f"dtype {described} is not supported; the dtypes are {', '.join(BY_NAME)}")
    return dtype


def integer(bits: int, signed: bool) -> DType:
    return BY_NAME[f"{'int' if signed else 'uint'}{bits}"]


def promote(a: DType, b: DType) -> DType:
    """The Array API's table within a kind; across kinds the higher one wins and keeps its size, as in PyTorch."""
    if a is b:
        return a
    if a.is_complex or b.is_complex:
        return promote(a.real, b.real).complex
    if a.category is not b.category:
        return a if a.category > b.category else b
    if a.is_half and b.is_half:
        return float32
    if a.is_signed == b.is_signed:
        return a if a.bits > b.bits else b
    signed, unsigned = (a, b) if a.is_signed else (b, a)
    if unsigned is uint64:
        raise TypeError(f"no dtype holds both {a} and {b}; cast one of them with astype")
    return integer(max(signed.bits, 2 * unsigned.bits), signed=True)


def result_of(operands: Iterable[DType]) -> DType:
    # Floats first, so that int64 and uint64 beside a float are no error.
    return reduce(promote, sorted(operands, key=lambda dtype: -dtype.category))

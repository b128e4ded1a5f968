"""The elementwise primitives as LLVM instructions. None of them may trap, or leave its result undefined."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from opweave.backends.llvm.builder import Function, Type, Value, constant
from opweave.opset.types.dtypes import DType, float16, float32

_FLOAT_OPCODES = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv", "rem": "frem"}
_FLOAT_INTRINSICS = {"abs": "fabs", "round": "roundeven"} | {
    name: name for name in ("sqrt", "fma", "floor", "ceil", "trunc", "copysign")
}
_FLOAT_PREDICATES = {"eq": "oeq", "ne": "une", "lt": "olt", "le": "ole"}
# Within 2**51 of this number, doubles are one apart, as their bits are.
_SHIFTER, _SHIFTER_BITS = 1.5 * 2.0**52, 0x4338 << 48


def scalar_type(dtype: DType) -> str:
    """In a register. In memory a bool is a byte. A half is its bits."""
    if dtype.is_float and not dtype.is_half:
        return "float" if dtype.bits == 32 else "double"
    return "i1" if dtype.is_bool else f"i{dtype.bits}"


def literal(dtype: DType, number: float, lanes: int = 1) -> Value:
    return constant(Type(scalar_type(dtype), lanes), dtype.encode(number) if dtype.is_half else number)


def elementwise(f: Function, name: str, operands: Sequence[Value], dtype: DType, result: DType) -> Value:
    """`dtype` is that of the last operand."""
    if name == "where":
        return f.select(*operands)
    if name == "convert":
        return _convert(f, operands[0], dtype, result)
    if name == "bitcast":
        return f.cast("bitcast", operands[0], scalar_type(result))
    return _on_floats(f, name, *operands) if dtype.is_float else _on_integers(f, name, dtype, *operands)


def _on_floats(f: Function, name: str, x: Value, *rest: Value) -> Value:
    if name in _FLOAT_OPCODES:
        return f.binary(_FLOAT_OPCODES[name], x, *rest)
    if name in _FLOAT_INTRINSICS:
        return f.intrinsic(_FLOAT_INTRINSICS[name], x, *rest)
    if name in _FLOAT_PREDICATES:
        return f.compare(_FLOAT_PREDICATES[name], x, *rest)
    if name == "neg":
        return f.emit(x.type, f"fneg {x}")
    if name not in ("max", "min"):
        raise ValueError(f"prims.{name} is not an instruction; the pass expand-math must run first")
    if not f.module.triple.startswith("x86"):
        return f.intrinsic(f"{name}imum", x, *rest)
    # The intrinsic also orders the zeros, which takes x86 twice the instructions. The first select gives y on a NaN.
    [y] = rest
    extreme = f.select(f.compare("ogt" if name == "max" else "olt", x, y), x, y)
    return f.select(f.compare("uno", x, x), x, extreme)


def _on_integers(f: Function, name: str, dtype: DType, x: Value, y: Value | None = None) -> Value:
    sign = "s" if dtype.is_signed else "u"
    if y is None:
        if name == "not":
            return f.binary("xor", x, 1 if dtype.is_bool else -1)
        negated = f.binary("sub", constant(x.type, 0), x)
        return negated if name == "neg" else f.intrinsic("smax", x, negated) if dtype.is_signed else x
    if name in ("eq", "ne", "lt", "le"):
        return f.compare(name if name in ("eq", "ne") else sign + name, x, y)
    if name in ("max", "min"):
        return f.binary("or" if name == "max" else "and", x, y) if dtype.is_bool else f.intrinsic(sign + name, x, y)
    if name in ("div", "rem"):
        return _divide(f, name, dtype, x, y)
    if name == "shr" and dtype.is_signed:
        return f.binary("ashr", x, f.intrinsic("umin", y, constant(y.type, dtype.bits - 1)))
    if name in ("shl", "shr"):
        # Unmasked, LLVM would leave the select to PTX's shift, which sees only the low 32 bits of a 64-bit amount.
        shifted = f.binary("shl" if name == "shl" else "lshr", x, f.binary("and", y, dtype.bits - 1))
        return f.select(f.compare("uge", y, dtype.bits), 0, shifted)
    return f.binary(name, x, y)


def _divide(f: Function, name: str, dtype: DType, x: Value, y: Value) -> Value:
    """The hardware traps on a divisor of 0, and on the lowest integer over -1, so both divide by 1 instead."""
    by_zero = unsafe = f.compare("eq", y, 0)
    if dtype.is_signed:
        by_minus_one = f.compare("eq", y, -1)
        unsafe = f.binary("or", by_zero, by_minus_one)
        x = f.select(by_minus_one, f.binary("sub", constant(x.type, 0), x), x)
    return f.select(by_zero, 0, f.binary(("s" if dtype.is_signed else "u") + name, x, f.select(unsafe, 1, y)))


def _convert(f: Function, x: Value, source: DType, target: DType) -> Value:
    if (source, target) == (float16, float32):
        return f.cast("fpext", f.cast("bitcast", x, "half"), "float")
    if (source, target) == (float32, float16):
        return f.cast("bitcast", f.cast("fptrunc", x, "half"), "i16")
    if source.is_half or target.is_half:
        raise ValueError(f"{source} to {target} is not an instruction; the pass expand-math must run first")
    scalar = scalar_type(target)
    if target.is_bool:
        return f.compare("une" if source.is_float else "ne", x, 0)
    if source.is_float and target.is_float:
        return f.cast("fpext" if target.bits > source.bits else "fptrunc", x, scalar)
    # AVX2 converts 64-bit integers one lane at a time.
    is_slow = x.type.lanes > 1 and f.module.triple.startswith("x86") and not f.module.has_avx512
    if target.is_float and is_slow and source.bits == 64:
        return _from_long(f, x, source, scalar)
    if target.is_float:
        return f.cast("sitofp" if source.is_signed else "uitofp", x, scalar)
    if not source.is_float:
        return f.cast("trunc" if target.bits < source.bits else "sext" if source.is_signed else "zext", x, scalar)
    # Through a signed integer that holds the whole range, so that a small negative number wraps as it does in C.
    wide = Type("i32" if target.bits + (not target.is_signed) <= 32 else "i64", x.type.lanes)
    opcode = "fptoui" if target.bits == 64 and not target.is_signed else "fptosi"

    def in_full() -> list[Value]:
        return [f.emit(wide, f"freeze {f.cast(opcode, x, wide.scalar)}")]

    [converted] = _to_long(f, x, in_full) if is_slow and wide.scalar == "i64" and opcode == "fptosi" else in_full()
    return f.cast("trunc", converted, scalar)


def _from_long(f: Function, x: Value, source: DType, scalar: str) -> Value:
    def through_bits() -> list[Value]:
        shifted = f.cast("bitcast", f.binary("add", x, _SHIFTER_BITS), "double")
        return [f.cast("fptrunc", f.binary("fsub", shifted, constant(shifted.type, _SHIFTER)), scalar)]

    excess = f.binary("lshr", f.binary("add", x, 1 << 51), 52) if source.is_signed else f.binary("lshr", x, 51)
    opcode = "sitofp" if source.is_signed else "uitofp"
    is_large = f.any_lane(f.compare("ne", excess, 0))
    return f.choose(is_large, lambda: [f.cast(opcode, x, scalar)], through_bits, is_rare=True)[0]


def _to_long(f: Function, x: Value, in_full: Callable[[], list[Value]]) -> list[Value]:
    def through_bits() -> list[Value]:
        whole = f.cast("fpext", f.intrinsic("trunc", x), "double")
        shifted = f.binary("fadd", whole, constant(whole.type, _SHIFTER))
        return [f.binary("sub", f.cast("bitcast", shifted, "i64"), _SHIFTER_BITS)]

    is_large = f.compare("uge", f.intrinsic("fabs", x), constant(x.type, 2.0**51))
    return f.choose(f.any_lane(is_large), in_full, through_bits, is_rare=True)

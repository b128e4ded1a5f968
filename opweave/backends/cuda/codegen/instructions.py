"""What only a GPU has, as LLVM intrinsics and instructions."""

from __future__ import annotations

from collections.abc import Sequence

from opweave.backends.llvm import arithmetic
from opweave.backends.llvm.builder import I32, VOID, Function, Type, Value, constant
from opweave.opset.types.dtypes import DType, bfloat16, float32

GLOBAL, SHARED = Type("ptr addrspace(1)"), Type("ptr addrspace(3)")
_I16, _FLOAT = Type("i16"), Type("float")
_REGISTERS = {16: "h", 32: "r", 64: "l"}
_WHOLE_WARP = constant(I32, -1)
# The hardware's atomic float32 addition flushes subnormals to zero. Beside a term this large, they round away anyhow.
_DWARFS_SUBNORMALS = 2.0**-100


def special_register(f: Function, name: str) -> Value:
    return f.call(I32, f"llvm.nvvm.read.ptx.sreg.{name}.x")


def thread_anew(f: Function) -> Value:
    """The thread's number, read so that nothing computed from it can be moved out of the loop around it."""
    return assembly(f, I32, "mov.u32 $0, %tid.x;", "=r", effects=True)


def barrier(f: Function) -> None:
    f.call(VOID, "llvm.nvvm.barrier.cta.sync.aligned.all", constant(I32, 0))


def shuffle(f: Function, mode: str, value: Value, whose: Value) -> Value:
    """The instruction moves 32 bits, so a value is widened or cut in two."""

    def moved(word: Value) -> Value:
        return f.call(I32, f"llvm.nvvm.shfl.sync.{mode}.i32", _WHOLE_WARP, word, whose, constant(I32, 31))

    scalar = value.type.scalar
    if scalar in ("double", "i64"):
        bits = f.cast("bitcast", value, "i64")
        halves = (f.cast("trunc", half, "i32") for half in (bits, f.binary("lshr", bits, 32)))
        low, high = (f.cast("zext", moved(half), "i64") for half in halves)
        return f.cast("bitcast", f.binary("or", low, f.binary("shl", high, 32)), scalar)
    if scalar == "float":
        return f.cast("bitcast", moved(f.cast("bitcast", value, "i32")), scalar)
    return f.cast("trunc", moved(f.cast("zext", value, "i32")), scalar)


def widen_half(f: Function, bits: Value, dtype: DType) -> Value:
    if dtype is bfloat16:
        return f.cast("bitcast", f.binary("shl", f.cast("zext", bits, "i32"), 16), "float")
    return assembly(f, _FLOAT, "cvt.f32.f16 $0, $1;", "=f,h", bits)


def narrow_to_half(f: Function, x: Value, dtype: DType) -> Value:
    """As text, because LLVM would fold the conversions around an addition into arithmetic on halves."""
    return assembly(f, _I16, f"cvt.rn.{'bf16' if dtype is bfloat16 else 'f16'}.f32 $0, $1;", "=h,f", x)


def assembly(f: Function, kind: Type, text: str, constraints: str, *operands: Value, effects: bool = False) -> Value:
    clobbering = f"{constraints},~{{memory}}".lstrip(",")
    callee = f'asm sideeffect "{text}", "{clobbering}"' if effects else f'asm "{text}", "{constraints}"'
    return f.call(kind, Value(kind, callee), *operands)


def load_if(f: Function, condition: Value, pointer: Value, kind: Type, bits: int) -> list[Value]:
    """The words of a vector, or else zeros."""
    held, count = Type(f"i{max(bits, 16)}"), kind.lanes
    names = ", ".join(f"${number}" for number in range(count))
    shape, target = (f".v{count}", f"{{{names}}}") if count > 1 else ("", names)
    text = f"@${count} ld.global{shape}.u{bits} {target}, [${count + 1}];"
    constraints = ",".join([f"={_REGISTERS[max(bits, 16)]}"] * count + ["b", "l", *map(str, range(count))])
    operands = condition, f.cast("ptrtoint", pointer, "i64"), *[constant(held, 0)] * count
    together = Type("{" + ", ".join([held.scalar] * count) + "}") if count > 1 else held
    loaded = assembly(f, together, text, constraints, *operands, effects=True)
    words = [f.emit(held, f"extractvalue {loaded}, {number}") for number in range(count)] if count > 1 else [loaded]
    return [f.cast("bitcast", f.cast("trunc", word, f"i{bits}"), kind.scalar) for word in words]


def store_if(f: Function, condition: Value, pointer: Value, words: Sequence[Value], bits: int) -> None:
    """With a predicate. Given a branch, LLVM would move each lane's loads into it, and they would no longer overlap."""
    held = max(bits, 16)
    registers = [f.cast("zext", f.cast("bitcast", word, f"i{bits}"), f"i{held}") for word in words]
    names = ", ".join(f"${number}" for number in range(2, 2 + len(words)))
    shape, source = (f".v{len(words)}", f"{{{names}}}") if len(words) > 1 else ("", names)
    text, constraints = f"@$0 st.global{shape}.b{bits} [$1], {source};", "b,l" + f",{_REGISTERS[held]}" * len(words)
    assembly(f, VOID, text, constraints, condition, f.cast("ptrtoint", pointer, "i64"), *registers, effects=True)


def atomic(f: Function, kind: str, pointer: Value, term: Value, dtype: DType) -> None:
    """Fold `term` into the element at `pointer`."""

    def in_hardware() -> list[Value]:
        opcode = "f" * dtype.is_float + "add" if kind == "add" else "u" * (not dtype.is_signed) + kind
        f.emit(term.type, f'atomicrmw {opcode} {pointer}, {term} syncscope("device") monotonic')
        return []

    if dtype.is_bool:
        with f.when(f.compare("eq", term, int(kind == "max"))):
            f.store(f.cast("zext", term, "i8"), pointer, 1)
    elif dtype.bits == 16 or kind == "mul" or (dtype.is_float and kind != "add"):
        _by_exchange(f, kind, pointer, term, dtype)
    elif dtype is float32:
        is_large = f.compare("uge", f.intrinsic("fabs", term), constant(_FLOAT, _DWARFS_SUBNORMALS))
        f.choose(is_large, in_hardware, lambda: _by_exchange(f, kind, pointer, term, dtype))
    else:
        in_hardware()


def _by_exchange(f: Function, kind: str, pointer: Value, term: Value, dtype: DType) -> list[Value]:
    """Fold with what was seen there, and store the result if that is still there. Otherwise try again."""
    word, register = Type(f"i{dtype.bits}"), _REGISTERS[dtype.bits]
    text, constraints = f"atom.global.cas.b{dtype.bits} $0, [$1], $2, $3;", f"={register},l,{register},{register}"
    first = f.emit(word, f"load volatile {word}, {pointer}, align {dtype.itemsize}")
    with f.count(constant(I32, 0), constant(I32, 1), carried=[first]) as attempt:
        [seen] = attempt.carried
        terms = [
            widen_half(f, x, dtype) if dtype.is_half else f.cast("bitcast", x, term.type.scalar) for x in (seen, term)
        ]
        total = arithmetic.elementwise(f, kind, terms, dtype.working, dtype.working)
        total = narrow_to_half(f, total, dtype) if dtype.is_half else f.cast("bitcast", total, word.scalar)
        operands = f.cast("ptrtoint", pointer, "i64"), seen, total
        attempt.carried = [found] = f.choose(
            f.compare("eq", total, seen),
            lambda: [seen],
            lambda: [assembly(f, word, text, constraints, *operands, effects=True)],
        )
        # After a failure the counter is -1, and so the loop goes round again.
        attempt.counter = f.cast("sext", f.compare("ne", found, seen), "i32")
    return []

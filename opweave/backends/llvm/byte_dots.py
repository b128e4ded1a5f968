"""`sdot` and `usdot`, as Arm's sdot and x86's vpdpbusd. Both instructions add their result to a running sum."""

from __future__ import annotations

from opweave.backends.llvm.builder import Function, Type, Value


def add_dot(f: Function, name: str, total: Value, a: Value, b: Value) -> Value:
    lanes = total.type.lanes
    if name != f.module.byte_dot or lanes < 4 or lanes & (lanes - 1):
        return _byte_by_byte(f, name, total, a, b)
    if lanes * 32 > f.module.vector_bits:
        lower, upper = (
            add_dot(f, name, *(f.shuffle(x, None, half) for x in (total, a, b)))
            for half in (range(lanes // 2), range(lanes // 2, lanes))
        )
        return f.shuffle(lower, upper, range(lanes))
    if name == "usdot":
        # LLVM 22 takes these operands as bytes, and itself rewrites this older form.
        return f.call(total.type, f"llvm.x86.avx512.vpdpbusd.{lanes * 32}", total, a, b)
    bytes_ = Type("i8", 4 * lanes)
    factors = (f.emit(bytes_, f"bitcast {x} to {bytes_}") for x in (a, b))
    return f.call(total.type, f"llvm.aarch64.neon.sdot.{total.type.suffix}.{bytes_.suffix}", total, *factors)


def _byte_by_byte(f: Function, name: str, total: Value, a: Value, b: Value) -> Value:
    for shift in (24, 16, 8, 0):
        left = f.binary("lshr" if name == "usdot" else "ashr", f.binary("shl", a, shift), 24)
        right = f.binary("ashr", f.binary("shl", b, shift), 24)
        total = f.binary("add", total, f.binary("mul", left, right))
    return total

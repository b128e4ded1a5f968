"""Moves the first few lanes of a vector in plain pieces: half of it, a quarter, and so on down to one lane.

Without mask registers, LLVM would branch on every lane, or use a masked store that is microcode on AMD's CPUs.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from opweave.backends.llvm.builder import Function, Type, Value, constant


def _by_bit(
    f: Function, count: Value, bit: int, then: Callable[[], list[Value]], otherwise: Callable[[], list[Value]]
) -> list[Value]:
    if count.is_constant:
        return then() if int(count.text) & bit else otherwise()
    return f.choose(f.compare("ne", f.binary("and", count, bit), 0), then, otherwise)


def _piece(f: Function, pointer: Value, element: str, count: Value, lanes: int) -> Value:
    """Where the piece of so many lanes lies, after all the larger ones."""
    start = int(count.text) & -2 * lanes if count.is_constant else f.binary("and", count, -2 * lanes)
    return f.offset(pointer, element, start)


def store_first(f: Function, value: Value, pointer: Value, count: Value, align: int) -> None:
    """The lanes are a power of two, and `count` is less than them."""

    def store_half(whole: Value, half: int) -> list[Value]:
        f.store(f.shuffle(whole, None, range(half)), _piece(f, pointer, whole.type.scalar, count, half), align)
        return [f.shuffle(whole, None, range(half, 2 * half))]

    def skip_half(whole: Value, half: int) -> list[Value]:
        return [f.shuffle(whole, None, range(half))]

    while half := value.type.lanes // 2:
        [value] = _by_bit(f, count, half, partial(store_half, value, half), partial(skip_half, value, half))


def load_first(f: Function, kind: Type, pointer: Value, count: Value, align: int) -> Value:
    """The same for a load. The other lanes are zero."""

    def joined(low: Value, high: Value) -> list[Value]:
        return [f.joined([low, high]) if low.type.lanes == 1 else f.shuffle(low, high, range(2 * low.type.lanes))]

    def load_before(rest: Value) -> list[Value]:
        return joined(f.load(rest.type, _piece(f, pointer, kind.scalar, count, rest.type.lanes), align), rest)

    value = constant(Type(kind.scalar), 0)
    while (lanes := value.type.lanes) < kind.lanes:
        [value] = _by_bit(f, count, lanes, partial(load_before, value), partial(joined, value, constant(value.type, 0)))
    return value

"""Loads and stores. Lanes that are proven to fill an aligned run of memory move as one access, of up to 128 bits."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import NamedTuple

from xdsl.ir import SSAValue

from opweave.backends.cuda.codegen import instructions
from opweave.backends.cuda.codegen.indexing import Indexes
from opweave.backends.llvm.builder import Function, Type, Value, constant
from opweave.backends.llvm.memory import stored_type
from opweave.ir import gpu
from opweave.ir.core import type_of
from opweave.ir.gpu_tiles import is_swizzled
from opweave.ir.loops import LANE, Access
from opweave.opset.types.expr import Size, evaluate, exact_div, from_terms, product, symbol, terms_of
from opweave.passes.cuda.layouts import WIDEST_ACCESS

# The unit of a swizzled buffer: eight lines of 128 bytes, in which a line's number is xored into its 16-byte pieces'.
SWIZZLE_BYTES, SWIZZLE_LINES = 128, 8


def address_in(f: Function, indexes: Indexes, buffer: SSAValue, pointer: Value, position: Size) -> Value:
    given = type_of(buffer)
    if is_swizzled(buffer):
        pitch = evaluate(given.shape[-1], {})
        period = SWIZZLE_LINES * pitch
        inside = from_terms(
            {atoms: n if atoms else n % period for atoms, n in terms_of(position).items() if n % period}
        )
        if inside != 0:
            index = f.cast("trunc", indexes.value(inside, is_small=True), "i32")
            pointer = f.offset(pointer, "i8", f.cast("sext", _swizzled(f, f.binary("shl", index, 1), 2 * pitch), "i64"))
        position = position - inside
    for part in indexes.parts(position, is_small=indexes.fits(product(given.shape))):
        pointer = f.offset(pointer, stored_type(given.dtype), part)
    return pointer


def _swizzled(f: Function, offset: Value, pitch: int) -> Value:
    """Where a byte of a row-major buffer goes. The units of each eight lines follow each other."""
    line = f.binary("and", f.binary("lshr", offset, pitch.bit_length() - 1), SWIZZLE_LINES - 1)
    unit = f.binary("mul", f.binary("and", offset, pitch - SWIZZLE_BYTES), SWIZZLE_LINES)
    kept = f.binary("and", offset, -SWIZZLE_LINES * pitch | SWIZZLE_BYTES - 1)
    return f.binary("xor", f.binary("or", kept, unit), f.binary("mul", line, SWIZZLE_BYTES + WIDEST_ACCESS))


class _Place(NamedTuple):
    """Where one lane goes, and on what conditions."""

    position: Size
    offset: Value | None
    guards: tuple[Size, ...]


class Transfer:
    """One load or store. `is_constant` says that nothing writes to the buffer while the kernel runs."""

    def __init__(
        self, f: Function, indexes: Indexes, access: Access, operands: Sequence[Sequence[Value]], is_constant: bool
    ) -> None:
        self.f = f
        self.indexes = indexes
        self.access = access
        self.is_constant = is_constant
        [self.buffer] = operands[-1]
        self.dtype, lanes = access.moved.dtype, access.moved.lanes
        self.element = Type(stored_type(self.dtype))
        self.count = product(type_of(access.buffer).shape)
        self.values = () if access.results else operands[0]

        guards = list(access.when) if isinstance(access, gpu.Guarded) else []
        if access.active is not None:
            guards.append(access.active - symbol(LANE))
        positions, *conditions = (indexes.of_lanes(size, lanes) for size in (access.position, *guards))
        offsets = operands[-2] if access.offset else [None]
        self.places = [
            _Place(position, offsets[lane % len(offsets)], tuple(each[lane] for each in conditions))
            for lane, position in enumerate(positions)
        ]

    def load(self) -> list[Value]:
        f, loaded = self.f, dict[_Place, Value]()
        for run in self._runs():
            values = self._read(*self._address(run[0]), len(run))
            loaded.update(zip(run, (f.compare("ne", x, 0) if self.dtype.is_bool else x for x in values)))
        return [loaded[place] for place in self.places]

    def store(self) -> None:
        f, values = self.f, dict(zip(self.places, self.values))
        for run in self._runs():
            self._write(*self._address(run[0]), [f.cast("zext", values[place], self.element.scalar) for place in run])

    def fold(self, kind: str) -> None:
        for place, value in zip(self.places, self.values):
            pointer, condition = self._address(place)
            with self.f.when(condition) if condition else nullcontext():
                instructions.atomic(self.f, kind, pointer, value, self.dtype)

    def _runs(self) -> Iterator[list[_Place]]:
        left = dict.fromkeys(self.places)
        while left:
            run = self._run_around(next(iter(left)), left)
            for place in run:
                del left[place]
            yield run

    def _run_around(self, place: _Place, others: dict[_Place, None]) -> list[_Place]:
        length = 1 if self.access.padded else WIDEST_ACCESS // self.dtype.itemsize
        while length > 1:
            start = place.position - terms_of(place.position).get((), 0) % length
            if length <= len(others) and exact_div(start, length) is not None:
                run = [place._replace(position=start + step) for step in range(length)]
                if all(each in others for each in run):
                    return run
            length //= 2
        return [place]

    def _address(self, place: _Place) -> tuple[Value, Value | None]:
        """A pointer, and whether it may be used."""
        f, indexes, element = self.f, self.indexes, self.element.scalar
        condition = indexes.all_positive(place.guards)
        if self.access.padded:
            position = indexes.wide(place.position)
            position = f.binary("add", place.offset, position) if place.offset else position
            is_inside = f.compare("ult", position, indexes.wide(self.count))
            return f.offset(self.buffer, element, position), f.binary("and", is_inside, condition or 1)
        return address_in(f, indexes, self.access.buffer, self.buffer, place.position), condition

    def _words(self, length: int) -> tuple[Type, int]:
        """The type in which a run moves, and how many elements are packed in each of its words."""
        packed = min(length, max(1, 4 // self.dtype.itemsize))
        word = self.element.scalar if packed == 1 else f"i{8 * self.dtype.itemsize * packed}"
        return Type(word, length // packed), packed

    def _read(self, pointer: Value, condition: Value | None, length: int) -> list[Value]:
        f, (kind, packed), size = self.f, self._words(length), self.dtype.itemsize

        def load() -> list[Value]:
            hint = ", !invariant.load !{}" * self.is_constant
            whole = f.emit(kind, f"load {kind}, {pointer}, align {length * size}{hint}")
            return [f.shuffle(whole, None, [lane]) for lane in range(kind.lanes)] if kind.lanes > 1 else [whole]

        if condition is None:
            words = load()
        elif pointer.type == instructions.GLOBAL:
            words = instructions.load_if(f, condition, pointer, kind, 8 * size * packed)
        else:
            words = f.choose(condition, load, lambda: [constant(Type(kind.scalar), 0)] * kind.lanes)
        if packed == 1:
            return words
        shifted = (f.binary("lshr", word, 8 * size * place) for word in words for place in range(packed))
        return [f.cast("trunc", word, self.element.scalar) for word in shifted]

    def _write(self, pointer: Value, condition: Value | None, values: Sequence[Value]) -> None:
        f, (kind, packed), size = self.f, self._words(len(values)), self.dtype.itemsize
        words = []
        for lane in range(kind.lanes):
            word, *others = (f.cast("zext", value, kind.scalar) for value in values[lane * packed :][:packed])
            for place, other in enumerate(others, 1):
                word = f.binary("or", word, f.binary("shl", other, 8 * size * place))
            words.append(word)
        if condition and pointer.type == instructions.GLOBAL:
            instructions.store_if(f, condition, pointer, words, 8 * size * packed)
            return
        whole = Value(kind, "poison")
        for lane, word in enumerate(words):
            whole = f.emit(kind, f"insertelement {whole}, {word}, i32 {lane}") if kind.lanes > 1 else word
        with f.when(condition) if condition else nullcontext():
            f.store(whole, pointer, len(values) * size)

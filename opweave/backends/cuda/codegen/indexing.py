"""Symbolic integers as LLVM values: in 32 bits where their bounds prove that they fit, and otherwise in 64."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from opweave.backends.llvm.builder import I1, I32, I64, Function, Value, constant
from opweave.backends.llvm.sizes import Sizes
from opweave.ir.loops import LANE
from opweave.opset.types.expr import Opaque, Size, from_terms, substitute, terms_of

Bounds = tuple[float, float]
# Half of the range, so that the sum of two such numbers fits too.
_NARROW_LIMIT = 1 << 30


class Indexes:
    def __init__(self, f: Function) -> None:
        self.f = f
        self._narrow, self._wide = Sizes(f, {}, I32), Sizes(f, {}, I64)
        self._bounds: dict[str, Bounds] = {}
        self._per_lane: dict[str, Size] = {}

    def bind(self, name: str, value: Value, bounds: Bounds) -> None:
        """Make a symbol known from here to the end of the current `scope`."""
        self._bounds[name] = bounds
        self._per_lane.pop(name, None)
        narrow, wide = self.f.cast("trunc", value, "i32"), self.f.cast("sext", value, "i64")
        self._narrow.bind({name: narrow})
        self._wide.bind({name: wide})

    def bind_per_lane(self, name: str, size: Size) -> None:
        self._per_lane[name] = substitute(size, self._per_lane)

    @contextmanager
    def scope(self) -> Iterator[None]:
        with self._narrow.scope(), self._wide.scope():
            yield

    def of_lanes(self, size: Size, lanes: int) -> list[Size]:
        size = substitute(size, self._per_lane)
        return [substitute(size, {LANE: lane}) for lane in range(lanes)]

    def value(self, size: Size, is_small: bool = False) -> Value:
        """An i32 or an i64. `is_small` vouches for the result, and then only what is divided or compared must fit."""
        return (self._narrow if self._is_narrow(size, is_small) else self._wide).scalar(size)

    def _is_narrow(self, size: Size, is_small: bool = False) -> bool:
        return (is_small or self.fits(size)) and self._operands_fit(size)

    def wide(self, size: Size, is_small: bool = False) -> Value:
        return constant(I64, size) if isinstance(size, int) else self.f.cast("sext", self.value(size, is_small), "i64")

    def parts(self, size: Size, is_small: bool) -> list[Value]:
        """Some i64s whose sum is `size`: what needs 64 bits, what was computed in 32, and a constant.

        Added to a pointer in that order, the first is shared by all lanes and the others go into the instructions.
        """
        fixed = terms_of(size).get((), 0)
        narrow = size - fixed
        if not self._is_narrow(narrow, is_small and self.fits(fixed)):
            terms = terms_of(narrow).items()
            narrow = from_terms({atoms: n for atoms, n in terms if self._is_narrow(from_terms({atoms: n}))})
            is_small = False
        parts = (size - fixed - narrow, False), (narrow, is_small), (fixed, False)
        return [self.wide(part, is_small) for part, is_small in parts if part != 0]

    def all_positive(self, guards: Sequence[Size]) -> Value | None:
        """None if they always are."""
        condition = None
        for guard in guards:
            low, high = self.bounds(guard)
            if high <= 0:
                return constant(I1, 0)
            if low <= 0:
                # The guards of neighbouring lanes differ by a constant, and so share the rest.
                fixed = terms_of(guard).get((), 0)
                fixed = fixed if self.fits(fixed) else 0
                holds = self.f.compare("sgt", self.value(guard - fixed), -fixed)
                condition = self.f.binary("and", condition, holds) if condition else holds
        return condition

    def fits(self, size: Size) -> bool:
        low, high = self.bounds(size)
        return low > -_NARROW_LIMIT and high < _NARROW_LIMIT

    def _operands_fit(self, size: Size) -> bool:
        terms = terms_of(size)
        operands = [it for atoms in terms for atom in atoms if isinstance(atom, Opaque) for it in atom.operands]
        factors_fit = all(abs(factor) < _NARROW_LIMIT for factor in terms.values())
        return factors_fit and all(self.fits(operand) and self._operands_fit(operand) for operand in operands)

    def bounds(self, size: Size) -> Bounds:
        low = high = 0.0
        for atoms, factor in terms_of(size).items():
            ends: Sequence[float] = [factor]
            for atom in atoms:
                ends = [a * b if a and b else 0 for a in ends for b in self._atom_bounds(atom)]
            low, high = low + min(ends), high + max(ends)
        return low, high

    def _atom_bounds(self, atom: str) -> Bounds:
        if not isinstance(atom, Opaque):
            return self._bounds[atom]
        (left_low, left_high), (right_low, right_high) = map(self.bounds, atom.operands)
        if atom.function == "min":
            return min(left_low, right_low), min(left_high, right_high)
        return 0, left_high if math.isinf(left_high) else max(left_high, 0) // max(right_low, 1)

"""What a loop draws from one generator, which fills tables before a run and is then put where Python would leave it."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np

from opweave.numpy._hot_loops import functions, samplers
from opweave.numpy._hot_loops.trace import Cursor, Trace
from opweave.numpy._hot_loops.values import Array, Refused, Scalar
from opweave.opset.types import indexing
from opweave.opset.types.dtypes import float64, int64

_LEAST_CAPACITY, _MOST_AT_ONCE = 1 << 16, 1 << 18
_FOR_A_DRAW, _FOR_AN_INTEGER = 400, 1500
# The name of one of NumPy's methods, and its arguments before the size.
Kind = tuple[Any, ...]


class NeedsWords(Exception):
    """`Numbers` cannot serve, and `Words` may."""


def state_holder(generator: Any) -> Any:
    return getattr(generator, "bit_generator", None) or getattr(generator, "_bit_generator", generator)


def family_of(generator: Any) -> str:
    classes = (np.random.Generator, np.random.RandomState, random.Random)
    kind = next(it for it in classes if isinstance(generator, it))
    return f"{kind.__name__} {type(state_holder(generator)).__name__}"


def restorer(generator: Any) -> Callable[[], None]:
    """What puts it back to where it is now."""
    if isinstance(generator, random.Random):
        return partial(generator.setstate, generator.getstate())
    if isinstance(generator, np.random.RandomState):
        return partial(generator.set_state, generator.get_state(legacy=False))
    return partial(setattr, generator.bit_generator, "state", generator.bit_generator.state)


def _table(trace: Trace, table: np.ndarray) -> Array:
    return Array.whole(trace.new_state(trace.builder.table(table)))


class Numbers:
    """A table for each kind of number. If there are several, each iteration must draw them in the same order."""

    def __init__(self, family: str) -> None:
        self.family = family
        self._tables: dict[Kind, tuple[np.ndarray, Array]] = {}
        self.cursors: list[Cursor] = []
        self._order: list[tuple[Kind, int]] | None = []  # None unless every iteration has the same draws

    @property
    def fills_exactly(self) -> bool:
        return self._order is not None

    def take(self, trace: Trace, kind: Kind, size: Any) -> Any:
        shape: Any = () if size is None else tuple(map(trace.integer, size if type(size) in (tuple, list) else [size]))
        if not all(isinstance(it, int) and it > 0 for it in shape) or (count := math.prod(shape)) > _MOST_AT_ONCE:
            raise Refused("it draws many random numbers at once, or a changing count of them")
        if size is not None and not shape:
            raise Refused("it makes an array of rank 0")
        order = [*self._order, (kind, count)] if self._order is not None and trace.depth == 1 else None
        has_others = bool(self._tables.keys() - {kind})
        if not all(isinstance(it, int) for it in kind[1:]) or (has_others and order is None):
            raise NeedsWords
        self._order = order
        if kind not in self._tables:
            capacity = max(_LEAST_CAPACITY, min(64 * count, 16 * _MOST_AT_ONCE))
            table = np.zeros(capacity, (int64 if kind[1:] else float64).numpy)
            self._tables[kind] = table, _table(trace, table)
            self.cursors.append(Cursor(trace, capacity))
        cursor = self.cursors[list(self._tables).index(kind)]
        first = trace.integer(cursor.take(trace, count))
        trace.require(first, cursor.capacity - count - first)
        trace.saved += 0 if has_others else _FOR_AN_INTEGER if kind[1:] else _FOR_A_DRAW
        value = self._tables[kind][1].viewed(shape, (first + indexing.flatten(indexing.identity(shape), shape),)).read()
        return trace.copy(value) if shape else Scalar.of(np.int64 if kind[1:] else float, value)

    def fill(self, generator: Any, iterations: int) -> None:
        """As far as the tables reach."""
        order = self._order or [(kind, 1 << 62) for kind in self._tables]
        if len(self._tables) == 1:
            [(kind, (table, _))] = self._tables.items()
            order, iterations = [(kind, min(iterations * sum(count for _, count in order), len(table)))], 1
        used = dict.fromkeys(self._tables, 0)
        for kind, count in order * iterations:
            table, start = self._tables[kind][0], used[kind]
            if start + count > len(table):
                return
            table[start : start + count], used[kind] = self._drawn(generator, kind, count), start + count

    def repeat(self, generator: Any, iterations: int, used: Sequence[int]) -> None:
        """Draws what some iterations have taken, which has left the cursors at `used`."""
        if self._order:
            self.fill(generator, iterations)
        else:
            self._drawn(generator, next(iter(self._tables)), used[0])

    @staticmethod
    def _drawn(generator: Any, kind: Kind, count: int) -> Any:
        numpys = np.random.Generator if isinstance(generator, np.random.Generator) else np.random.RandomState
        return getattr(numpys, kind[0])(generator, *kind[1:], count)


class Words:
    """The generator's raw output, of which compiled code makes single integers and uniform numbers in any order."""

    fills_exactly = False
    SAMPLERS: ClassVar[Any] = {
        "Generator PCG64": (samplers.pcg_random, samplers.pcg_below),
        "RandomState MT19937": (samplers.twister_random, samplers.legacy_below),
        "Random Random": (samplers.twister_random, samplers.python_below),
    }

    def __init__(self, family: str, trace: Trace, trace_into: Callable[..., Any]) -> None:
        self.family, self._trace_into = family, trace_into
        self._table = np.zeros(_LEAST_CAPACITY, np.uint64)
        self.cursors = [Cursor(trace, len(self._table) - 1), Cursor(trace, 1 << 62)]
        self._state = (_table(trace, self._table), *(Array.whole(it.storage) for it in self.cursors))

    def take(self, trace: Trace, kind: Kind, size: Any) -> Any:
        if size is not None or not (kind[1:] or kind[0] == "random") or self.family not in self.SAMPLERS:
            raise Refused("it draws arrays or normal numbers, where the kinds or the bounds of its draws change")
        uniform, below = self.SAMPLERS[self.family]
        self.cursors[0].per_iteration += 2
        if not kind[1:]:
            return self._trace_into(uniform, self._state, 40 if self.family == "Random Random" else _FOR_A_DRAW)
        low, count = Scalar.of(int, kind[1]), kind[2] - kind[1]
        trace.require(count - 1, samplers.LARGEST_COUNT - count)
        drawn = self._trace_into(below, (*self._state, Scalar.of(int, count)), _FOR_AN_INTEGER)
        return Scalar.of(np.int64, trace.tensor(functions.operate(trace, np.add, (low, drawn)), int64))

    def fill(self, generator: Any, iterations: int) -> None:
        self._table[1:] = self._drawn(generator, len(self._table) - 1)
        if self.family == "Generator PCG64":
            state = generator.bit_generator.state
            self._table[0] = state["has_uint32"] * (state["uinteger"] + 1)

    def repeat(self, generator: Any, iterations: int, used: Sequence[int]) -> None:
        self._drawn(generator, used[0])
        if self.family == "Generator PCG64":
            spare, bits = int(self._table[0]) + used[1], generator.bit_generator
            bits.state |= {"has_uint32": int(spare > 0), "uinteger": max(spare - 1, 0)}

    @staticmethod
    def _drawn(generator: Any, count: int) -> np.ndarray:
        if isinstance(generator, random.Random):
            return np.frombuffer(generator.getrandbits(32 * count).to_bytes(4 * count, "little"), "<u4")
        return state_holder(generator).random_raw(count)


Stream = Numbers | Words

"""Random numbers. The program's own generator draws them before a run, and is then put where Python would have left it.

A generator that gives several kinds of number must be asked in the same order in each iteration.
"""

from __future__ import annotations

import importlib
import math
import random
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opweave.numpy._hot_loops import functions
from opweave.numpy._hot_loops.trace import Cursor, Trace
from opweave.numpy._hot_loops.values import Array, Refused, Scalar
from opweave.opset.types import indexing
from opweave.opset.types.dtypes import float64, int64

_LEAST_CAPACITY, _MOST_AT_ONCE = 1 << 16, 1 << 18
_FOR_A_DRAW = 400
_OURS: Any = importlib.import_module("opweave.numpy.random")
GENERATORS = (np.random.Generator, np.random.RandomState, _OURS.Generator, _OURS.RandomState)
# The name of a method that gives an array, and its arguments before the size.
Kind = tuple[Any, ...]


def state_holder(generator: Any) -> Any:
    return getattr(generator, "bit_generator", None) or getattr(generator, "_bit_generator", generator)


def _drawn(generator: Any, kind: Kind, count: int) -> Any:
    if isinstance(generator, random.Random):
        return [generator.random() for _ in range(count)]
    numpys = np.random.Generator if isinstance(generator, np.random.Generator) else np.random.RandomState
    return getattr(numpys, kind[0])(generator, *kind[1:], count)


def restorer(generator: Any) -> Callable[[], None]:
    """What puts it back to where it is now."""
    if isinstance(generator, random.Random):
        return partial(generator.setstate, generator.getstate())
    if isinstance(generator, np.random.RandomState):
        return partial(generator.set_state, generator.get_state(legacy=False))
    return partial(setattr, generator.bit_generator, "state", generator.bit_generator.state)


class Stream:
    """What a loop draws from one generator. Each kind of number is read from a table."""

    def __init__(self, generator: Any) -> None:
        self.is_legacy = not isinstance(generator, np.random.Generator)
        self.tables: dict[Kind, tuple[np.ndarray, Array, Cursor]] = {}
        # The draws of an iteration, if each has the same ones.
        self.order: list[tuple[Kind, int]] | None = []

    @property
    def cursors(self) -> list[Cursor]:
        return [cursor for _, _, cursor in self.tables.values()]

    def take(self, trace: Trace, kind: Kind, size: Any) -> Any:
        shape: Any = () if size is None else tuple(map(trace.integer, size if type(size) in (tuple, list) else [size]))
        if not all(isinstance(it, int) and it > 0 for it in shape) or (count := math.prod(shape)) > _MOST_AT_ONCE:
            raise Refused("it draws many random numbers at once, or a changing count of them")
        if size is not None and not shape:
            raise Refused("it makes an array of rank 0")
        order = [*self.order, (kind, count)] if self.order is not None and trace.depth == 1 else None
        if order is None and self.tables.keys() - {kind}:
            raise Refused("it draws several kinds of random number, in a branch or an inner loop")
        self.order = order
        if kind not in self.tables:
            table = np.zeros(
                max(_LEAST_CAPACITY, min(64 * count, 16 * _MOST_AT_ONCE)), (int64 if kind[1:] else float64).numpy
            )
            self.tables[kind] = (
                table,
                Array.whole(trace.new_state(trace.builder.table(table))),
                Cursor(trace, len(table)),
            )
        _, numbers, cursor = self.tables[kind]
        first = trace.integer(cursor.take(trace, count))
        trace.require(first, cursor.capacity - count - first)
        trace.saved += _FOR_A_DRAW * (1 if len(self.tables) == 1 else -1)
        value = numbers.viewed(shape, (first + indexing.flatten(indexing.identity(shape), shape),)).read()
        return trace.copy(value) if shape else Scalar.of(np.int64 if kind[1:] else float, value)

    def fill(self, generator: Any, iterations: int) -> None:
        """As far as the tables reach."""
        order = self.order or [(kind, 1 << 62) for kind in self.tables]
        if len(self.tables) == 1:
            [(kind, (table, _, _))] = self.tables.items()
            count = min(iterations * sum(count for _, count in order), len(table))
            table[:count] = _drawn(generator, kind, count)
            return
        used = dict.fromkeys(self.tables, 0)
        for kind, count in order * iterations:
            table, start = self.tables[kind][0], used[kind]
            if start + count > len(table):
                return
            table[start : start + count], used[kind] = _drawn(generator, kind, count), start + count

    def repeat(self, generator: Any, iterations: int, count: int) -> None:
        """Draws what some iterations have used: `count` numbers, if they are of one kind."""
        if self.order:
            self.fill(generator, iterations)
        else:
            _drawn(generator, next(iter(self.tables)), count)


def _scaled(trace: Trace, x: Any, scale: Any, offset: Any = None) -> Any:
    scale = _as_float(trace, scale)
    trace.fail_if(~((scale.data >= 0) & (scale.data < math.inf) & (1 / scale.data > 0)))
    result = functions.operate(trace, np.multiply, (scale, x))
    return result if offset is None else functions.operate(trace, np.add, (_as_float(trace, offset), result))


def _as_float(trace: Trace, x: Any) -> Any:
    return Scalar.of(float, trace.tensor(x, float64))


def _random(stream: Stream, trace: Trace, size: Any = None) -> Any:
    return stream.take(trace, ("random",), size)


def _uniform(stream: Stream, trace: Trace, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    width = functions.operate(trace, np.subtract, (_as_float(trace, high), _as_float(trace, low)))
    return _scaled(trace, _random(stream, trace, size), width, low)


def _standard_normal(stream: Stream, trace: Trace, size: Any = None) -> Any:
    return stream.take(trace, ("standard_normal",), size)


def _normal(stream: Stream, trace: Trace, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return _scaled(trace, _standard_normal(stream, trace, size), scale, loc)


def _exponential(stream: Stream, trace: Trace, scale: Any = 1.0, size: Any = None) -> Any:
    return _scaled(trace, stream.take(trace, ("standard_exponential",), size), scale)


def _integers(stream: Stream, trace: Trace, low: Any, high: Any = None, size: Any = None) -> Any:
    low, high = map(trace.integer, (0, low) if high is None else (low, high))
    if not (isinstance(low, int) and isinstance(high, int) and -(1 << 61) < low < high < 1 << 61):
        raise Refused("it draws integers between bounds that change")
    drawn = stream.take(trace, ("randint" if stream.is_legacy else "integers", low, high), size)
    return Scalar.of(int, drawn.data) if stream.is_legacy and size is None else drawn


METHODS: dict[str, Callable[..., Any]] = {
    "exponential": _exponential,
    "integers": _integers,
    "normal": _normal,
    "rand": lambda stream, trace, *shape: _random(stream, trace, shape or None),
    "randint": _integers,
    "randn": lambda stream, trace, *shape: _standard_normal(stream, trace, shape or None),
    "random": _random,
    "random_sample": _random,
    "standard_normal": _standard_normal,
    "uniform": _uniform,
}


def hidden_generator(function: Any) -> Any:
    """The generator behind a function such as `np.random.rand`, or None."""
    name = getattr(function, "__name__", None)
    if function is random.random or function is random.uniform:
        return vars(random)["_inst"]
    if type(name) is str and name in METHODS and any(function is getattr(it, name, None) for it in (np.random, _OURS)):
        return np.random.rand.__self__  # type: ignore[attr-defined]
    return None

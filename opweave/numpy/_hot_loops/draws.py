"""The methods of random generators, in terms of the few kinds of number that a stream gives."""

from __future__ import annotations

import importlib
import math
import random
from collections.abc import Callable
from typing import Any

import numpy as np

from opweave.numpy._hot_loops import functions
from opweave.numpy._hot_loops.streams import Stream
from opweave.numpy._hot_loops.trace import Trace
from opweave.numpy._hot_loops.values import Refused, Scalar, kinds_of
from opweave.opset.types.dtypes import float64

_OURS: Any = importlib.import_module("opweave.numpy.random")
_GENERATORS = (np.random.Generator, np.random.RandomState, _OURS.Generator, _OURS.RandomState, random.Random)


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
    trace.require(high - low - 1, low + (1 << 61), (1 << 61) - high)
    is_new = stream.family.startswith("Generator")
    drawn = stream.take(trace, ("integers" if is_new else "randint", low, high), size)
    return drawn if is_new or size is not None else Scalar.of(int, drawn.data)


def _pythons_randint(stream: Stream, trace: Trace, a: Any, b: Any) -> Any:
    return _integers(stream, trace, a, Scalar.of(int, trace.integer(b) + 1))


_NUMPYS: dict[str, Callable[..., Any]] = {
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
_PYTHONS: dict[str, Callable[..., Any]] = {
    "randint": _pythons_randint,
    "random": lambda stream, trace: _random(stream, trace),
    "randrange": lambda stream, trace, start, stop=None, /: _integers(stream, trace, start, stop),
    "uniform": lambda stream, trace, a, b: _uniform(stream, trace, *_plain(a, b)),
}


def _plain(*numbers: Any) -> tuple[Any, ...]:
    """Python's `uniform` gives the type of its arguments."""
    if not all(kinds_of(it) <= {int, float} for it in numbers):
        raise Refused("it gives `uniform` a number of NumPy's")
    return numbers


def method(generator: Any, name: str) -> Callable[..., Any] | None:
    """It takes a stream, the trace, and the call's arguments."""
    if type(generator) not in _GENERATORS or not hasattr(generator, name):
        return None
    return (_PYTHONS if type(generator) is random.Random else _NUMPYS).get(name)


def hidden_generator(function: Any) -> Any:
    """The generator behind a function such as `np.random.rand`, or None."""
    name = getattr(function, "__name__", None)
    if type(name) is str and name in _PYTHONS and function is getattr(random, name):
        return function.__self__
    if type(name) is str and name in _NUMPYS and any(function is getattr(it, name, None) for it in (np.random, _OURS)):
        return np.random.rand.__self__  # type: ignore[attr-defined]
    return None

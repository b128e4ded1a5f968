"""Decides which sizes of a graph are compiled in, and which arrive at run time.

Graphs that differ only in their sizes are a family. Its first member is compiled for its exact sizes. After that, a
size that has ever changed becomes a symbol, and sizes that have always been equal share one. That pattern is all that
the compiler is told, so a plan is right for any member that fits its pattern.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from opweave.opset.graph import Graph
from opweave.opset.types.expr import Size, symbol
from opweave.runtime.cache.bounded import BoundedCache
from opweave.runtime.plan.programs import Loaded
from opweave.runtime.settings import Execution

# An entry is a constant, or the name of a symbol.
Pattern = tuple[int | str, ...]

# The length of rows stays a constant up to 4 from so many elements, and up to 16 from so many rows.
_NARROW, _NARROW_MATTERS_FROM = 4, 1 << 16
_SHORT, _SHORT_MATTERS_FROM = 16, 1 << 14
# With this many different sizes, as in a ragged concatenation, exact sizes would mean a kernel for each.
_MOST_CONSTANTS = 24
# A network's layers have many sizes too, and its products are tiled far better when they are known.
_MORE_CONSTANTS_PER_PRODUCT, _MOST_PRODUCTS = 2, 64
# Small members compile nothing. This many of them are evidence that the sizes will keep changing.
_SETTLED_AFTER = 4


class Family:
    def __init__(self, graph: Graph) -> None:
        products = sum("contraction" in step.op.tags for step in graph.steps)
        self._most_constants = _MOST_CONSTANTS + _MORE_CONSTANTS_PER_PRODUCT * min(products, _MOST_PRODUCTS)
        self.programs: dict[Pattern, Loaded] = {}
        self.work = 0  # what its members have done without a program; see `budget`
        self.latest = 0  # the identity of the plan that last ran one of them for symbolic sizes
        self._pattern: Pattern = ()
        self._members: set[tuple[int, ...]] = set()

    def meet(self, sizes: tuple[int, ...]) -> None:
        self._pattern = _widened(self._pattern, sizes) if self._members else sizes
        if len(self._members) < _SETTLED_AFTER:
            self._members.add(sizes)

    def compiled_for(self, sizes: tuple[int, ...]) -> Pattern | None:
        return next((pattern for pattern in self.programs.copy() if bind(pattern, sizes) is not None), None)

    def pattern_for(self, sizes: tuple[int, ...]) -> Pattern:
        """The pattern to compile a member with. It fits, whatever other threads have met since this member."""
        is_first = not self.programs and len(self._members) < _SETTLED_AFTER
        pattern = sizes if is_first else _widened(self._pattern, sizes)
        if len({entry for entry in pattern if isinstance(entry, int)}) > self._most_constants:
            pattern = without_history(sizes)
        self._pattern = pattern
        return pattern


def _widened(pattern: Pattern, sizes: tuple[int, ...]) -> Pattern:
    if bind(pattern, sizes) is not None:
        return pattern
    return _named([old if old == new else (old, new) for old, new in zip(pattern, sizes)])


def without_history(sizes: Sequence[int]) -> Pattern:
    """Every size a symbol, and equal sizes the same one."""
    return _named([(size,) for size in sizes])


def _named(classes: Sequence[Any]) -> Pattern:
    names: dict[Any, str] = {}
    return tuple(key if isinstance(key, int) else names.setdefault(key, f"s{len(names)}") for key in classes)


def bind(pattern: Pattern, sizes: Sequence[int]) -> dict[str, int] | None:
    """The values of the pattern's symbols, if the sizes fit it."""
    values: dict[str, int] = {}
    for entry, size in zip(pattern, sizes):
        if size != (entry if isinstance(entry, int) else values.setdefault(entry, size)):
            return None
    return values


_families: BoundedCache[tuple[Graph, str, Execution], Family] = BoundedCache(1 << 17)


def _is_tall_and_narrow(shape: tuple[int, ...]) -> bool:
    if shape[-1] <= _NARROW:
        return math.prod(shape) >= _NARROW_MATTERS_FROM
    return shape[-1] <= _SHORT and math.prod(shape[:-1]) >= _SHORT_MATTERS_FROM


class Member:
    """A graph, taken apart into what its family shares and its own sizes."""

    def __init__(self, graph: Graph, device: str, execution: Execution) -> None:
        # These change the code too much to be symbols: 0 and 1, and the length of the rows of a tall, narrow tensor.
        shapes: list[Any] = [graph.shape_of(number) for number in range(len(graph.inputs) + len(graph.steps))]
        fixed = {-1, 0, 1, *(shape[-1] for shape in shapes if shape and _is_tall_and_narrow(shape))}
        sizes: list[int] = []

        def taken_out(size: int) -> Any:
            return size if size in fixed else sizes.append(size)

        self._skeleton = graph.map_sizes(taken_out)
        self.sizes = tuple(sizes)
        key = (self._skeleton, device, execution._replace(threads=None, packed_bytes=0))
        self.family = _families.get(key) or _families.remember(key, Family(graph), len(graph.steps) + 16)

    def graph_with(self, pattern: Pattern) -> Graph:
        entries = iter(pattern)

        def put_back(size: int | None) -> Size:
            entry = next(entries) if size is None else size
            return entry if isinstance(entry, int) else symbol(entry)

        return self._skeleton.map_sizes(put_back)

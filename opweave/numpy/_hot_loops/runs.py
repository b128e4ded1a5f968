"""Traces a loop where the program has got to, and runs some of its iterations on the program's own variables."""

from __future__ import annotations

import ast
import ctypes
import itertools
import random
from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from opweave.numpy._array import evaluated, ndarray, owner_of
from opweave.numpy._hot_loops import draws, fields, merges, syntax
from opweave.numpy._hot_loops.expressions import Frame
from opweave.numpy._hot_loops.functions import Range
from opweave.numpy._hot_loops.liveness import Liveness, Names, assigned_in, rebound_in
from opweave.numpy._hot_loops.outside import MISSING, Memory, Reads, Scope
from opweave.numpy._hot_loops.statements import Items, Statements, UsualCount
from opweave.numpy._hot_loops.trace import SYMBOL_LIMIT, Trace
from opweave.numpy._hot_loops.values import (
    KINDS,
    Array,
    Dead,
    Refused,
    Scalar,
    common_dtype,
    is_number,
    kinds_of,
    leaves,
)
from opweave.opset import flow, prims
from opweave.opset.builder import Value
from opweave.opset.types.expr import product
from opweave.opset.types.tensors import tensor_type
from opweave.runtime.memory.buffers import ForeignBuffer, address_of, direct
from opweave.runtime.plan.flow_plans import flow_plan
from opweave.runtime.plan.plans import Plan
from opweave.runtime.settings import active


def _wanted_afterwards(hooked: syntax.Hooked, scope: Scope) -> Names:
    """The loop's variables whose values the program may see once it has ended."""
    loop, function, assigned = *hooked, assigned_in(hooked.loop)
    if not isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef):
        return assigned
    if others := assigned - {*scope.code.co_varnames, *scope.code.co_cellvars}:
        raise Refused(f"it assigns `{min(others)}`, which is not the function's own")
    return assigned & (Liveness(function.body).at_head[loop] | set(scope.code.co_cellvars))


class CompiledLoop:
    """For one set of types and constants.

    It carries only the variables that an iteration reads from the one before. If the program could see any other, it
    `needs_python` to run one more iteration, which gives them their values.
    """

    def __init__(
        self, hooked: syntax.Hooked, scope: Scope, history: dict[Any, int | None], usual_count: UsualCount
    ) -> None:
        self.settings = active.get().settings
        self._plan: Plan | None = None
        wanted, kept = _wanted_afterwards(hooked, scope), Names()
        self._fields: dict[str, fields.Field] = {}
        while True:
            tracer = Statements(Reads(Trace(), scope, history), self._fields, usual_count)
            try:
                region, carried = self._trace(hooked.loop, tracer, kept)
            except fields.FoundField:
                continue
            values = tracer.variables
            # Python's last iteration might leave these as they were.
            if not (unsure := {it for it in wanted - carried - kept if not merges.is_assigned(values[it])}):
                break
            kept |= unsure
        if lost := [name for name in carried | kept if type(values[name]) is Dead]:
            raise Refused(f"`{min(lost)}` has no value yet")
        results = {
            name: values[name] for name in sorted(carried) if not merges.is_same(values[name], self._initial[name])
        }
        self._last_items = _last_items(tracer, results)
        results = {name: it for name, it in results.items() if name not in self._last_items}
        self.needs_python = self._has_unsure_types(hooked.loop, results) or bool(wanted - carried)
        self.side_exits, self.nanoseconds = tracer.side_exits, tracer.trace.saved / self._typical_count
        self.inner_keys = list(filter(None, map(syntax.key_of, tracer.loops)))
        self.may_fail = tracer.trace.has_checks
        self._finish(tracer, region, results)

    def _trace(self, loop: ast.For, tracer: Statements, kept: Names) -> tuple[flow.Region, Names]:
        reads, trace, scope = tracer.reads, tracer.trace, tracer.reads.objects[0]
        liveness, assigned = Liveness([loop], kept), assigned_in(loop)
        tracer.frames.append(Frame(scope.code.co_filename, {}, assigned, reads.variable, liveness))
        with tracer.at(loop):
            live = liveness.at_head[loop]
            carried = Names(it for it in assigned & live if scope.find(it) is not MISSING and it in scope.locals)
            for name in sorted(carried):
                is_updated_in_place = name not in rebound_in(loop) and type(scope.find(name)) not in KINDS
                if is_updated_in_place:
                    tracer.variables[name] = reads.variable(name)
                else:
                    tracer.variables[name] = reads.carried(0, name, attrgetter("locals"), assigned - live)
            self._owners = {name: field.owner(reads) for name, field in self._fields.items()}
            for name, field in self._fields.items():
                tracer.variables[name] = reads.carried(self._owners[name], field.key, fields.entries, Names())
            self._initial = dict(tracer.variables)
            items = self._items(tracer, scope)
            region = tracer.loop(loop, items, live, (ast.Continue,))
            if any(it.written_at >= it.frozen_from for it in trace.storages):
                raise Refused("it writes to an array that a variable holds only in some iterations")
        return region, carried.union(self._fields)

    def _items(self, tracer: Statements, scope: Scope) -> Items:
        """A run takes any part of the loop's range. The ends of all of it tell which indexes need no check."""
        reads, trace, subject, step = tracer.reads, tracer.trace, scope.subject, scope.range.step
        if max(abs(scope.whole.start), abs(scope.whole.stop)) > SYMBOL_LIMIT or reads.part("range.step") != step:
            raise Refused("its range is too long, or changes its step")
        start, stop = (trace.integer(reads.part(f"whole.{it}")) for it in ("start", "stop"))
        first = reads.symbol(
            0, "first", lambda it: it.range[0], *((start, stop - 1) if step > 0 else (stop + 1, start))
        )
        last = reads.symbol(0, "last", lambda it: it.range[-1], *((first, stop - 1) if step > 0 else (stop + 1, first)))
        reads.get(0, "kind of subject", lambda it: type(it.subject))
        is_zipped, parts = hasattr(subject, "operands") and type(subject) is not ndarray, []
        if subject is not None and type(subject) is not range:
            parts = list(map(tracer.items, reads.part("subject.operands") if is_zipped else [reads.part("subject")]))
        self._typical_count = max(1, (abs(trace.estimate(last - first)) + 1) / abs(step))

        def item(at: Any) -> Any:
            self._to_the_last = last - at
            found = tuple(it.item(it.range.start + it.range.step * at) for it in parts if it.range)
            return found if subject is None or is_zipped else found[0] if found else Scalar.of(int, at)

        return Items(Range(first, last + (1 if step > 0 else -1), step), item)

    @staticmethod
    def _has_unsure_types(loop: ast.For, results: dict[str, Any]) -> bool:
        """A number of one of several types can stand in only where Python's next iteration is about to replace it."""
        unsure = {name for name, it in results.items() if is_number(it) and len(kinds_of(it)) > 1}
        after_the_test = loop.body[syntax.subject_of(loop) is None :]
        if lasting := unsure & Liveness(after_the_test, Names(unsure)).at_start:
            raise Refused(f"the type of `{min(lasting)}` depends on the data")
        return bool(unsure)

    def _finish(self, tracer: Statements, region: flow.Region, results: dict[str, Any]) -> None:
        reads, trace = tracer.reads, tracer.trace
        self._appended = {read: it for read, it in tracer.appended.items() if it.cursor.is_used}
        self._streams = {read: it for read, it in tracer.streams.items() if any(c.is_used for c in it.cursors)}
        self._cursors = [it.cursor for it in self._appended.values()]
        self._cursors += [cursor for it in self._streams.values() for cursor in it.cursors if cursor.is_used]
        self._columns = [column for it in self._appended.values() for column in it.columns]
        storages = list(dict.fromkeys(it.storage for it in reads.arrays))
        written = [it for it in storages if it.version is not it.original]
        storages = written + [it for it in storages if it not in written]
        # With checks, the iteration that Python is to run must be known to go through to its end.
        self.looks_ahead = self.needs_python and self.may_fail
        finals = [
            *(it.version for it in written),
            *(it.read() if type(it) is Array else it.data for it in results.values()),
            *(it.storage.version for it in self._cursors),
            *(it.version for it in self._columns),
        ]
        if self.looks_ahead and finals:
            finals = self._before_the_last_iteration(trace, region, finals)
        inputs = [*(it.original for it in storages), *reads.tensors.values()]
        self.graph = trace.builder.graph(
            finals,
            [*(it.handle for it in inputs if it is not None), *trace.builder.tables],
            [*reads.symbols.values(), *(str(it.offset) for it in reads.arrays if not isinstance(it.offset, int))],
        )
        self._guards, self._symbols, self._tables = (
            reads.guards,
            list(reads.symbols),
            list(trace.builder.tables.values()),
        )
        self._alive = [it for it, guard in zip(reads.objects[1:], reads.guards) if guard.summary is id]
        self._tensors = {read: value.dtype.numpy for read, value in reads.tensors.items()}
        self._arrays = [(it.read, it.layout, it.offset, storages.index(it.storage)) for it in reads.arrays]
        self._written, self._storage_count = len(written), len(storages)
        self._results = {name: _plainest(kinds_of(it)) if is_number(it) else None for name, it in results.items()}
        self._layouts = [tensor_type(it.dtype, it.shape, "cpu") for it in finals[len(written) :]]  # type: ignore[arg-type]
        self.bytes_copied = sum(2 * trace.estimate(product(it.shape)) * it.dtype.itemsize for it in finals)
        del self._initial

    def _before_the_last_iteration(self, trace: Trace, region: flow.Region, finals: Sequence[Value]) -> list[Value]:
        by_result = {it.result: it for it in region.carried}
        producers = {it.results[0]: it for it in trace.builder.block if isinstance(it, flow.Instruction) and it.results}
        keeping, body, region.body = flow.Region(flow.IF, {}, region.source), region.body, []
        with trace.inside(region):
            keeping.condition = (prims.iota(trace.builder, (), self._to_the_last) == 0).handle
        region.body += [keeping, *body]
        kept = []
        for final in finals:
            # A number may have been converted since, if the loop's first iteration had it in another type.
            handle = final.handle if final.handle in by_result else producers[final.handle].arguments[0][0]
            current = Value(trace.builder, by_result[handle].inside, handle.dtype, handle.shape)
            block, trace.builder.block = trace.builder.block, []
            nothing = prims.empty(trace.builder, handle.dtype, handle.shape)
            trace.builder.block += block
            inside = trace.builder.placeholder(handle.dtype, handle.shape)
            kept.append(region.carry(nothing, keeping.carry(inside, current), inside).to(final.dtype))
        return kept

    def bind(self, scope: Scope) -> Bound | None:
        """None unless the program's variables are as they were traced."""
        objects: list[Any] = [scope]
        for parent, fetch, summary, expected in self._guards:
            objects.append(found := fetch(objects[parent]))
            if summary(found) != expected:
                return None
        for read, _, _, place in self._arrays:
            if place < self._written and type(objects[read]) is ndarray:
                evaluated(objects[read], is_written=True)
        owners: dict[int, np.ndarray] = {}
        numbers = [int(objects[read]) for read in self._symbols]
        for read, layout, offset, place in self._arrays:
            memory = Memory.of(objects[read])
            is_one_storage = address_of(owners.setdefault(place, memory.owner)) == address_of(memory.owner)
            if memory.layout != layout or not is_one_storage or (isinstance(offset, int) and offset != memory.offset):
                return None
            numbers += [] if isinstance(offset, int) else [memory.offset]
        arrays = [owners[place] for place in range(self._storage_count)]
        for (number, a), (_, b) in itertools.combinations(enumerate(arrays), 2):
            if number < self._written and np.may_share_memory(a, b):
                return None
        holders = [*objects, *(draws.state_holder(objects[read]) for read in self._streams)]
        changed = [*(objects[read] for read in (*self._appended, *self._owners.values())), *holders[len(objects) :]]
        if any(sum(it is each for it in holders) > 1 + isinstance(each, random.Random) for each in changed):
            raise Refused("it reaches one object that it changes in two ways")
        if not all(map(_is_private, arrays[: self._written])):
            raise Refused("it writes to memory that other processes may share")
        arrays += [np.asarray(objects[read], dtype, order="C") for read, dtype in self._tensors.items()]
        return Bound([*arrays, *self._tables], numbers, objects)

    def compile(self) -> None:
        self._plan = flow_plan(self.graph, self.settings.execution._replace(observers=()), range(self._written))

    def run(self, frame: Any, scope: Scope, bound: Bound) -> None:
        """Raises `CheckFailed`, and then has changed nothing."""
        generators = {it: bound.objects[read] for read, it in self._streams.items()}
        restorers = list(map(draws.restorer, generators.values()))
        try:
            for stream, generator in generators.items():
                stream.fill(generator, len(scope.range))
            assert self._plan is not None
            buffers = self._plan.run([ForeignBuffer(it, address_of(it), True) for it in bound.arrays], bound.numbers)
        except BaseException:
            for restore in restorers:
                restore()
            raise
        finals, iterations = map(direct, buffers[self._written :], self._layouts), len(scope.range) - self.looks_ahead
        for (name, kind), array in zip(self._results.items(), finals):
            self._assign(bound, name, owner_of(array.copy()) if kind is None else kind(array))
        used = {cursor: int(array[0]) for cursor, array in zip(self._cursors, finals)}
        for cursor, count in used.items():
            cursor.per_iteration = count / iterations
        for (stream, generator), restore in zip(generators.items(), restorers):
            if self.looks_ahead or not stream.order:
                restore()
                stream.repeat(generator, iterations, sum(used.get(it, 0) for it in stream.cursors))
        for read, it in self._appended.items():
            bound.objects[read].extend(it.items([array[: used[it.cursor]] for _, array in zip(it.columns, finals)]))
        for name, (read, column) in self._last_items.items():
            self._assign(bound, name, list(leaves(bound.objects[read][-1]))[column])
        if scope.is_a_copy:
            ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), ctypes.c_int(0))

    def _assign(self, bound: Bound, name: str, value: Any) -> None:
        if name in self._fields:
            fields.entries(bound.objects[self._owners[name]])[self._fields[name].key] = value
        else:
            bound.objects[0].locals[name] = value

    @property
    def room(self) -> int:
        """How many iterations the tables and the columns are likely to serve."""
        counts = (0.9 * it.capacity / it.per_iteration for it in self._cursors if it.per_iteration)
        return max(int(min(counts, default=SYMBOL_LIMIT)), 2)

    @property
    def is_compiled(self) -> bool:
        return self._plan is not None


class Bound(NamedTuple):
    arrays: list[np.ndarray]
    numbers: list[int]
    objects: list[Any]  # what each read has found


def _last_items(tracer: Statements, results: dict[str, Any]) -> dict[str, tuple[int, int]]:
    """The variables that end as part of the last item of a list, each with the list's read and the column."""
    places: dict[Any, Any] = {
        storage: (read, at) for read, it in tracer.appended.items() for storage, at in it.latest.items()
    }
    shared = {name: it.storage for name, it in results.items() if type(it) is Array and it.storage.copied_from}
    if others := [name for name, it in shared.items() if it.stands_for not in places]:
        raise Refused(f"`{min(others)}` ends as an array that something else holds too")
    return {name: places[it.stands_for] for name, it in shared.items()}


def _plainest(kinds: frozenset[type]) -> type:
    return min(
        (it for it in kinds if KINDS[it] is common_dtype(kinds)), key=str, default=common_dtype(kinds).numpy.type
    )


def _is_private(array: Any) -> bool:
    """A run writes the whole of the memory back, and would undo what another process has written meanwhile."""
    while (base := array.obj if type(array) is memoryview else getattr(array, "base", None)) is not None:
        array = base
    return type(array) is np.ndarray or type(array).__module__.startswith("opweave.")

"""Writes a kernel anew for one thread, which runs the iterations that it is given side by side in vectors."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from xdsl.ir import Block, SSAValue

from opweave.ir import gpu
from opweave.ir.builder import LoopBuilder
from opweave.ir.core import Op, YieldOp, element, erase, ops_of, sizes_in, substituted, type_of, walk
from opweave.ir.loops import LANE, Access, KernelOp, LetOp, LoadOp, Loop, ScratchOp, SplatOp, StoreOp
from opweave.opset.types.expr import Size, minimum, substitute, symbol, symbols_of, total
from opweave.passes.cuda.chains import Chain


class Copier:
    """Equal ops are written once. That is how loops over one row, once they are unrolled, come to read it once."""

    def __init__(self, kernel: KernelOp) -> None:
        self.kernel = kernel
        self.originals = ops_of(kernel.body)
        self.builder = LoopBuilder(Block(), kernel.location)
        self.values: dict[SSAValue, SSAValue] = {}
        self.symbols: dict[str, Size] = {}
        self.lanes = 1
        # A store happens only where all of these are positive.
        self.guards: tuple[Size, ...] = ()
        # The guards of iterations that may lie past their loop's end. A load that depends on one needs them too.
        self.overshooting: dict[str, tuple[Size, ...]] = {}
        self._made: ChainMap[Any, Any] = ChainMap()
        self._per_lane = {LANE}
        self._names = {*kernel.symbol_names, *(op.variable for op in walk(kernel) if isinstance(op, Loop))}
        self._definitions: dict[str, Size] = {}
        self._repeated: set[SSAValue] = set()
        self._blocks: list[Size] = []

    def finish(self) -> None:
        """Put what has been written in place of the kernel's ops."""
        kernel, written = self.kernel, self.builder.place
        assert isinstance(written, Block)
        for op in reversed(self.originals):
            erase(op)
        for op in ops_of(written):
            op.detach()
            kernel.body.add_op(op)
        kernel.work = total(self._blocks)
        if kernel.reuses:
            # Of the threads that all read an element, one would overwrite it before the others have.
            kernel.reuses = tuple(
                (output, given)
                for output, given in kernel.reuses
                if kernel.output_arguments[output] not in self._repeated or not kernel.body.args[given].first_use
            )

    def fresh(self, hint: str) -> str:
        name = next(name for n in range(len(self._names) + 1) if (name := f"{hint}{n or ''}") not in self._names)
        self._names.add(name)
        return name

    def named(self, hint: str, value: Size, kind: type[LetOp] = LetOp) -> Size:
        if isinstance(value, int) or (value.symbols == {str(value)} and str(value) != LANE):
            return value
        if value not in self._made:
            name, is_per_lane = self.fresh(hint), not value.symbols.isdisjoint(self._per_lane)
            self.builder.add(gpu.LaneLetOp if is_per_lane else kind, variable=name, value=value)
            self._per_lane.update([name] * is_per_lane)
            self._definitions[name] = substitute(value, self._definitions)
            self._made[value] = symbol(name)
        return self._made[value]

    def clamped(self, hint: str, wanted: Size, count: Size, is_ragged: bool) -> tuple[Size, tuple[Size, ...]]:
        """An iteration, and its guards. Past the last, a thread repeats that one, so only stores need a branch."""
        wanted = self.named(hint, wanted)
        return (self.named(hint, minimum(wanted, count - 1)), (count - wanted,)) if is_ragged else (wanted, ())

    @contextmanager
    def given(self, symbols: Mapping[str, Size], guards: Sequence[Size] = (), lanes: int = 0) -> Iterator[None]:
        before = self.symbols, self.guards, self.lanes
        self.symbols = {**self.symbols, **symbols}
        self.guards += tuple(guard for guard in guards if not (isinstance(guard, int) and guard > 0))
        self.lanes = lanes or self.lanes
        yield
        self.symbols, self.guards, self.lanes = before

    @contextmanager
    def inside(self, op: Op) -> Iterator[None]:
        self._made = self._made.new_child()
        with self.builder.inside(op.body):
            yield
        self._made = self._made.parents

    @contextmanager
    def grid(self, blocks: Size, threads: int, **hints: int) -> Iterator[Size]:
        self._blocks.append(substitute(blocks, self._definitions))
        loop = {"variable": self.fresh("block"), "stop": blocks, "threads": threads}
        grid = self.builder.add(gpu.GridOp, (), (), Block(), **loop, **hints)
        with self.inside(grid):
            yield symbol(grid.variable)

    @contextmanager
    def repeating(self, op: Op, number: Size) -> Iterator[None]:
        """Several threads run `op` alike, and the one with a `number` of 0 stores."""
        if number != 0:
            self._repeated.update(inner.buffer for inner in walk(op) if isinstance(inner, StoreOp))
        with self.given({}, [1 - number]):
            yield

    def iteration(self, chain: Chain, copy: Callable[[Op], None] | None = None) -> None:
        for op, loops in chain.contents():
            with self.repeating(op, total(self.symbols[loop.variable] for loop in loops)):
                (copy or self.copy)(op)

    def size(self, size: Size) -> Size:
        return substitute(size, self.symbols)

    def value(self, original: SSAValue) -> SSAValue:
        return self.values.get(original, original)

    def vector(self, original: SSAValue) -> SSAValue:
        value = self.value(original)
        if type_of(value).lanes >= self.lanes:
            return value
        return self._once(SplatOp, [value], [element(type_of(value).dtype, self.lanes)], {}).result

    def copy(self, op: Op) -> None:
        self.builder.location = op.location
        properties = {name: substituted(value, self.symbols) for name, value in op.values.items()}
        kind, is_wide = type(op), self.lanes > 1 and self._varies(op)
        # A buffer stays as it is, and so may an offset.
        widened = len(op.operands) - (1 + bool(op.offset) if isinstance(op, Access) else 0) if is_wide else 0
        operands = [*map(self.vector, op.operands[:widened]), *map(self.value, op.operands[widened:])]
        types = [element(type_of(it).dtype, self.lanes) if is_wide else it.type for it in op.results]
        if isinstance(op, StoreOp) and self.guards and not isinstance(op.buffer.owner, ScratchOp):
            kind = kind if isinstance(op, gpu.GuardedStoreOp) else gpu.GuardedStoreOp
            properties["when"] = properties.get("when", ()) + self.guards
        elif isinstance(op, LoadOp) and (names := symbols_of(properties["position"]) & self.overshooting.keys()):
            kind = gpu.GuardedLoadOp
            properties["when"] = tuple(guard for name in sorted(names) for guard in self.overshooting[name])

        if op.has_body:
            new = self.builder.add(kind, operands, types, Block(arg_types=types[: len(op.body.args)]), **properties)
            self.copy_body(op, new, self.copy, self.vector if is_wide else self.value)
        elif op.results and self._is_pure(op):
            new = self._once(kind, operands, types, properties)
        else:
            new = self.builder.add(kind, operands, types, **properties)
        self.values.update(zip(op.results, new.results))

    def copy_body(self, op: Op, new: Op, copy: Callable[[Op], None], result: Callable[[SSAValue], SSAValue]) -> None:
        self.values.update(zip(op.body.args, new.body.args))
        with self.inside(new):
            for inner in ops_of(op.body):
                if isinstance(inner, YieldOp):
                    self.builder.add(YieldOp, list(map(result, inner.operands)))
                else:
                    copy(inner)

    def _is_pure(self, op: Op) -> bool:
        return op.buffer in self.kernel.input_arguments if isinstance(op, LoadOp) else not isinstance(op, ScratchOp)

    def _varies(self, op: Op) -> bool:
        ops = walk(op)
        own = {value for inner in ops for value in (*inner.results, *(inner.body.args if inner.has_body else ()))}
        used = (self.value(operand) for inner in ops for operand in inner.operands if operand not in own)
        sizes = (self.size(size) for inner in ops for size in sizes_in(tuple(inner.values.values())))
        return (
            any(isinstance(inner, StoreOp) for inner in ops)
            or any(type_of(value).lanes > 1 for value in used)
            or not symbols_of(*sizes).isdisjoint(self._per_lane)
        )

    def _once(self, kind: type[Op], operands: Sequence[SSAValue], types: Sequence[Any], properties: Any) -> Op:
        key = (kind, *operands, *types, repr(properties))
        if key not in self._made:
            self._made[key] = self.builder.add(kind, operands, types, **properties)
        return self._made[key]

"""Writes a function that has loops and branches as one LLVM function, which runs like a kernel on the calling thread.

Small kernels are inlined into it, and large ones go to the thread pool. Every tensor has a slot of memory that is set
aside before the run: on the stack if it is small, so that LLVM can keep it in registers, and otherwise in one arena. A
kernel works in place on a tensor that dies there, and a loop hands a large tensor on by exchanging addresses.

The inputs are only read, and the results are written when the last check has held. So a run that fails or is stopped
changes nothing, even where a result has been given the memory of an input.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue

from opweave.backends.cpu import interrupts, scheduler
from opweave.backends.cpu.device import ENDLESS
from opweave.backends.llvm.builder import I1, I64, POINTER, VOID, Module, Type, Value, constant
from opweave.backends.llvm.kernel import write_kernel
from opweave.backends.llvm.sizes import Sizes
from opweave.backends.program import Launch, Program
from opweave.ir import flow
from opweave.ir.core import FuncOp, Op, YieldOp, ops_of, type_of, walk
from opweave.ir.loops import KernelOp, LaunchOp, ScratchOp, kernels
from opweave.ir.prims import EmptyOp
from opweave.ir.stages import InvalidIR
from opweave.opset.types.expr import Size, evaluate, product, substitute, symbols_of

_LARGEST_ON_THE_STACK = 256
_CACHE_LINE, _PAGE = 64, 4096
_MOST_INLINED_OPS = 600


@dataclass(eq=False)
class _Slot:
    nbytes: int
    place: Value  # the memory itself if it is on the stack, and otherwise where its address is kept

    @property
    def is_on_the_stack(self) -> bool:
        return self.nbytes <= _LARGEST_ON_THE_STACK


def write_driver(written: Module, module: ModuleOp, function: FuncOp, name: str) -> int:
    """Gives the arena's bytes. The arguments are the inputs, the results, the status, the arena and the symbols."""
    written.divides_by_zero = True
    return _Driver(written, {it.symbol: it for it in kernels(module)}, function, name).arena_bytes


def driver_program(function: FuncOp, key: str, arena_bytes: int) -> Program:
    """A result may overwrite the input of its number.

    One more result is a status: 0, or else in which iteration of an outermost loop a check failed, from 1.
    """
    inputs, results = function.body.args, function.yielded
    nbytes = (*(product(type_of(it).shape) * type_of(it).dtype.itemsize for it in results), 8, arena_bytes)
    outputs = tuple(range(len(inputs), len(inputs) + len(nbytes)))
    reuses = tuple((n, n) for n, pair in enumerate(zip(inputs, results)) if pair[0].type == pair[1].type)
    launch = Launch(key, tuple(range(len(inputs))), outputs, function.symbols, 0, False, reuses, ENDLESS)
    return Program(len(inputs), nbytes, (launch,), outputs[:-1])


class _Driver:
    def __init__(self, written: Module, by_name: Mapping[str, KernelOp], function: FuncOp, name: str) -> None:
        f = self.f = written.function(name, [POINTER, I64, I64])
        self.kernels, self.words = by_name, f.parameters[0]
        self.slots: dict[SSAValue, _Slot] = {}
        self.free: defaultdict[int, list[_Slot]] = defaultdict(list)
        self.most: dict[str, int] = {}
        self.written_kernels: set[str] = set()
        self.arena_bytes = 0

        inputs, results = function.body.args, function.yielded
        self.status, self.reported = f.stack_slot(I64, 8), self._word(len(inputs) + len(results), POINTER)
        self.arena = self._word(len(inputs) + len(results) + 1, POINTER)
        self.presses = self._word(scheduler.PRESSES_ARGUMENT, POINTER)
        first_symbol = len(inputs) + len(results) + 2
        self.sizes = Sizes(f, {it: self._word(n, I64) for n, it in enumerate(function.symbol_names, first_symbol)})
        self.setup = f.gap()
        f.store(constant(I64, 1), self.status)
        for number, given in enumerate(inputs):
            self.slots[given] = self._input(function, given, self._word(number, POINTER))
        finals = self._block(function.body, ())
        self._heed_ctrl_c()
        for number, (value, slot) in enumerate(zip(results, finals), len(inputs)):
            self._copy(self._word(number, POINTER), self._address(slot), value)
        f.store(constant(I64, 0), self.reported)

    def _word(self, number: int, kind: Type) -> Value:
        return self.f.load(kind, self.f.offset(self.words, "i64", number))

    def _nbytes(self, value: SSAValue) -> int:
        """The most that it can take."""
        given = type_of(value)
        if unbounded := symbols_of(*given.shape) - self.most.keys():
            raise InvalidIR(value.owner.parent_op() or value.owner, f"the size '{min(unbounded)}' has no `most`")  # type: ignore[arg-type]
        return evaluate(product(given.shape), self.most) * given.dtype.itemsize

    def _input(self, function: FuncOp, given: SSAValue, address: Value) -> _Slot:
        if not type_of(given).is_tensor:
            raise InvalidIR(function, "a function with loops or branches takes only tensors")
        if (nbytes := self._nbytes(given)) <= _LARGEST_ON_THE_STACK:
            self._copy((slot := self._take(nbytes)).place, address, given)
            return slot
        self.f.store(address, place := self.f.stack_slot(POINTER, 8))
        return _Slot(nbytes, place)

    def _take(self, nbytes: int) -> _Slot:
        f = self.f
        if nbytes <= _LARGEST_ON_THE_STACK:
            return _Slot(nbytes, f.stack_slot(f"[{max(nbytes, 1)} x i8]", 8 if nbytes <= 8 else _CACHE_LINE))
        if self.free[nbytes]:
            return self.free[nbytes].pop()
        slot = _Slot(nbytes, f.stack_slot(POINTER, 8))
        with f.filling(self.setup):
            f.store(f.offset(self.arena, "i8", self.arena_bytes), slot.place)
        # A load would wait for a store to the same place in another page.
        self.arena_bytes += nbytes + -nbytes % _CACHE_LINE + 5 * _CACHE_LINE * (nbytes >= _PAGE)
        return slot

    def _address(self, slot: _Slot) -> Value:
        return slot.place if slot.is_on_the_stack else self.f.load(POINTER, slot.place)

    def _copy(self, target: Value, source: Value, like: SSAValue) -> None:
        nbytes = self.sizes.scalar(product(type_of(like).shape) * type_of(like).dtype.itemsize)
        self.f.call(VOID, "llvm.memcpy.p0.p0.i64", target, source, nbytes, constant(I1, 0))

    def _copy_of(self, value: SSAValue, source: _Slot) -> _Slot:
        self._copy(self._address(slot := self._take(source.nbytes)), self._address(source), value)
        return slot

    def _taken_over(self, values: Sequence[SSAValue], spare: dict[SSAValue, _Slot]) -> list[_Slot]:
        return [spare.pop(it) if it in spare else self._copy_of(it, self.slots[it]) for it in values]

    def _scalar(self, value: SSAValue, slot: _Slot | None = None) -> Value:
        kind = Type("i8") if type_of(value).dtype.is_bool else I64
        return self.f.load(kind, (slot or self.slots[value]).place, 1)

    def _fail_if(self, condition: Value) -> None:
        def fail() -> list[Value]:
            self.f.store(self.f.load(I64, self.status), self.reported)
            self.f.give(None)
            return []

        self.f.choose(condition, fail, list, is_rare=True)

    def _heed_ctrl_c(self) -> None:
        self._fail_if(self.f.binary("xor", interrupts.may_go_on(self.f, self.presses), 1))

    def _block(self, block: Block, arguments: Sequence[SSAValue]) -> list[_Slot]:
        """Gives a slot of its own for each value that the block yields. All others that it took are free again."""
        ops = ops_of(block)
        last_user = {operand: op for op in ops for inner in walk(op) for operand in inner.operands}
        owned = dict.fromkeys(arguments)
        with self.sizes.scope():
            for op in ops:
                captured = {operand for inner in walk(op)[1:] for operand in inner.operands}
                dying = [it for it in owned if last_user.get(it, op) is op]
                spare = {it: self.slots[it] for it in dying if it not in captured}
                if isinstance(op, YieldOp):
                    given = self._taken_over(op.operands, spare)
                else:
                    given = self._write(op, spare)
                    self.slots.update(zip(op.results, given))
                for value in dying:
                    del owned[value]
                    if self.slots[value] not in given and not self.slots[value].is_on_the_stack:
                        self.free[self.slots[value].nbytes].append(self.slots[value])
                owned |= dict.fromkeys(op.results)
        return given

    def _write(self, op: Op, spare: dict[SSAValue, _Slot]) -> list[_Slot]:
        """Gives the slots of its results, which may be those of operands in `spare`."""
        f = self.f
        match op:
            case LaunchOp():
                return self._launch(op, spare)
            case flow.RegionOp():
                return self._region(op, spare)
            case EmptyOp():
                return [self._take(self._nbytes(op.result))]
            case flow.LetOp():
                self.most |= {} if op.most is None else {op.variable: op.most}
                self.sizes.bind(
                    {op.variable: self._scalar(*op.operands) if op.operands else self.sizes.scalar(op.value)}
                )
            case flow.CheckOp():
                for operand in op.operands:
                    self._fail_if(f.compare("ne", self._scalar(operand), 0))
                for least in op.least:
                    self._fail_if(f.compare("slt", self.sizes.scalar(least), 0))
            case _:
                raise InvalidIR(op, "no pass has lowered it, and LLVM cannot take it")
        return []

    def _region(self, op: flow.RegionOp, spare: dict[SSAValue, _Slot]) -> list[_Slot]:
        carried = self._taken_over(op.initial, spare)
        self.slots.update(zip(op.body.args, carried))
        with self._running(op, carried):
            self._hand_on(op.body.args, carried, self._block(op.body, op.body.args))
        return carried

    @contextmanager
    def _running(self, op: flow.RegionOp, carried: Sequence[_Slot]) -> Iterator[None]:
        f = self.f
        if isinstance(op, flow.IfOp):
            with f.when(f.compare("eq" if op.unless else "ne", self._scalar(op.operands[0]), 0)):
                yield
            return
        counter = f.stack_slot(I64, 8)
        if isinstance(op, flow.ForOp):
            f.store(self.sizes.scalar(op.start), counter)
            stop = self.sizes.scalar(op.stop)
        if is_outermost := isinstance(op.parent_op(), FuncOp):
            f.store(constant(I64, 0), self.status)
        with f.repeat() as leave_if, self.sizes.scope():
            if is_outermost:
                f.store(f.binary("add", f.load(I64, self.status), 1), self.status)
            if op.can_stop:
                leave_if(f.compare("eq", self._scalar(op.body.args[0], carried[0]), 0))
            if isinstance(op, flow.ForOp):
                leave_if(f.compare("sge" if op.step > 0 else "sle", value := f.load(I64, counter), stop))
                f.store(f.binary("add nsw", value, op.step), counter)
                self.sizes.bind({op.variable: value})
            self._heed_ctrl_c()
            yield

    def _hand_on(self, values: Sequence[SSAValue], carried: Sequence[_Slot], yielded: Sequence[_Slot]) -> None:
        """Leaves each yielded value in its carried slot, as if all moved at once."""
        f, moves = self.f, [move for move in zip(values, carried, yielded) if move[1] is not move[2]]
        small = [
            (value, to, self._copy_of(value, it) if it in carried else it)
            for value, to, it in moves
            if to.is_on_the_stack
        ]
        for value, target, source in small:
            self._copy(target.place, source.place, value)
        large = [(target, source) for _, target, source in moves if not target.is_on_the_stack]
        addresses = {slot: self._address(slot) for move in large for slot in move}
        for target, source in large:
            f.store(addresses[source], target.place)
        # A carried slot that the body had freed is in use again, and its old memory goes to a slot that it took from.
        freed = [target for target, _ in large if target not in yielded]
        for source in [source for _, source in large if source not in carried]:
            freed.remove(target := next(it for it in freed if it.nbytes == source.nbytes))
            f.store(addresses[target], source.place)
            self.free[source.nbytes][self.free[source.nbytes].index(target)] = source

    def _launch(self, op: LaunchOp, spare: dict[SSAValue, _Slot]) -> list[_Slot]:
        f, kernel, sources = self.f, self.kernels[op.kernel], [self.slots[it] for it in op.operands]
        targets = []
        for number, result in enumerate(op.results):
            reusable = (op.operands[given] for output, given in kernel.reuses if output == number)
            # A kernel that is given one tensor twice may still read it through the other argument.
            reusable = (it for it in reusable if list(op.operands).count(it) == 1)
            operand = next((it for it in reusable if it in spare and it.type == result.type), None)
            if operand is not None:
                targets.append(spare.pop(operand))
            else:
                targets.append(
                    self._copy_of(result, sources[0]) if kernel.updates else self._take(self._nbytes(result))
                )
        words = [*map(self._address, sources + targets), *map(self.sizes.scalar, op.sizes)]
        arguments = f.stack_slot(f"[{len(words)} x i64]", 8)
        for number, word in enumerate(words):
            f.store(word, f.offset(arguments, "i64", number))
        self._call(kernel, arguments, dict(zip(kernel.symbol_names, op.sizes)))
        return targets

    def _call(self, kernel: KernelOp, arguments: Value, sizes: Mapping[str, Size]) -> None:
        f, work, setup = self.f, substitute(kernel.work, sizes), substitute(kernel.setup, sizes)
        is_bounded = symbols_of(work) <= self.most.keys()
        is_small = is_bounded and evaluate(work, self.most) < scheduler.WORK_TO_SHARE
        if kernel.symbol not in self.written_kernels:
            self.written_kernels.add(kernel.symbol)
            write_kernel(f.module, kernel, kernel.symbol)
            ops, written = walk(kernel), f.module.functions[-1]
            is_inlined = is_small and len(ops) <= _MOST_INLINED_OPS and not any(isinstance(it, ScratchOp) for it in ops)
            written.is_internal, written.attributes = True, "alwaysinline" if is_inlined else "noinline"

        def alone() -> list[Value]:
            f.call(VOID, kernel.symbol, arguments, constant(I64, 0), constant(I64, 1))
            return []

        def shared() -> list[Value]:
            address, launch = Value(POINTER, f"@{kernel.symbol}"), self._word(scheduler.LAUNCH_ARGUMENT, POINTER)
            f.call(VOID, launch, self.words, address, arguments, *map(self.sizes.scalar, (work, setup)))
            self._heed_ctrl_c()
            return []

        if is_small:
            alone()
        else:
            f.choose(f.compare("slt", self.sizes.scalar(work), scheduler.WORK_TO_SHARE), alone, shared)

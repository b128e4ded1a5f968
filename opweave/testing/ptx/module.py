"""Turns parsed PTX into kernels: gives names their places, inlines calls and cuts the code into basic blocks."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

import opweave.testing.ptx.instructions  # noqa: F401
from opweave.testing.ptx.decoding import Instruction, Names, Symbol
from opweave.testing.ptx.errors import Fault, SimulationError
from opweave.testing.ptx.flow import BasicBlock, Operation, analyse
from opweave.testing.ptx.memory import SLOT_BITS, Region, new_region
from opweave.testing.ptx.scratch import Layout
from opweave.testing.ptx.syntax import (
    Body,
    Function,
    Label,
    Source,
    Statement,
    Variable,
    literal,
    parse,
    split_operands,
)
from opweave.testing.ptx.threads import Register, Threads
from opweave.testing.ptx.types import PRED, U32


@dataclass
class Kernel:
    name: str
    tuning: dict[str, tuple[int, ...]]
    tables: dict[int, Region]
    """The module's variables in global and constant memory, by slot."""
    entry: BasicBlock = field(default_factory=BasicBlock)
    parameters: Layout = field(default_factory=Layout)
    shared: Layout = field(default_factory=Layout)
    local: Layout = field(default_factory=Layout)
    dynamic_shared_address: int | None = None
    has_warp_barriers: bool = False

    @property
    def parameter_sizes(self) -> list[int]:
        return [size for _, size in self.parameters.spans.values()]

    @property
    def static_shared_size(self) -> int:
        return sum(size for _, size in self.shared.spans.values())


@dataclass
class Module:
    target: str
    kernels: dict[str, Kernel]


def parse_module(text: str) -> Module:
    """Decodes every kernel, so that anything unknown is refused here even if no thread would reach it."""
    source = parse(text)
    if not {".version", ".target"} <= source.settings.keys() or source.settings.get(".address_size") != "64":
        raise SimulationError("a module must start with .version, .target and .address_size 64")
    tables = {variable.name: _table(variable) for variable in source.variables if variable.space != "shared"}
    kernels = {
        name: _Assembler(source, function, tables).kernel
        for name, function in source.functions.items()
        if function.is_kernel
    }
    return Module(source.settings[".target"], kernels)


def _table(variable: Variable) -> Region:
    if variable.space not in ("global", "const") or variable.count is None or len(variable.values) > variable.count:
        raise SimulationError(f"cannot place the module's .{variable.space} variable {variable.name}")
    region = new_region(variable.space, variable.size)
    values = b"".join(literal(value, variable.type).tobytes() for value in variable.values)
    region.data[: len(values)] = np.frombuffer(values, np.uint8)
    region.is_written[:] = True
    return region


@dataclass(frozen=True)
class _Scope:
    names: Names
    labels: dict[str, BasicBlock]
    return_to: BasicBlock
    callers: tuple[str, ...]


class _Assembler:
    def __init__(self, source: Source, function: Function, tables: dict[str, Region]) -> None:
        self.functions = source.functions
        self.kernel = Kernel(function.name, function.tuning, {t.base >> SLOT_BITS: t for t in tables.values()})
        self.block = self.kernel.entry
        self.globals: dict[str, Register | Symbol] = {name: Symbol(t.space, t.base) for name, t in tables.items()}
        self._place_shared([variable for variable in source.variables if variable.space == "shared"], function)
        names = dict(self.globals)
        for parameter in function.parameters:
            address = self.kernel.parameters.place(parameter.name, parameter.size, parameter.alignment)
            names[parameter.name] = Symbol("param", address)
        self._add_body(function.body, _Scope(names, {}, BasicBlock(), (function.name,)))
        analyse(self.kernel.entry)

    def _place_shared(self, module_variables: list[Variable], function: Function) -> None:
        """Places what the kernel can reach, with the dynamic part last because only a launch gives its size."""
        declared, mentioned = self._survey(function)
        variables = [variable for variable in module_variables if variable.name in mentioned] + declared
        self.shared_symbols = {
            id(variable): Symbol("shared", self.kernel.shared.place(variable.name, variable.size, variable.alignment))
            for variable in variables
            if variable.count is not None
        }
        if dynamic := [variable for variable in variables if variable.count is None]:
            address = self.kernel.shared.place(dynamic[0].name, 0, max(variable.alignment for variable in dynamic))
            self.kernel.dynamic_shared_address = address
            self.shared_symbols |= {id(variable): Symbol("shared", address) for variable in dynamic}
        self.globals |= {v.name: self.shared_symbols[id(v)] for v in module_variables if v.name in mentioned}

    def _survey(self, function: Function) -> tuple[list[Variable], set[str]]:
        """The shared variables that a function and its callees declare, and the names that they mention."""
        declared, mentioned, bodies = [], {function.name}, [function.body]
        while bodies:
            for item in bodies.pop().items:
                if isinstance(item, Body):
                    bodies.append(item)
                elif isinstance(item, Variable) and item.space == "shared":
                    declared.append(item)
                elif isinstance(item, Statement):
                    names = {operand.strip("[]").partition("+")[0] for operand in item.operands} - mentioned
                    bodies += [self.functions[name].body for name in names if name in self.functions]
                    mentioned |= names
        return declared, mentioned

    def _add_body(self, body: Body, outer: _Scope) -> None:
        labels = {item.name: BasicBlock() for item in body.items if isinstance(item, Label)}
        scope = replace(outer, names=dict(outer.names), labels=outer.labels | labels)
        for item in body.items:
            if isinstance(item, Statement):
                try:
                    self._add_statement(item, scope)
                except SimulationError as error:
                    raise SimulationError(f"{scope.callers[-1]}, {item}: {error}") from None
            elif isinstance(item, Variable):
                self._declare(item, scope.names)
            elif isinstance(item, Body):
                self._add_body(item, scope)
            elif item.targets:
                labels[item.name].successors = [_target(name, scope) for name in item.targets]
            else:
                self._continue_in(labels[item.name])

    def _declare(self, variable: Variable, names: Names) -> None:
        if variable.space == "reg":
            suffixes = map(str, range(variable.count or 0)) if variable.is_numbered else [""]
            names.update({variable.name + suffix: Register(variable.type.bits) for suffix in suffixes})
        elif variable.space == "shared":
            names[variable.name] = self.shared_symbols[id(variable)]
        elif variable.space in ("local", "param"):
            # The arguments of a call are private to a thread, as local memory is.
            address = self.kernel.local.place(variable.name, variable.size, variable.alignment)
            names[variable.name] = Symbol("local", address)
        else:
            raise SimulationError(f"the .{variable.space} variable {variable.name} must be declared in the module")

    def _add_statement(self, statement: Statement, scope: _Scope) -> None:
        instruction = Instruction(statement, scope.names)
        if statement.guard is None:
            self._add_instruction(instruction, scope)
            return
        # A guarded instruction is one that the other threads branch around.
        guard, before, guarded, after = Instruction(statement, scope.names), self.block, BasicBlock(), BasicBlock()
        before.selector, before.selector_reads = guard.source(statement.guard, PRED), guard.reads
        self.block = guarded
        self._add_instruction(instruction, scope)
        self._continue_in(after)
        before.successors = [after, guarded.successors[0] if instruction.opcode == "bra" else guarded]

    def _add_instruction(self, instruction: Instruction, scope: _Scope) -> None:
        if instruction.opcode in ("bra", "brx", "ret", "exit", "call"):
            self._add_transfer(instruction, scope)
            return
        self.kernel.has_warp_barriers |= instruction.statement.mnemonic == "bar.warp.sync"
        step = instruction.decode()
        if instruction.may_proceed:
            self._continue_in(BasicBlock(may_proceed=instruction.may_proceed))
        self.block.operations.append(Operation(instruction.statement, step, instruction.reads, instruction.writes))

    def _add_transfer(self, instruction: Instruction, scope: _Scope) -> None:
        instruction.flag("uni")
        if instruction.opcode == "call":
            self._inline(instruction, scope)
        elif instruction.opcode == "bra":
            self.block.successors = [_target(instruction.operands(1)[0], scope)]
        elif instruction.opcode == "brx":
            self._add_jump_table(instruction, scope)
        else:
            instruction.operands(0)
            self.block.successors = [scope.return_to] if instruction.opcode == "ret" else []
        instruction.refuse_other_modifiers()
        if instruction.opcode != "call":
            self.block = BasicBlock()

    def _add_jump_table(self, instruction: Instruction, scope: _Scope) -> None:
        instruction.choice("idx")
        operand, table = instruction.operands(2)
        index, targets = instruction.source(operand, U32), _target(table, scope).successors

        def check(threads: Threads) -> None:
            if (is_outside := index(threads) >= len(targets)).any():
                raise Fault("out-of-bounds index into the branch targets", threads.lanes, is_outside)

        self.block.operations.append(Operation(instruction.statement, check, instruction.reads, set()))
        self.block.selector, self.block.selector_reads, self.block.successors = index, instruction.reads, targets

    def _inline(self, instruction: Instruction, scope: _Scope) -> None:
        operands = instruction.operands(1, 2, 3)
        name = next((operand for operand in operands if operand[0] != "("), "")
        if name not in self.functions or name in scope.callers:
            raise SimulationError(f"cannot call {name}: it is recursive, or not defined in the module")
        callee = self.functions[name]
        formals = callee.results + callee.parameters
        actuals = [actual for operand in operands if operand != name for actual in split_operands(operand.strip("()"))]
        if len(actuals) != len(formals) or not all(isinstance(scope.names.get(a), Symbol) for a in actuals):
            raise SimulationError(f"{name} takes {len(formals)} .param variables, its results included")
        names = self.globals | {formal.name: scope.names[actual] for formal, actual in zip(formals, actuals)}
        after = BasicBlock()
        self._add_body(callee.body, _Scope(names, {}, after, (*scope.callers, name)))
        self._continue_in(after)

    def _continue_in(self, block: BasicBlock) -> None:
        self.block.successors = [block]
        self.block = block


def _target(label: str, scope: _Scope) -> BasicBlock:
    if label not in scope.labels:
        raise SimulationError(f"unknown label {label}")
    return scope.labels[label]

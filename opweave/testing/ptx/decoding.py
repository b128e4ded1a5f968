"""What a decoder works with. It runs once for each instruction and returns the closure that executes it.

A decoder takes the modifiers that it understands. Any that is left over refuses the instruction.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from opweave.testing.ptx.errors import SimulationError
from opweave.testing.ptx.memory import SLOT_BITS, WINDOWS
from opweave.testing.ptx.special_registers import SPECIAL_REGISTERS
from opweave.testing.ptx.syntax import Statement, integer, literal, split_operands
from opweave.testing.ptx.threads import Reader, Register, Step, Threads, Writer
from opweave.testing.ptx.types import RAW, TYPES, Type

_SUM = re.compile(r"([^-+]+)(?:\+?(-?\w+))?")


@dataclass(frozen=True)
class Symbol:
    """A variable in memory."""

    space: str
    address: int


Names = dict[str, Register | Symbol]


class Instruction:
    def __init__(self, statement: Statement, names: Names) -> None:
        self.statement, self.names = statement, names
        self.opcode, *self.modifiers = statement.mnemonic.split(".")
        self.reads: set[Register] = set()
        self.writes: set[Register] = set()
        self.may_proceed: Reader | None = None
        """Set by an instruction at which threads meet: the lanes whose partners have all arrived."""

    def decode(self) -> Step:
        if self.opcode not in _DECODERS:
            raise SimulationError(f"unknown instruction {self.opcode}")
        for types, decoder in _DECODERS[self.opcode]:
            if not types or not types.isdisjoint(self.modifiers):
                step = decoder(self)
                self.refuse_other_modifiers()
                return step
        raise SimulationError(f"unknown instruction: {self.opcode} does not take this type")

    def refuse_other_modifiers(self) -> None:
        if self.modifiers:
            raise SimulationError(f"unknown modifier .{self.modifiers[0]} for this instruction")

    def option(self, *choices: str) -> str | None:
        for modifier in self.modifiers:
            if modifier in choices:
                self.modifiers.remove(modifier)
                return modifier
        return None

    def flag(self, name: str) -> bool:
        return self.option(name) is not None

    def choice(self, *choices: str) -> str:
        chosen = self.option(*choices)
        if chosen is None:
            raise SimulationError(f"unknown or missing modifier: expected one of .{' .'.join(choices)}")
        return chosen

    def type(self, choices: Collection[str]) -> Type:
        return TYPES[self.choice(*choices)]

    def operands(self, *counts: int) -> list[str]:
        if len(self.statement.operands) not in counts:
            raise SimulationError(f"expected {' or '.join(map(str, counts))} operands")
        return self.statement.operands

    def elements(self, operand: str, count: int) -> list[str]:
        elements = split_operands(operand.strip("{}"))
        if len(elements) != count:
            raise SimulationError(f"expected {count} elements in {operand}")
        return elements

    def constant(self, operand: str) -> int:
        value = integer(operand)
        if value is None:
            raise SimulationError(f"{operand} must be an integer constant")
        return value

    def source(self, operand: str, type: Type, may_be_wider: bool = False) -> Reader:
        """Reads an operand as `type`. A packed type gives two columns."""
        dtype = type.dtype
        if operand.startswith("!") and type.bits == 1:
            read = self.source(operand[1:], type)
            return lambda threads: ~read(threads)
        if operand in SPECIAL_REGISTERS and type.bits <= 32:
            special = SPECIAL_REGISTERS[operand]
            return lambda threads: special(threads).astype(dtype)
        if not isinstance(self.names.get(operand), Register):
            symbol = None if operand[:1].isdigit() else self._symbol(operand)
            value = literal(str(symbol.address) if symbol else operand, type)
            return lambda threads: value
        register = self._register(operand, type, may_be_wider)
        self.reads.add(register)
        if register.bits > type.bits:
            return lambda threads: threads.registers[register].astype(RAW[type.bits]).view(dtype)
        if type.is_packed:
            return lambda threads: threads.registers[register][:, None].view(dtype)
        if dtype == RAW[type.bits]:
            return lambda threads: threads.registers[register]
        return lambda threads: threads.registers[register].view(dtype)

    def destination(self, operand: str, type: Type, may_be_wider: bool = False) -> Writer:
        """Writes an array of `type`, which a wider register extends by its sign if it has one."""
        if operand == "_":
            return lambda threads, value: None
        register = self._register(operand, type, may_be_wider)
        self.writes.add(register)
        raw, is_packed = RAW[register.bits], type.is_packed
        narrow = type.dtype if type.is_signed else RAW[type.bits]

        def write(threads: Threads, value: np.ndarray) -> None:
            threads.registers[register] = value.view(raw)[:, 0] if is_packed else value.view(raw)

        def extend(threads: Threads, value: np.ndarray) -> None:
            threads.registers[register] = value.view(narrow).astype(raw)

        return write if register.bits == type.bits else extend

    def address(self, operand: str, space: str) -> Reader:
        """Reads `[base + offset]` as int64."""
        parts = _SUM.fullmatch(operand[1:-1])
        if parts is None or operand[0] != "[":
            raise SimulationError(f"{operand} is not an address")
        base, offset = self.names.get(parts[1]), self.constant(parts[2] or "0")
        if isinstance(base, Symbol):
            if space != base.space and (space != "generic" or base.space == "const"):
                raise SimulationError(f"{parts[1]} is in the {base.space} state space, not in {space}")
            window = WINDOWS.get(base.space, 0) if space == "generic" else 0
            value = np.array([(window << SLOT_BITS) + base.address + offset])
            return lambda threads: value
        if base and base.bits == 32:
            short = self.source(parts[1], TYPES["s32"])
            return lambda threads: (short(threads) + offset).astype(np.int64)
        read = self.source(parts[1], TYPES["s64"])
        return (lambda threads: read(threads) + offset) if offset else read

    def compute(self, function: Callable[..., np.ndarray], result: Type, *sources: Type) -> Step:
        """The usual form: the first operand becomes a function of the others."""
        target, *operands = self.operands(1 + len(sources))
        readers = [self.source(operand, type) for operand, type in zip(operands, sources)]
        write = self.destination(target, result)
        if len(readers) == 2:
            a, b = readers
            return lambda threads: write(threads, function(a(threads), b(threads)))
        return lambda threads: write(threads, function(*[read(threads) for read in readers]))

    def _register(self, operand: str, type: Type, may_be_wider: bool) -> Register:
        register = self.names.get(operand)
        if not isinstance(register, Register):
            raise SimulationError(f"{operand} is not a declared register")
        if register.bits != type.bits and not (may_be_wider and register.bits > type.bits):
            raise SimulationError(f"{operand} has {register.bits} bits, which does not suit .{type.name}")
        return register

    def _symbol(self, operand: str) -> Symbol | None:
        parts = _SUM.fullmatch(operand)
        if parts and isinstance(symbol := self.names.get(parts[1]), Symbol):
            return Symbol(symbol.space, symbol.address + self.constant(parts[2] or "0"))
        return None


Decoder = Callable[[Instruction], Step]
_DECODERS: dict[str, list[tuple[frozenset[str], Decoder]]] = defaultdict(list)


def decodes(*opcodes: str, types: Collection[str] = ()) -> Callable[[Decoder], Decoder]:
    """Registers a decoder for some opcodes; with `types`, only for their forms that have one of those."""

    def register(decoder: Decoder) -> Decoder:
        for opcode in opcodes:
            _DECODERS[opcode].append((frozenset(types), decoder))
        return decoder

    return register

"""PTX text to declarations and statements. What an instruction's words mean is left to its decoder."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from opweave.testing.ptx.errors import SimulationError
from opweave.testing.ptx.types import RAW, TYPES, Type

_NAME = r"[A-Za-z_$%][\w$]*"
_LINKAGE = r"(?:\.(?:visible|weak|extern|common)\s+)*"
_COMMENT = re.compile(r'"[^"\n]*"|//[^\n]*|/\*.*?\*/', re.S)
_ITEM = re.compile(
    rf"""\s*(?:
      (?P<setting>\.(?:version|target|address_size|file|loc)\b[^\n]*)
    | (?P<function>{_LINKAGE}\.(?P<kind>entry|func)\s*(?:\((?P<results>[^)]*)\))?\s*(?P<name>{_NAME})
        \s*(?:\((?P<parameters>[^)]*)\))?(?P<tuning>[^{{;]*)(?P<opener>[{{;]))
    | (?P<brace>[{{}}])
    | (?P<label>{_NAME})\s*:(?!:)
    | (?P<statement>[^;]+);
    )""",
    re.X,
)
_DECLARATION = re.compile(
    rf"{_LINKAGE}\.(?P<space>reg|param|shared|local|global|const)\s*(?:\.align\s+(?P<align>\d+)\s*)?\.(?P<type>\w+)"
    r"(?:\s*\.ptr(?:\s*\.(?:global|shared|const|local))?(?:\s*\.align\s+\d+)?)?"
    r"\s+(?P<names>[^=]+)(?:=(?P<values>.*))?",
    re.S,
)
_DECLARATOR = re.compile(rf"({_NAME})\s*(?:<(\d+)>|((?:\[\d*\])*))")
_INSTRUCTION = re.compile(rf"(?:@(!?{_NAME})\s+)?([a-z][\w.:]*)\s*(.*)", re.S)
_OPERAND = re.compile(r"\{[^}]*\}|\[[^\]]*\]|\([^)]*\)|[^,]+")
_INTEGER = re.compile(r"([-+]?)(0[xX][\da-fA-F]+|0[bB][01]+|0[0-7]*|[1-9]\d*)U?")
_FLOAT_BITS = re.compile(r"0[fF][\da-fA-F]{8}|0[dD][\da-fA-F]{16}")
_DECIMAL = re.compile(r"[-+]?(\d+\.\d*|\.\d+|\d+(?=[eE]))([eE][-+]?\d+)?")
_TUNING = ("maxntid", "reqntid", "minnctapersm", "maxnreg", "noreturn")


@dataclass
class Variable:
    space: str
    name: str
    type: Type
    alignment: int
    count: int | None
    """The number of elements, or of registers in `%r<count>`. None for an array of open size."""
    is_numbered: bool
    values: list[str]

    @property
    def size(self) -> int:
        return self.type.size * (self.count or 0)


@dataclass
class Statement:
    line: int
    guard: str | None
    mnemonic: str
    operands: list[str]

    def __str__(self) -> str:
        return f"line {self.line}, `{' '.join([self.mnemonic, ', '.join(self.operands)]).strip()}`"


@dataclass
class Label:
    name: str
    targets: list[str] = field(default_factory=list)
    """Set if the label names a `.branchtargets` table."""


@dataclass
class Body:
    items: list[Variable | Statement | Label | Body] = field(default_factory=list)


@dataclass
class Function:
    name: str
    is_kernel: bool
    results: list[Variable]
    parameters: list[Variable]
    tuning: dict[str, tuple[int, ...]]
    body: Body


@dataclass
class Source:
    settings: dict[str, str] = field(default_factory=dict)
    variables: list[Variable] = field(default_factory=list)
    functions: dict[str, Function] = field(default_factory=dict)


def parse(text: str) -> Source:
    text = _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n") or " ", text).rstrip("\0 \t\r\n")
    source = Source()
    open_bodies: list[Body] = []
    position, line = 0, 1
    while position < len(text):
        item = _ITEM.match(text, position)
        if item is None:
            raise SimulationError(f"cannot parse the PTX after line {line}: {text[position:].strip()[:60]!r}")
        line += item[0].count("\n")
        position = item.end()
        try:
            if open_bodies:
                _add_to_body(item, line - item[0].lstrip().count("\n"), open_bodies)
            else:
                _add_to_module(item, source, open_bodies)
        except SimulationError as error:
            raise SimulationError(f"line {line}: {error}") from None
    if open_bodies:
        raise SimulationError("the PTX ends inside a function")
    return source


def split_operands(text: str) -> list[str]:
    return _OPERAND.findall("".join(text.split()))


def integer(text: str) -> int | None:
    match = _INTEGER.fullmatch(text)
    if match is None:
        return None
    sign, digits = match.groups()
    return int(sign + digits, 8 if digits[0] == "0" and digits.isdigit() else 0)


@lru_cache(maxsize=4096)
def literal(text: str, type: Type) -> np.ndarray:
    """A constant as an array of one element of `type`."""
    number = integer(text)
    if number is not None and not type.is_float:
        return np.array([number != 0 if type.bits == 1 else number % 2**type.bits], RAW[type.bits]).view(type.dtype)
    if _FLOAT_BITS.fullmatch(text):
        bits = 4 * len(text[2:])
        value = np.array([int(text[2:], 16)], RAW[bits])
        if type.name == f"b{bits}":
            return value
        if type.name in ("f32", "f64"):
            return value.view(f"float{bits}").astype(type.dtype)
    if _DECIMAL.fullmatch(text) and type.name in ("f32", "f64"):
        return np.array([float(text)], type.dtype)
    raise SimulationError(f"{text} is neither a declared name nor a .{type.name} constant")


def _add_to_module(item: re.Match[str], source: Source, open_bodies: list[Body]) -> None:
    if item["setting"]:
        name, *value = item["setting"].split()
        source.settings[name] = " ".join(value)
    elif item["function"]:
        if item["opener"] == "{":
            results, parameters = (_formals(item[part] or "") for part in ("results", "parameters"))
            open_bodies.append(Body())
            source.functions[item["name"]] = Function(
                item["name"], item["kind"] == "entry", results, parameters, _tuning(item["tuning"]), open_bodies[0]
            )
    else:
        source.variables += _variables(item["statement"] or item[0])


def _add_to_body(item: re.Match[str], line: int, open_bodies: list[Body]) -> None:
    items = open_bodies[-1].items
    text = item["statement"] or item[0].strip()
    if item["brace"] == "{":
        open_bodies.append(Body())
        items.append(open_bodies[-1])
    elif item["brace"]:
        open_bodies.pop()
    elif item["label"]:
        items.append(Label(item["label"]))
    elif text.startswith(".branchtargets") and items and isinstance(items[-1], Label):
        items[-1].targets = split_operands(text.removeprefix(".branchtargets"))
    elif instruction := _INSTRUCTION.fullmatch(text):
        items.append(Statement(line, instruction[1], instruction[2], split_operands(instruction[3])))
    elif not item["setting"] and not text.startswith(".pragma"):
        items += _variables(text)


def _formals(text: str) -> list[Variable]:
    return [variable for part in text.split(",") if part.strip() for variable in _variables(part)]


def _tuning(text: str) -> dict[str, tuple[int, ...]]:
    directives = {}
    for directive in text.split(".")[1:]:
        name, *numbers = directive.replace(",", " ").split() or [""]
        if name not in _TUNING or not all(map(str.isdigit, numbers)):
            raise SimulationError(f"unknown directive .{directive.strip()}")
        directives[name] = tuple(map(int, numbers))
    return directives


def _variables(text: str) -> list[Variable]:
    declaration = _DECLARATION.fullmatch(text.strip())
    if declaration is None or declaration["type"] not in TYPES:
        raise SimulationError(f"unknown directive or declaration {text.strip()[:60]!r}")
    type = TYPES[declaration["type"]]
    alignment = int(declaration["align"] or type.size) or 1
    values = re.findall(r"[^\s,{}]+", declaration["values"] or "")
    variables = []
    for part in declaration["names"].split(","):
        declarator = _DECLARATOR.fullmatch(part.strip())
        if declarator is None:
            raise SimulationError(f"cannot parse the declaration of {part.strip()!r}")
        name, numbered, extents = declarator.groups("")
        count = len(values) or None if "[]" in extents else math.prod(map(int, re.findall(r"\d+", numbered + extents)))
        variables.append(Variable(declaration["space"], name, type, alignment, count, bool(numbered), values))
    return variables

"""ATen's schema language. A parsed schema prints back as the text that it came from.

aten::add.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor
"""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

# PyTorch prints these defaults as the numbers that they have in its enumerations.
_NUMBERED: dict[tuple[str, str | None], str] = {
    ("MemoryFormat", "0"): "contiguous_format",
    ("ScalarType", "4"): "int64",
}


class SchemaError(ValueError):
    pass


@dataclass(frozen=True)
class Type:
    """A base name and its suffixes in order: `?`, `[]`, `[2]`, and alias annotations such as `(a!)`."""

    base: str
    suffixes: tuple[str, ...] = ()

    def __str__(self) -> str:
        return self.base + "".join(self.suffixes)

    @cached_property
    def alias(self) -> str | None:
        return next((suffix[1:-1] for suffix in self.suffixes if suffix[0] == "("), None)

    @property
    def is_written(self) -> bool:
        return "!" in (self.alias or "")

    @cached_property
    def is_optional(self) -> bool:
        return [suffix for suffix in self.suffixes if suffix[0] != "("][-1:] == ["?"]

    @cached_property
    def is_operand(self) -> bool:
        """Whether its value arrives at run time, and is an operand in the IR."""
        return self.base == "Tensor" or (self.base in ("Scalar", "float") and not self.is_list)

    @cached_property
    def length(self) -> int:
        """The 2 of `int[2]`, or else 0."""
        return next((int(suffix[1:-1] or 0) for suffix in self.suffixes if suffix[0] == "["), 0)

    @cached_property
    def is_list(self) -> bool:
        return any(suffix[0] == "[" for suffix in self.suffixes)


@dataclass(frozen=True)
class Argument:
    """A parameter or a return value. Only a return value may lack a name."""

    type: Type
    name: str
    default_text: str | None = None
    keyword_only: bool = False

    def __str__(self) -> str:
        default = "" if self.default_text is None else f"={self.default_text}"
        return f"{self.type} {self.name}{default}".rstrip()

    @cached_property
    def default(self) -> Any:
        """The default as a Python value. A name such as `Mean` or `contiguous_format` is a string."""
        try:
            value = ast.literal_eval(self.default_text or "None")
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return self.default_text
        if (self.type.base, self.default_text) in _NUMBERED:
            return _NUMBERED[self.type.base, self.default_text]
        return tuple(value) if isinstance(value, list) else value


@dataclass(frozen=True)
class Schema:
    namespace: str
    name: str
    overload: str
    arguments: tuple[Argument, ...]
    returns: tuple[Argument, ...]
    returns_in_parentheses: bool

    def __str__(self) -> str:
        parameters = [str(argument) for argument in self.arguments]
        if self.positional_count < len(parameters):
            parameters.insert(self.positional_count, "*")
        returns = ", ".join(map(str, self.returns))
        return "{}{}{}({}) -> {}".format(
            self.namespace and f"{self.namespace}::",
            self.name,
            self.overload and f".{self.overload}",
            ", ".join(parameters),
            f"({returns})" if self.returns_in_parentheses else returns,
        )

    @cached_property
    def positional_count(self) -> int:
        return sum(not argument.keyword_only for argument in self.arguments)


_MOST_CHARACTERS = 10_000
_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_HEAD = re.compile(rf"(?:({_NAME})::)?({_NAME})(?:\.({_NAME}))?")
_SUFFIX = r"\?|\[[0-9]{0,2}\]|\([a-z*][a-z0-9!|* >-]*\)"
_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_DEFAULT = rf"{_STRING}|\[[^\[\]]*\]|[\w.+-]+"
_ARGUMENT = re.compile(rf"({_NAME})((?:{_SUFFIX})*)(?: +({_NAME})(?: *= *({_DEFAULT}))?)?")

BASE_TYPES = frozenset(
    {
        *("Tensor", "Scalar", "int", "SymInt", "float", "complex", "bool", "SymBool", "str", "ScalarType"),
        *("Layout", "Device", "DeviceIndex", "MemoryFormat", "Generator", "Dimname", "QScheme", "Storage", "Stream"),
    }
)


def parse_schema(text: str) -> Schema:
    if len(text) > _MOST_CHARACTERS:
        raise SchemaError(f"a schema has at most {_MOST_CHARACTERS:,} characters, not {len(text):,}")
    return _Parser(text).schema()


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text.strip()
        self.position = 0

    def schema(self) -> Schema:
        namespace, name, overload = self.match(_HEAD, "an operator name").groups(default="")
        self.expect("(")
        arguments = self.arguments(are_returns=False)
        self.expect("->")
        in_parentheses = self.accept("(")
        returns = self.arguments(are_returns=True) if in_parentheses else (self.argument(False, is_return=True),)
        if self.position < len(self.text):
            raise self.error("expected the end of the schema")
        return Schema(namespace, name, overload, arguments, returns, in_parentheses)

    def arguments(self, are_returns: bool) -> tuple[Argument, ...]:
        arguments: list[Argument] = []
        keyword_only = False
        while not self.accept(")"):
            if arguments:
                self.expect(",")
            if not are_returns and not keyword_only and self.accept("*"):
                keyword_only = True
                self.expect(",")
            start = self.position
            argument = self.argument(keyword_only, are_returns)
            if argument.name and any(argument.name == earlier.name for earlier in arguments):
                raise self.error(f"'{argument.name}' is declared twice", start)
            arguments.append(argument)
        return tuple(arguments)

    def argument(self, keyword_only: bool, is_return: bool) -> Argument:
        found = self.match(_ARGUMENT, "a type")
        base, suffixes, name, default = found.groups()
        if base not in BASE_TYPES:
            raise self.error(f"unknown type '{base}'", found.start())
        if not name and not is_return:
            raise self.error("expected an argument name")
        if default and is_return:
            raise self.error("a return value has no default", found.start(4))
        return Argument(Type(base, tuple(re.findall(_SUFFIX, suffixes))), name or "", default, keyword_only)

    def skip_spaces(self) -> None:
        while self.text[self.position : self.position + 1].isspace():
            self.position += 1

    def match(self, pattern: re.Pattern[str], what: str) -> re.Match[str]:
        self.skip_spaces()
        found = pattern.match(self.text, self.position)
        if found is None:
            raise self.error(f"expected {what}")
        self.position = found.end()
        return found

    def accept(self, token: str) -> bool:
        self.skip_spaces()
        found = self.text.startswith(token, self.position)
        self.position += len(token) * found
        return found

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise self.error(f"expected '{token}'")

    def error(self, message: str, position: int | None = None) -> SchemaError:
        column = self.position if position is None else position
        return SchemaError(f"{message}\n  {self.text}\n  {' ' * column}^")

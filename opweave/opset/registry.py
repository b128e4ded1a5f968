"""The operators by name. An entry of opset.yaml is parsed when it is first needed, so that imports stay quick."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from opweave.opset.entries import OpsetError, load_entries
from opweave.opset.operator import Operator

_ENTRY = re.compile(r"^- schema: (\w+)::([\w.]+)\(.*\n(?: .*\n)*", re.MULTILINE)
_PUBLIC = re.compile(r"^  (?:function|method|operator):", re.MULTILINE)


class Registry(Mapping[str, Operator]):
    def __init__(self, opset: str) -> None:
        self._texts: dict[str, str] = {}
        self._loaded: dict[str, Operator] = {}
        for entry in _ENTRY.finditer(opset):
            self._claim(f"{entry[1]}.{entry[2]}", entry[0])

    def _claim(self, name: str, text: str) -> None:
        if name in self._texts:
            raise OpsetError(f"{name} is declared twice")
        self._texts[name] = text

    def register(self, operator: Operator) -> None:
        if operator.name in self:
            raise OpsetError(f"{operator} is declared twice: at {self[operator.name].place} and at {operator.place}")
        self._loaded[operator.name] = operator
        self._texts[operator.name] = ""

    def remove(self, operator: Operator) -> None:
        del self._texts[operator.name], self._loaded[operator.name]

    def __getitem__(self, name: str) -> Operator:
        try:
            return self._loaded[name]
        except KeyError:
            pass
        [operator] = load_entries(self._texts[name])
        return self._loaded.setdefault(name, operator)

    def __contains__(self, name: object) -> bool:
        return name in self._texts

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._texts))

    def __len__(self) -> int:
        return len(self._texts)

    def with_public_names(self) -> list[Operator]:
        """The built-in operators that are functions, methods or Python operators."""
        return [self[name] for name, text in self._texts.items() if _PUBLIC.search(text)]


OPERATORS = Registry((Path(__file__).parents[1] / "opset.yaml").read_text(encoding="utf-8"))

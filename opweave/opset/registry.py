"""Loads opset.yaml and holds the operators by name."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import yaml

from opweave.opset.builder import elementwise
from opweave.opset.operator import Operator
from opweave.opset.primitives import ELEMENTWISE
from opweave.opset.promotion import ACCEPTED_KINDS
from opweave.opset.schema import parse_schema

_TAGS = {"pointwise", "reduction", "view", "write", "overwrites", "contraction", "moves"}
_PROMOTIONS = {"common", "float", "compare", "logical"}
_FIELDS = {field.name for field in dataclasses.fields(Operator)} | {"primitive"}


class OpsetError(ValueError):
    pass


def load_entries(text: str) -> Iterator[Operator]:
    entries = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    for entry in entries:
        try:
            yield _operator(entry)
        except ValueError as error:
            raise OpsetError(f"in the entry for {entry.get('schema', entry)}: {error}") from None


def _operator(entry: Mapping[str, Any]) -> Operator:
    fields = dict(entry)
    _check_known("field", fields, _FIELDS)
    schema = fields["schema"] = parse_schema(fields.get("schema", ""))
    tags = fields["tags"] = frozenset(fields.get("tags", ()))
    _check_known("tag", tags, _TAGS)
    _check_known("promotion", [fields.get("promotion", "common")], _PROMOTIONS)
    _check_known("value of accepts", [fields.get("accepts", "any")], set(ACCEPTED_KINDS))
    names = {argument.name for argument in schema.arguments}
    _check_known("argument", [*fields.get("offsets", ()), *fields.get("specialize", ())], names)
    if ("view" in tags) != any(result.type.alias for result in schema.returns):
        raise ValueError("the tag 'view' and an alias annotation on the result go together")

    if "pointwise" in tags:
        fields.setdefault("shape", "shape_rules.pointwise")
    for rule in ("shape", "decomposition", "index", "fault"):
        if rule in fields:
            fields[rule] = _rule(fields[rule])
    if "primitive" in fields:
        if "decomposition" in fields:
            raise ValueError("it has both a primitive and a decomposition")
        _check_known("primitive", [fields["primitive"]], set(ELEMENTWISE))
        fields["decomposition"] = partial(elementwise, fields.pop("primitive"))
    for rule in ("shape", "index" if "view" in tags else "decomposition"):
        if rule not in fields:
            raise ValueError(f"it has no {rule} rule")
    for variant in ("function", "method"):
        if isinstance(fields.get(variant), str):
            fields[variant] = [fields[variant]]
    return Operator(**fields)


def _check_known(what: str, given: Any, known: set[str]) -> None:
    for name in given:
        if name not in known:
            raise ValueError(f"unknown {what} {name!r}; expected one of {', '.join(sorted(known))}")


def _rule(path: str) -> Callable[..., Any] | None:
    if path == "none":
        return None
    module, _, name = str(path).rpartition(".")
    try:
        return getattr(import_module(f"opweave.opset.{module}"), name)
    except (ImportError, AttributeError):
        raise ValueError(f"there is no rule {path}") from None


OPERATORS: dict[str, Operator] = {}


def register(operator: Operator) -> None:
    if OPERATORS.setdefault(operator.name, operator) is not operator:
        raise OpsetError(f"{operator} is declared twice")


for _operator_entry in load_entries((Path(__file__).parents[1] / "opset.yaml").read_text(encoding="utf-8")):
    register(_operator_entry)

"""Reads the YAML file of a library's operators, which unlike ours may hold anything."""

from __future__ import annotations

import os
from typing import Any

import yaml

from opweave.opset.entries import OpsetError

MOST_BYTES = 4 << 20
# Counted with aliases written out, since a few lines of those can stand for billions.
_MOST_VALUES = 1 << 19
_MOST_NESTING = 32


class _Loader(yaml.SafeLoader):
    depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        if self.depth > _MOST_NESTING:
            raise _refusal(f"lists and mappings may nest {_MOST_NESTING} deep", self.get_mark())
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


def _refusal(problem: str, mark: Any) -> yaml.YAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=mark)


def read_entries(path: str | os.PathLike[str]) -> list[tuple[int, dict[str, Any]]]:
    """Each entry, after the number of its first line."""
    with open(path, "rb") as file:
        data = file.read(MOST_BYTES + 1)
    if len(data) > MOST_BYTES:
        raise OpsetError(f"{path}: a file of operators may hold {MOST_BYTES:,} bytes")
    try:
        loader = _Loader(data)
        tree: Any = loader.get_single_node()
        _check(tree)
        entries = tree and loader.construct_document(tree)
    except Exception as error:  # PyYAML lets out whatever a bad date, number or tag raises
        raise OpsetError(f"{path}: {error}".replace('in "<byte string>",', "at")) from None
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise OpsetError(f"{path}: expected a list of entries")
    return [(node.start_mark.line + 1, entry) for node, entry in zip(tree.value, entries)]


def _check(tree: Any) -> None:
    nodes = [(tree, 0)]
    for node, depth in nodes:
        if len(nodes) > _MOST_VALUES or depth > _MOST_NESTING:
            raise _refusal("its aliases stand for too much", node.start_mark)
        if isinstance(node, yaml.SequenceNode):
            nodes += [(item, depth + 1) for item in node.value]
        elif isinstance(node, yaml.MappingNode):
            nodes += [(item, depth + 1) for pair in node.value for item in pair]
            names = set()
            for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
                # PyYAML would keep the last, as when the dash before an entry is missing.
                if key.value in names:
                    raise _refusal(f"{key.value!r} is given twice", key.start_mark)
                names.add(key.value)

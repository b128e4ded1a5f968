"""Attributes of the program's objects and items of its dicts that a loop assigns. Each is traced as a variable."""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

from opweave.numpy._hot_loops.outside import MISSING, Reads, in_class
from opweave.numpy._hot_loops.values import Log, Outside, Refused, describe

_USUAL_SETTERS = (object.__setattr__, SimpleNamespace.__setattr__)


class Field(NamedTuple):
    way: list[tuple[Any, Callable[[Any], Any]]]  # the reads that lead to its owner
    key: Any

    @classmethod
    def of(cls, reads: Reads, owner: Outside | Log, key: Any) -> Field:
        way, read = [], owner.read
        while read:
            way.append((reads.paths[read][-1], reads.guards[read - 1].fetch))
            read = reads.guards[read - 1].parent
        return cls(way[::-1], key)

    def owner(self, reads: Reads) -> int:
        read = 0
        for key, fetch in self.way:
            reads.get(read, key, fetch)
            read = reads.paths.index((*reads.paths[read], key))
        return read


def name_of(reads: Reads, owner: Outside | Log, key: Any) -> str:
    """No variable of the program's can have it."""
    return ".".join(it if type(it) is str and it.isidentifier() else repr(it) for it in (*reads.paths[owner.read], key))


def entries(owner: Any) -> dict[Any, Any]:
    """Those of a list are its last item alone."""
    if type(owner) is list:
        return dict(zip([-1], owner[-1:]))
    return owner if type(owner) is dict else vars(owner) if type(owner).__dictoffset__ else {}


def require_plain(owner: Any, key: Any, is_attribute: bool) -> None:
    """An assignment must only replace an entry of a dict."""
    target = owner.target if type(owner) is Outside else None
    if is_attribute:
        is_plain = in_class(type(target), "__setattr__") in _USUAL_SETTERS and type(entries(target)) is dict
        is_plain &= type(target) is not dict and not hasattr(in_class(type(target), key), "__set__")
    else:
        is_plain = type(target) is dict and type(key) in (str, int)
    if not is_plain or entries(target).get(key, MISSING) is MISSING:
        raise Refused(f"it changes {describe(owner)}")

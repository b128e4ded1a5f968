"""What a loop calls each time that it is entered, for the items to go through."""

from __future__ import annotations

import itertools
import operator
import sys
from collections.abc import Callable
from typing import Any

from opweave.numpy._array import ndarray
from opweave.numpy._hot_loops import sites, syntax
from opweave.numpy._hot_loops.sites import LONGEST, Site
from opweave.runtime.settings import active

# What a loop of each form would do without us. These are built in, and take a tenth of the time of a hook.
_PLAIN: dict[str, Callable[..., Any]] = {"for": iter, "call": operator.call, "while": itertools.repeat(()).__iter__}
# An entry costs 1, or this much if it goes through `parts`. The most is about 10 ms.
_TOLL_OF_PARTS, _MOST_TOLL = 8, 20_000


class Zipped:
    """`zip`, or `enumerate`, of arrays and ranges."""

    def __init__(self, *operands: Any) -> None:
        self.operands = operands

    def __len__(self) -> int:
        return min(map(len, self.operands))

    def __getitem__(self, number: int) -> tuple[Any, ...]:
        return tuple([it[number] for it in self.operands])


def _is_indexed(x: Any) -> bool:
    return len(x[:LONGEST]) < LONGEST if type(x) is range else type(x) is ndarray and x.ndim > 0


def _subject(function: Any, operands: tuple[Any, ...]) -> Any:
    if all(map(_is_indexed, operands)):
        if function is zip:
            return Zipped(*operands)
        if function is enumerate and len(operands) == 1:
            return Zipped(range(len(operands[0])), *operands)
        if function is reversed and len(operands) == 1:
            return operands[0][::-1]
    return function(*operands)


class _Hook:
    def __init__(self, key: str, site: Site) -> None:
        self._key, self._site, self._toll = key, site, 0
        self._form = syntax.form_of(key)

    def enter(self, subject: Any = None, *operands: Any) -> Any:
        site = self._site
        for observer in active.get().settings.execution.observers:
            getattr(observer, "note_loop", id)(site)
        self._toll += 1
        if self._toll > _MOST_TOLL and site.is_hopeless:
            hooks[self._key] = _PLAIN[self._form]
        if operands:
            subject = subject(*operands) if site.is_retired else _subject(subject, operands)
        if self._form == "while":
            if site.is_retired:
                return _PLAIN["while"]()
        elif not (type(subject) is Zipped or _is_indexed(subject)):
            site.obstacle = site.obstacle or ("it iterates over neither ranges nor arrays", None)
            return subject
        elif site.leaves_to_python(len(subject), sys._getframe(1)) if type(subject) is range else site.is_retired:
            return subject
        self._toll += _TOLL_OF_PARTS
        return itertools.chain.from_iterable(site.parts(subject))


class _Hooks(dict[str, Callable[..., Any]]):
    def __missing__(self, key: str) -> Callable[..., Any]:
        if key not in syntax.loops:
            return self.setdefault(key, _PLAIN[syntax.form_of(key)])  # The code has come from another process.
        site = sites.sites[key] = Site(syntax.loops[key], sys._getframe(1).f_code.co_filename)
        return self.setdefault(key, _Hook(key, site).enter)

    def __reduce__(self) -> str:
        return "hooks"


hooks = _Hooks()

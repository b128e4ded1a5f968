"""Makes `%timeit` and `%time` measure the work that a statement records, and no other.

    %%timeit setup                    setup; timed.begin()
    statement                         statement; timed.finish()          in each loop

IPython passes the code of these magics through its AST transformers, which is where the calls are added.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import gc
from collections.abc import Callable
from typing import Any

from opweave.frontend.core.storage import pending_version
from opweave.frontend.core.tensor import Tensor
from opweave.runtime.graph.evaluation import evaluate
from opweave.runtime.graph.retention import HUGE_BYTES
from opweave.runtime.graph.sinks import Sinks
from opweave.runtime.stats import counters

_TIMED, _VALUE = "_opweave_timed", "_opweave_value"

_Edit = Callable[[list[ast.stmt]], None]


class _Timed(Sinks):
    """What the timed code calls."""

    def begin(self) -> None:
        self.finish()
        _evaluate_earlier_work()
        self.finish()

    def finished(self, value: Any) -> Any:
        self.finish()
        return value


def _evaluate_earlier_work() -> None:
    """Store every pending tensor, which the statement might otherwise compute again in each loop."""
    # A list of all tensors would slow every op, so they are searched for.
    tensors = [it for it in gc.get_objects() if type(it) is Tensor]
    waiting = [(node.serial, at) for at, x in enumerate(tensors) if (node := pending_version(x))]
    most_bytes, node = max(HUGE_BYTES, counters.bytes_in_use), None
    for _, at in sorted(waiting):
        if (node := pending_version(tensors[at])) and node.type.nbytes <= most_bytes:
            with contextlib.suppress(Exception):  # It is for whoever reads that value.
                evaluate([node])


def _statements(source: str, at: ast.stmt | None = None) -> list[ast.stmt]:
    """With the position of `at`, so that a traceback shows a line of the user's."""
    tree = ast.parse(source)
    for node in ast.walk(tree) if at else ():
        ast.copy_location(node, at)  # type: ignore[arg-type]
    return tree.body


def _end_setup(body: list[ast.stmt]) -> None:
    body += _statements(f"{_TIMED}.begin()", body[-1] if body else None)


def _end_loop(body: list[ast.stmt]) -> None:
    """The test spares a statement that records nothing the time of a call."""
    last = body[-1] if body else None
    finish = f"if {_TIMED}.is_due: {_TIMED}.finish()"
    if isinstance(last, ast.Expr):
        # While the value is held, its parts are evaluated together.
        keep, *rest = _statements(f"{_VALUE} = None\n{finish}\ndel {_VALUE}", last)
        keep.value = last.value  # type: ignore[attr-defined]
        body[-1:] = keep, *rest
    else:
        body += _statements(finish, last)


def _end_run(body: list[ast.stmt]) -> None:
    """`%time` gives the value of its last statement, if that is an expression."""
    last = body[-1] if body else None
    [finish] = _statements(f"{_TIMED}.finished(None)", last)
    if isinstance(last, ast.Expr):
        finish.value.args = [last.value]  # type: ignore[attr-defined]
        body.pop()
    body.append(finish)


class TimingMagics:
    """Wraps a shell's timing magics, and is the AST transformer that edits their code."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._edits: list[_Edit] = []  # one for each of the next trees
        self._originals = {
            (name, kind): shell.find_magic(name, kind) for name in ("timeit", "time") for kind in ("line", "cell")
        }

    def install(self) -> None:
        self._shell.ast_transformers.append(self)
        for (name, kind), magic in self._originals.items():
            edits: list[_Edit] = [_end_setup, _end_loop] if name == "timeit" else [_end_run]
            self._shell.register_magic_function(self._wrapped(magic, edits), kind, name)

    def remove(self) -> None:
        with contextlib.suppress(ValueError):
            self._shell.ast_transformers.remove(self)
        for (name, kind), magic in self._originals.items():
            self._shell.register_magic_function(magic, kind, name)

    def visit(self, tree: ast.Module) -> ast.Module:
        if self._edits:
            self._edits.pop(0)(tree.body)
        return tree

    def _wrapped(self, magic: Callable[..., Any], edits: list[_Edit]) -> Callable[..., Any]:
        @functools.wraps(magic)
        def timed_magic(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            names = self._shell.user_ns
            outer = names.get(_TIMED)
            with _Timed() as timed:
                if _end_setup not in edits:
                    timed.begin()
                names[_TIMED], self._edits = timed, [*edits]
                try:
                    return magic(*args, **kwargs)
                finally:
                    names[_TIMED], self._edits = outer, []
                    if outer is None:
                        del names[_TIMED]

        return timed_magic

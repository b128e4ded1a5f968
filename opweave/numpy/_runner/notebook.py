"""`%load_ext opweave`: a notebook's cells and its own modules import our NumPy, and its timings include the work."""

from __future__ import annotations

import ast
import contextlib
import os
import sys
import traceback
from importlib import import_module
from types import ModuleType
from typing import Any

from opweave.numpy._runner import processes
from opweave.numpy._runner.program import Program
from opweave.numpy._runner.source import is_numpy, names_from_numpy, transform
from opweave.numpy._runner.timing import TimingMagics


class _Extension:
    """It is also the AST transformer for cells."""

    def __init__(self, shell: Any) -> None:
        self._shell, self._timing = shell, TimingMagics(shell)
        # The names that would hold NumPy's modules without us.
        self._redirected: set[str] = set()
        self._uninstall = processes.install(Program(os.getcwd()))
        shell.ast_transformers.append(self)
        self._timing.install()
        for name, module in _modules_in(shell.user_ns):
            if is_numpy(module):
                with contextlib.suppress(ImportError):
                    shell.user_ns[name] = import_module(f"opweave.{module}")
                    self._redirected.add(name)
        self.visit(ast.Module(_running_cell(), []))

    def visit(self, tree: ast.Module) -> ast.Module:
        self._redirected.update(names_from_numpy(tree))
        return transform(tree)

    def remove(self) -> None:
        self._uninstall()
        self._timing.remove()
        with contextlib.suppress(ValueError):
            self._shell.ast_transformers.remove(self)
        for name, module in _modules_in(self._shell.user_ns):
            if name in self._redirected and is_numpy(numpys := module.removeprefix("opweave.")):
                self._shell.user_ns[name] = import_module(numpys)


def _modules_in(names: dict[str, Any]) -> list[tuple[str, str]]:
    return [(name, value.__name__) for name, value in names.items() if issubclass(type(value), ModuleType)]


def _running_cell() -> list[ast.stmt]:
    """The cell that loads the extension often goes on to import NumPy, and has been through the transformers already.

    IPython compiles each of its statements only when it gets there, so they can still be changed.
    """
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()) if frame.f_code.co_name == "run_ast_nodes")
    return next((frame.f_locals.get("nodelist", []) for frame in frames), [])


_loaded: dict[Any, _Extension] = {}


def load(shell: Any) -> None:
    if shell not in _loaded:
        _loaded[shell] = _Extension(shell)


def unload(shell: Any) -> None:
    if extension := _loaded.pop(shell, None):
        extension.remove()

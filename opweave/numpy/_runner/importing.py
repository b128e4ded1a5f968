"""Imports a program's own modules through `compile_source`.

No `.pyc` file is read or written for them, since plain `python` shares those files and must get NumPy itself.
"""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType
from zipimport import zipimporter

from opweave.numpy._runner.program import Program
from opweave.numpy._runner.source import compile_source


class FileLoader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        source = self.get_data(self.path)
        with contextlib.suppress(SyntaxError):
            return compile_source(source, self.path)
        # A traceback leaves the import system out only if its own call raises, with no other frame between.
        try:
            self.source_to_code(source, self.path)
        except SyntaxError as error:
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            raise
        return compile_source(source, self.path)


class _ZipLoader(zipimporter):
    def get_code(self, fullname: str) -> CodeType:
        path = self.get_filename(fullname).removesuffix("c")
        try:
            source = self.get_data(path)
        except OSError:
            return super().get_code(fullname)  # The archive has only bytecode.
        return compile_source(source, path)


class Finder:
    """Finds a module as Python would, and gives it one of our loaders if it is the program's."""

    def __init__(self, program: Program) -> None:
        self._program = program

    def install(self) -> None:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)

    def remove(self) -> None:
        with contextlib.suppress(ValueError):
            sys.meta_path.remove(self)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        later = (it for it in sys.meta_path[sys.meta_path.index(self) + 1 :] if hasattr(it, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if spec and spec.origin:
            loader = spec.loader
            if type(loader) is SourceFileLoader and self._program.owns(name, spec.origin):
                spec.loader = FileLoader(name, spec.origin)
            elif type(loader) is zipimporter and self._program.owns(name, spec.origin):
                spec.loader = _ZipLoader(os.path.join(loader.archive, loader.prefix))
        return spec

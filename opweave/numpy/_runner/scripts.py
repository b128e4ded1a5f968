"""Runs a script in a main module that is like the one Python makes."""

from __future__ import annotations

import builtins
import sys
from importlib.machinery import BuiltinImporter
from types import ModuleType

from opweave.numpy._runner.importing import FileLoader
from opweave.numpy._runner.source import compile_source


def new_main(name: str = "__main__") -> ModuleType:
    """An empty module, which becomes the main one."""
    main = ModuleType(name)
    vars(main).update(__loader__=BuiltinImporter, __annotations__={}, __builtins__=builtins)
    # multiprocessing's children know it by the second name, and so do the pickles that they send back.
    sys.modules["__main__"] = sys.modules["__mp_main__"] = main
    return main


def run_source(main: ModuleType, source: bytes | str, path: str) -> None:
    """`path` is a file's, or else `<stdin>` or `<string>`."""
    if path != "<string>":
        vars(main).update(__file__=path, __cached__=None)
    if not path.startswith("<"):
        main.__loader__ = FileLoader(main.__name__, path)
    exec(compile_source(source, path), vars(main))

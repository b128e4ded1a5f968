"""Functions that outlive their Python: as versioned IR for `ow.load`, or as an object file with a C header."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from opweave.ir.text import read_text
from opweave.tools.export.capture import Captured, capture
from opweave.tools.export.header import check_c_name, header_text
from opweave.tools.export.loading import LoadedFunction
from opweave.tools.export.native import object_code
from opweave.tools.export.saving import file_text


class ExportedFunction:
    """What `ow.export` gives: a function recorded at fixed dtypes and shapes."""

    def __init__(self, captured: Captured) -> None:
        self._captured = captured

    def save(self, path: str | os.PathLike[str], *, name: str | None = None, target: str | None = None) -> None:
        """Write `f.ow` for `ow.load`, or `f.o` and `f.h` for a C program on the CPU `target`."""
        path = Path(path)
        if path.suffix == ".o":
            name, target = check_c_name(self._captured.name if name is None else name), target or "host"
            code, header = object_code(self._captured, name, target), header_text(self._captured, name, target)
            path.write_bytes(code)
            path.with_suffix(".h").write_bytes(header.encode())
        elif path.suffix == ".ow":
            if target is not None:
                raise ValueError("a target is for an object file; a .ow file is compiled where it is loaded")
            text = file_text(self._captured, self._captured.name if name is None else name)
            # Whatever the format cannot hold is found now, and not by whoever loads the file.
            LoadedFunction(text, str(path))
            path.write_bytes(text.encode())
        else:
            raise ValueError(f"{path}: the name must end in .ow, for ow.load, or in .o, for an object file")


def export(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> ExportedFunction:
    return ExportedFunction(capture(function, args, kwargs))


def load(path: str | os.PathLike[str]) -> LoadedFunction:
    return LoadedFunction(read_text(Path(path)), os.fspath(path))

"""`opweave export`."""

from pathlib import Path
from typing import Annotated

import typer

from opweave.cli import options


def export(
    subject: Annotated[str, typer.Argument(help="module:function, file.py:function, or an expression.")],
    output: Annotated[
        Path,
        typer.Option("--output", "-o", callback=options.destination, help="f.ow for ow.load, or f.o for f.o and f.h."),
    ],
    args: options.Arguments = None,
    name: Annotated[str | None, typer.Option(help="The exported function's name, a C identifier.")] = None,
    target: options.Target = None,
    plugin: options.Plugins = None,
) -> None:
    """Write a function as versioned IR for ow.load, or as an object file and a C header."""
    from opweave.tools import export as exporting
    from opweave.tools.subjects import SubjectError, as_users_code, check_kind, is_script, load_callable

    check_kind(subject)
    if is_script(subject):
        raise SubjectError(f"only a function can be exported; name one, as in {subject}:main")
    if plugin and output.suffix == ".ow":
        raise ValueError("--plugin is for an object file; a .ow file holds the graph before any pass")
    with options.with_plugin_files(plugin):
        function, positional, named = load_callable(subject, args or ())
        with as_users_code():
            exported = exporting.export(function, *positional, **named)
        exported.save(output, name=name, target=target)

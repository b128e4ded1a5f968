"""The arguments that several commands share."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from opweave.cli.output import output_to_stderr
from opweave.runtime.blocks import context
from opweave.runtime.settings import active

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from opweave.passes.pipeline import Scheduled


def destination(path: Path | None) -> Path | None:
    """Checked now, and not after a long run that may also change the working directory."""
    if path is None:
        return None
    if path.is_dir():
        raise ValueError(f"cannot write {path}: it is a directory")
    if not path.parent.is_dir():
        raise ValueError(f"cannot write {path}: there is no directory {path.parent}")
    return path.absolute()


Subject = Annotated[
    str, typer.Argument(help="A script, module:function, file.py:function, or an expression such as 'exp(x) + y'.")
]
ScriptArguments = Annotated[list[str] | None, typer.Argument(help="Arguments for the script, after --.")]
Numpy = Annotated[bool, typer.Option("--numpy", help="Run the script with opweave.numpy in place of NumPy.")]
Arguments = Annotated[
    list[str] | None, typer.Option("--args", "-a", help=r"The function's arguments, such as 'f32\[64,128], 0.5'.")
]
IRFile = Annotated[str, typer.Argument(help="An IR file, or - for standard input.")]
Plugins = Annotated[list[Path] | None, typer.Option("--plugin", help="A Python file of passes. May be repeated.")]
Target = Annotated[str | None, typer.Option(help="Compile for host, avx512, avx2, avx128, neon, sm_80 or sm_90.")]
Output = Annotated[Path | None, typer.Option("--output", "-o", callback=destination, help="Write to this file.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Generic = Annotated[bool, typer.Option("--generic", help="Print MLIR's generic form.")]
Check = Annotated[bool, typer.Option("--check", help="Name the first pass that changes a value on reference.")]
Symbols = Annotated[list[str] | None, typer.Option("--set", help="A symbol's value, as in s0=64. May be repeated.")]
Locations = Annotated[bool, typer.Option("--locations", "-l", help="Print each op's source line.")]


@contextmanager
def with_plugin_files(paths: Sequence[Path] | None) -> Iterator[None]:
    """The block in which the user's code runs. What a script, a pass or a back end prints stays out of our output."""
    from opweave.tools.file_kinds import instead_of_python

    for complaint in filter(None, map(instead_of_python, paths or ())):
        raise ValueError(f"--plugin: {complaint}")
    with output_to_stderr(), context(plugins=list(paths or ())):
        yield


def plugin_passes() -> list[Scheduled]:
    """The passes of the plugins in force, whatever their stage."""
    from opweave.passes.pipeline import Scheduled

    plugins = active.get().settings.execution.plugins
    return [Scheduled("", module_pass, plugin.origin) for plugin in plugins for module_pass in plugin.passes]


def read_module(file: str) -> ModuleOp:
    """With the dialects of the plugins in force."""
    from opweave.ir.text import MalformedIR, parse_module, read_stream, read_text
    from opweave.passes.running import dialects_of
    from opweave.tools.file_kinds import instead_of_ir

    name = "<stdin>" if file == "-" else file
    try:
        text = read_stream(sys.stdin.buffer, name) if file == "-" else read_text(Path(file))
        if text.lstrip().startswith("// opweave export,"):
            remedy = f"this prints its IR: opweave dump \"ow.load('{name}')(x)\""
            raise ValueError(f"{name} is an exported function; {remedy}")
        return parse_module(text, name, dialects_of(plugin_passes()))
    except MalformedIR:
        if file != "-" and (complaint := instead_of_ir(file)):
            raise ValueError(complaint) from None
        raise

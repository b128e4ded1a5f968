"""`opweave explain`."""

from pathlib import Path
from typing import Annotated

import typer

from opweave.cli import options
from opweave.cli.output import print_code, print_json


def explain(
    subject: options.Subject,
    script_arguments: options.ScriptArguments = None,
    args: options.Arguments = None,
    numpy: options.Numpy = False,
    repeat: Annotated[int, typer.Option(min=1, help="Run the code this many times; the fastest counts.")] = 1,
    html: Annotated[
        Path | None,
        typer.Option("--html", callback=options.destination, help="Also write a page with the graph and its stages."),
    ] = None,
    trace: Annotated[
        Path | None, typer.Option("--trace", callback=options.destination, help="Also write a Chrome trace.")
    ] = None,
    plugin: options.Plugins = None,
    output: options.Output = None,
    as_json: options.Json = False,
) -> None:
    """Run some code, and say what its kernels cost, why they are apart, and why they were compiled."""
    from opweave.tools.explain.profile import Profile
    from opweave.tools.subjects import SubjectError, try_subject

    with options.with_plugin_files(plugin):
        with Profile() as profile:
            for _ in range(repeat):
                if failure := try_subject(subject, args or (), script_arguments or (), numpy=numpy):
                    break
        if not (profile.graphs or profile.numpy_calls or profile.loops):
            raise failure or SubjectError(f"{subject} computed no tensor, so there is nothing to explain")

    if html:
        profile.export_html(html, subject)
    if trace:
        profile.export_chrome_trace(trace)
    if as_json:
        print_json(profile.to_dict(), output)
    else:
        print_code(f"{profile}\n", output)
    if failure:
        raise failure

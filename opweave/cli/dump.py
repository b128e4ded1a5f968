"""`opweave dump`."""

from contextlib import nullcontext
from typing import Annotated

import typer

from opweave.cli import options
from opweave.cli.output import print_code, print_json


def dump(
    subject: options.Subject,
    script_arguments: options.ScriptArguments = None,
    stage: Annotated[
        str | None, typer.Option("--stage", "-s", help="graph, prims, fused (the default), loops, llvm or asm.")
    ] = None,
    args: options.Arguments = None,
    each_pass: Annotated[bool, typer.Option("--each-pass", help="Print after each pass, up to the stage.")] = False,
    diff: Annotated[bool, typer.Option("--diff", help="The same, but print only what each pass changed.")] = False,
    check: options.Check = False,
    locations: options.Locations = False,
    generic: options.Generic = False,
    target: options.Target = None,
    plugin: options.Plugins = None,
    output: options.Output = None,
    as_json: options.Json = False,
) -> None:
    """Run some code, and print the IR of its graphs. The code's own output goes to standard error."""
    from opweave.backends.cpu.target import target_named
    from opweave.ir.core import functions
    from opweave.tools.checking import checking
    from opweave.tools.dump import Capture, Dumper, check_stage, render_snapshots
    from opweave.tools.subjects import SubjectError, run_subject

    stage = check_stage(stage or ("loops" if each_pass or diff else "fused"))
    target_named(target or "host")
    capture, dumper = Capture(), Dumper(target, generic, locations)
    with options.with_plugin_files(plugin), capture.recording(), checking(target) if check else nullcontext():
        run_subject(subject, args or (), script_arguments or ())
    graphs = capture.finished()
    if not graphs:
        raise SubjectError(f"{subject} computed no tensor, so there is nothing to dump")

    if as_json:
        described = []
        for graph in graphs:
            name, is_small = functions(graph.module)[0].symbol, graph.planned.origin == "generic"
            entry = {"name": name, "stage": stage, "runs_unfused": is_small, "text": dumper.text([graph], stage)}
            snapshots = dumper.each_pass(graph, stage) if each_pass or diff else []
            described.append(entry | ({"passes": [it._asdict() for it in snapshots]} if snapshots else {}))
        print_json({"graphs": described}, output)
    elif each_pass or diff:
        print_code(
            "".join(line for it in graphs for line in render_snapshots(dumper.each_pass(it, stage), diff)), output
        )
    else:
        print_code(dumper.text(graphs, stage), output)

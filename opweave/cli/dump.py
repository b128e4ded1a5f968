"""`opweave dump`."""

from contextlib import nullcontext
from typing import Annotated, Any

import typer

from opweave.cli import options
from opweave.cli.output import print_code, print_json


def dump(
    subject: options.Subject,
    script_arguments: options.ScriptArguments = None,
    stage: Annotated[
        str | None, typer.Option("--stage", "-s", help="graph, prims, fused (the default), loops, llvm, asm or ptx.")
    ] = None,
    args: options.Arguments = None,
    numpy: options.Numpy = False,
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
    from opweave.ir.core import functions
    from opweave.tools.check_passes import checking
    from opweave.tools.dump import Capture, Captured, Dumper, check_stage, checked_target, render_snapshots
    from opweave.tools.subjects import SubjectError, try_subject

    stage = check_stage(stage or ("loops" if each_pass or diff else "fused"))
    target = checked_target(target, stage)
    capture, dumper = Capture(), Dumper(target, generic, locations)

    def described(graph: Captured) -> dict[str, Any]:
        name, is_small = functions(graph.module)[0].symbol, graph.planned.origin == "generic"
        entry = {"name": name, "stage": stage, "runs_unfused": is_small, "text": dumper.text([graph], stage)}
        snapshots = dumper.each_pass(graph, stage) if each_pass or diff else []
        return entry | ({"passes": [it._asdict() for it in snapshots]} if snapshots else {})

    with options.with_plugin_files(plugin):
        with capture.recording(), checking(target) if check else nullcontext():
            failure = try_subject(subject, args or (), script_arguments or (), capture.join, numpy=numpy)
        graphs = capture.finished()
        if not graphs:
            raise failure or SubjectError(f"{subject} computed no tensor, so there is nothing to dump")
        if as_json:
            report = {"graphs": list(map(described, graphs))}
        elif each_pass or diff:
            text = "".join(line for it in graphs for line in render_snapshots(dumper.each_pass(it, stage), diff))
        else:
            text = dumper.text(graphs, stage)

    if as_json:
        print_json(report, output)
    else:
        print_code(text, output)
    if failure:
        raise failure

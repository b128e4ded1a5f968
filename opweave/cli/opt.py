"""`opweave opt`."""

from __future__ import annotations

import time
from typing import Annotated, Any

import typer

from opweave.cli import options
from opweave.cli.output import print_code, print_json, print_table, report_unchecked


def opt(
    file: options.IRFile = "-",
    passes: Annotated[
        str, typer.Option("--passes", "-p", help="Passes to run, as in 'simplify,fuse{max-cost=3}'.")
    ] = "",
    to: Annotated[str | None, typer.Option(help="Then run the rest of the pipeline, up to this stage.")] = None,
    verify_each: Annotated[bool, typer.Option("--verify-each", help="Verify the IR after every pass.")] = False,
    timing: Annotated[bool, typer.Option("--timing", help="Print each pass's time to standard error.")] = False,
    check: options.Check = False,
    symbols: options.Symbols = None,
    locations: options.Locations = False,
    generic: options.Generic = False,
    target: options.Target = None,
    plugin: options.Plugins = None,
    output: options.Output = None,
    as_json: options.Json = False,
) -> None:
    """Read IR, run passes on it, and print it."""
    from opweave.ir import stages
    from opweave.ir.core import functions
    from opweave.ir.text import print_module
    from opweave.passes.running import run_passes
    from opweave.tools.check_passes import check_on_random_inputs
    from opweave.tools.dump import check_stage, checked_target, native_text, passes_to
    from opweave.tools.file_pipelines import parse_pipeline, remaining_passes
    from opweave.tools.inputs import parse_settings

    times: list[tuple[str, float]] = []
    started = 0.0

    def clock(entry: Any, module: Any) -> None:
        nonlocal started
        times.append((entry.module_pass.name, time.perf_counter() - started))
        started = time.perf_counter()

    target = checked_target(target, to or "")
    with options.with_plugin_files(plugin):
        named = parse_pipeline(passes, options.plugin_passes(), target)
        module = options.read_module(file)
        settings = parse_settings(symbols or (), functions(module))
        original, rest = module.clone(), []
        started = time.perf_counter()
        run_passes(module, named, verify_each, clock, is_whole=False)
        if to is not None:
            rest = passes_to(check_stage(to), remaining_passes(module, "cpu", target), stages.stage_of(module))
            run_passes(module, rest, verify_each, clock, is_whole=to not in stages.STAGES[:-1])
        stages.verify(module, stages.stage_of(module), foreign_ops=bool(options.plugin_passes()))
        if check:
            report_unchecked(check_on_random_inputs(original, named + rest, settings))

    is_native = to is not None and to not in stages.STAGES
    text = native_text([module], target or "host", to or "") if is_native else print_module(module, generic, locations)
    if as_json:
        print_json({"text": text, "passes": [{"name": name, "seconds": spent} for name, spent in times]}, output)
    else:
        print_code(text, output)
    if timing:
        rows = [*times, ("total", sum(spent for _, spent in times))]
        print_table(["pass", "ms"], [(name, f"{spent * 1e3:.2f}") for name, spent in rows], stderr=True)

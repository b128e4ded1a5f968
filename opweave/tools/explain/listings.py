"""The text of each stage of a graph, with the source lines that each line of IR stands for."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from opweave.ir.core import Op, ops_of, walk
from opweave.ir.loops import LaunchOp
from opweave.ir.prims import FusedKernelOp
from opweave.ir.stages import STAGES
from opweave.ir.text import print_module
from opweave.opset.graph import Source
from opweave.tools.dump import Captured, Dumper, native_text
from opweave.tools.explain.recompile import source_of, top_level

_LOCATION = re.compile(r' (loc\((?:unknown|".*":\d+:\d+)\))$')
_KERNEL = re.compile(r"loop\.kernel @(\w+)")

# For a kernel's name and a source line in its loops, the lines that its other launches have in that place.
Twins = dict[tuple[str, Source], dict[Source, None]]


def listings(captured: Captured, number_of: Callable[[Source], Any]) -> dict[str, Any]:
    """An xDSL stage is a list of `[text, *sources]`. LLVM's text has no locations, and stays one string."""
    if captured.is_external:
        # No pass changes it, and it has no machine code.
        lines = [[text, *map(number_of, sources)] for text, sources in _lines(captured.module, {})]
        return dict.fromkeys(STAGES, lines) | dict.fromkeys(("llvm", "asm"), "")
    modules = {stage: Dumper().lowered(captured, stage) for stage in STAGES}
    twins = _twins(modules["fused"], modules["loops"])
    target = captured.planned.execution.options.target
    return {
        stage: [[text, *map(number_of, sources)] for text, sources in _lines(module, twins)]
        for stage, module in modules.items()
    } | {stage: native_text([modules["loops"]], target, stage) for stage in ("llvm", "asm")}


def _twins(fused: ModuleOp, loops: ModuleOp) -> Twins:
    """Equal kernels share one function, which has the locations of the first."""
    groups = [op for op in top_level(fused) if isinstance(op, FusedKernelOp)]
    launches = [op for op in top_level(loops) if isinstance(op, LaunchOp)]
    firsts: dict[str, Op] = {}
    twins: Twins = {}
    for group, launch in zip(groups, launches) if len(groups) == len(launches) else ():
        for model, op in zip(ops_of(firsts.setdefault(launch.kernel, group).body), ops_of(group.body)):
            if (first := source_of(model)) and (own := source_of(op)):
                twins.setdefault((launch.kernel, first), {first: None})[own] = None
    return twins


def _lines(module: ModuleOp, twins: Twins) -> Iterator[tuple[str, list[Source]]]:
    kernel = ""
    for text, source in _located(module):
        if found := _KERNEL.match(text):
            kernel = found[1]
        yield text, list(twins.get((kernel, source), [source])) if source else []


def _located(module: ModuleOp) -> list[list[Any]]:
    places = {op.location: op for op in walk(module)}
    sources = {str(place): source_of(op) for place, op in places.items()}
    lines: list[list[Any]] = []
    opened: list[list[Any]] = []
    for text in print_module(module, locations=True).rstrip("\n").split("\n"):
        found = _LOCATION.search(text)
        line: list[Any] = [text[: found.start()], sources.get(found[1])] if found else [text, None]
        lines.append(line)
        # An op with a body has its location after the closing brace.
        if line[0].lstrip().startswith("}") and opened:
            opened.pop()[1] = line[1]
        if line[0].endswith("{"):
            opened.append(line)
    return lines

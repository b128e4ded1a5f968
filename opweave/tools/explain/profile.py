"""What `ow.profile()` gives."""

from __future__ import annotations

import dataclasses
import json
import os
from pathlib import Path
from typing import Any

from opweave.runtime.blocks import Block, Change
from opweave.runtime.graph import evaluation
from opweave.tools.explain.analysis import analyse
from opweave.tools.explain.chrome_trace import chrome_trace
from opweave.tools.explain.page import Explained, page
from opweave.tools.explain.recompile import Compilation, compile_again
from opweave.tools.explain.report import GraphReport, KernelReport, Line, LoopReport, NumpyCall
from opweave.tools.explain.text import render
from opweave.tools.explain.timing import Timed, Timeline
from opweave.tools.observing import observed_by

_TOO_LITTLE = "it does too little work to pay for compiling"


class Profile(Block):
    """The runs of the ops that are called in a `with` block. All but the timing is worked out when it is asked for."""

    def __init__(self) -> None:
        self._timeline = Timeline()
        self._observing = observed_by(self._timeline)
        self._compilations: dict[object, Compilation] = {}
        self._explained: list[Explained] = []
        self._runs_explained = 0

    def _change(self) -> Change:
        return self._observing._change()

    @property
    def graphs(self) -> list[GraphReport]:
        """Each different graph, in the order of their first runs."""
        return [each.report for each in self._explain()]

    @property
    def kernels(self) -> list[KernelReport]:
        return [kernel for graph in self.graphs for kernel in graph.kernels]

    @property
    def numpy_calls(self) -> list[NumpyCall]:
        """What `opweave.numpy` left to NumPy itself, the slowest first."""
        noted = sorted(self._timeline.numpy_calls.items(), key=lambda item: -item[1][1])
        return [NumpyCall(name, Line.at(source), calls, total * 1e-9) for (name, source), (calls, total) in noted]

    @property
    def loops(self) -> list[LoopReport]:
        """The loops of a program that the NumPy runner has loaded, in the order of their first entries."""
        reports = []
        for loop, at_first in self._timeline.loops.items():
            compiled = loop.compiled_iterations - at_first
            reason, blamed = loop.obstacle or (None if compiled or loop.part_of else _TOO_LITTLE, None)
            around, blamed_line = (it and Line.at(it) for it in (loop.part_of, blamed))
            reports.append(LoopReport(Line.at(loop.source), compiled, around, reason, blamed_line))
        return reports

    def __str__(self) -> str:
        return render(self.graphs, self.numpy_calls, self.loops)

    def to_dict(self) -> dict[str, Any]:
        parts: dict[str, list[Any]] = {"graphs": self.graphs, "numpy_calls": self.numpy_calls, "loops": self.loops}
        return {name: list(map(dataclasses.asdict, reports)) for name, reports in parts.items()}

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        with evaluation.lock:
            trace = chrome_trace(self._timeline, self.graphs)
        Path(path).write_text(json.dumps(trace), encoding="utf-8")

    def export_html(self, path: str | os.PathLike[str], title: str = "profile") -> None:
        """One page that needs no network. It holds the text of the source files whose lines it shows."""
        if not self.graphs:
            raise ValueError("no graph has run in this profile, so there is nothing to draw")
        Path(path).write_text(page(title, self._explain()), encoding="utf-8")

    def _explain(self) -> list[Explained]:
        # Ops keep their observer, so work that was left pending in the block may have run since the last time.
        with evaluation.lock:
            if self._runs_explained != self._timeline.runs:
                graphs = list(self._timeline.graphs.values())
                self._explained = [
                    Explained(timed, compilation, analyse(timed, compilation, graphs[:number]))
                    for number, (timed, compilation) in enumerate(zip(graphs, map(self._compilation, graphs)))
                ]
                self._runs_explained = self._timeline.runs
            return self._explained

    def _compilation(self, timed: Timed) -> Compilation:
        planned = timed.planned
        key = (planned.compiled, planned.origin == "generic", planned.device, planned.execution)
        if key not in self._compilations:
            self._compilations[key] = compile_again(timed.captured)
        return self._compilations[key]

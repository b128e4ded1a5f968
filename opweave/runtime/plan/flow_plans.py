"""Runs a graph that has loops and branches, as one native call."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from opweave.backends import backend_for
from opweave.backends.interface import KernelBackend
from opweave.opset.flow import CheckFailed
from opweave.opset.graph import Graph
from opweave.opset.types.dtypes import int64
from opweave.opset.types.tensors import tensor_type
from opweave.runtime.memory.buffers import Buffer, direct
from opweave.runtime.plan.plans import KernelPlan, Plan, loaded_program
from opweave.runtime.settings import Execution
from opweave.runtime.signals import unnested

_STATUS = tensor_type(int64, (), "cpu")


@unnested
def flow_plan(graph: Graph, execution: Execution, donated: Collection[int]) -> Plan:
    """A donated input becomes the result of its number. If a check fails or Ctrl-C is pressed, it stays as it was."""
    backend = backend_for("cpu")
    assert isinstance(backend, KernelBackend)
    loaded = loaded_program(graph.with_sources(None), backend, execution)
    return _CheckedPlan(KernelPlan(graph, loaded, {}, "cpu", execution, donated, stops_at_once=True))


class _CheckedPlan:
    def __init__(self, plan: KernelPlan) -> None:
        self._plan = plan

    def run(self, buffers: list[Buffer], numbers: Sequence[Any]) -> list[Buffer]:
        *results, status = self._plan.run(buffers, numbers)
        if failed_in := int(direct(status, _STATUS)):
            raise CheckFailed(failed_in - 1)
        return results

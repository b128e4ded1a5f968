"""The quickest replay, for a jitted function that takes tensors, gives new ones, and does nothing else."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from opweave.frontend.capture.trace import Trace
from opweave.frontend.core.tensor import Tensor
from opweave.runtime.graph.evaluation import lock
from opweave.runtime.graph.nodes import Node

Shortcut = Callable[[list[Node]], Any]


def shortcut_for(trace: Trace, argument_count: int) -> Shortcut | None:
    """A function of the arguments' stored nodes. Nothing is written, so it does not matter if they are the same."""
    is_tuple = type(trace.result) is tuple
    slots = [getattr(it, "number", None) for it in (trace.result if is_tuple else [trace.result])]
    returns_new = [(it.base, it.view, it.argument) for it in trace.returned] == [
        (argument_count + number, None, None) for number in range(len(slots))
    ]
    does_more = trace.captured or trace.also_captured or trace.written or trace.actions or trace.constants
    if does_more or trace.argument_count != argument_count or not returns_new or slots != list(range(len(slots))):
        return None
    if len(trace.finals) > len(slots) or trace.assumptions:
        return None
    stages = trace.recording.stages(trace.outputs)
    if len(stages) != 1 or trace.recording.checks or sorted(stages[0].outputs) != sorted(trace.finals):
        return None
    [(plan, inputs, wanted, outputs)], argument_at = stages, dict(trace.loads)
    places, numbers = [argument_at[at] for at in inputs], [trace.numbers[at] for at in wanted]
    results = [(outputs.index(at), trace.recording.types[at]) for at in trace.finals]

    def run(nodes: list[Node]) -> Any:
        with lock:
            buffers = plan.run([nodes[place].buffer for place in places], numbers)
        tensors = []
        for place, layout in results:
            tensors.append(tensor := Tensor())
            tensor._node = node = Node()
            node.call = node.type = layout
            node.buffer = buffers[place]
            node.args = node.numbers = ()
            node.depth = 0
        return tuple(tensors) if is_tuple else tensor

    return run if results else None

"""Runs external kernels: functions on NumPy arrays, such as factorisations, that the compiler cannot see into."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from opweave.opset.graph import Graph, Step
from opweave.opset.types.tensors import TensorType, tensor_type
from opweave.runtime.memory.buffers import Buffer, as_array, copied_from
from opweave.runtime.stats import counters


class ExternalPlan:
    """For a graph whose steps are all external."""

    def __init__(self, graph: Graph, device: str) -> None:
        def layout(dtype: Any, shape: Any) -> TensorType:
            return tensor_type(dtype, shape, device)

        self.graph = graph
        self.inputs = [layout(dtype, shape) for dtype, shape in graph.inputs if shape is not None]
        steps = (graph.steps[number - len(graph.inputs)] for number in graph.outputs)
        self.outputs = [layout(step.dtype, step.shape) for step in steps]

    def run(self, buffers: list[Buffer], numbers: Sequence[Any]) -> list[Buffer]:
        values = [*map(as_array, buffers, self.inputs), *numbers]
        for steps in self.graph.calls():
            op = steps[0].op
            assert op.external is not None
            try:
                # As in a compiled kernel, an overflow gives an infinity and no warning.
                with np.errstate(all="ignore"):
                    results = op.external(*steps[0].resolved(values.__getitem__))
            except np.linalg.LinAlgError as error:
                raise np.linalg.LinAlgError(f"{op}: {error}") from None
            counters.external_calls += 1
            values += [_checked(step, results) for step in steps]
        return [copied_from(values[number], layout) for number, layout in zip(self.graph.outputs, self.outputs)]


def _checked(step: Step, results: Any) -> np.ndarray:
    """A result that differs from what the shape rule promised must not be cast or broadcast to fit."""
    count = len(step.op.schema.returns)
    if count > 1 and not (isinstance(results, tuple | list) and len(results) == count):
        raise TypeError(f"{step.op}: its external kernel must give {count} arrays")
    array = np.asarray(results[step.result] if count > 1 else results)
    if (array.dtype, array.shape) != (step.dtype.numpy, step.shape):
        raise TypeError(
            f"{step.op}: its external kernel gave {array.dtype} of shape {array.shape}, "
            f"and its shape rule says {step.dtype} of shape {step.shape}"
        )
    return array

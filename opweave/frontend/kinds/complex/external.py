"""External kernels take and give NumPy's complex arrays. What is recorded is a twin of the operator, on pairs."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from opweave.frontend.core import recorder
from opweave.frontend.core.complex_layout import array_as_pairs, pairs_as_array, viewing
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.kinds.complex.pairs import is_complex, pairs_in
from opweave.opset.operator import Operator
from opweave.opset.types.tensors import Defaults, Inferred, TensorType, tensor_type

ON_PAIRS = "on_pairs"  # the tag of a twin

# For each argument whether it is a complex tensor, or for a list the same of its items.
Marks = tuple[Any, ...]


def run_external(op: Operator, *arguments: Any) -> Any:
    if complex in map(type, arguments):
        raise TypeError("an external kernel takes no complex number; pass it as a tensor")
    layouts = recorder.result_types(op, arguments)
    marks = _marks(arguments)
    paired = _map_marked(lambda z: pairs_in(z, z.dtype), arguments, marks)
    results = recorder.record_external(_on_pairs(op, marks), list(paired))
    results = [
        viewing(result) if layout.dtype.is_complex else result
        for result, layout in zip([results] if type(results) is Tensor else results, layouts)
    ]
    return tuple(results) if len(results) > 1 else results[0]


def _marks(values: Sequence[Any]) -> Marks:
    return tuple(any(map(is_complex, x)) and _marks(x) if type(x) is tuple else is_complex(x) for x in values)


def _map_marked(function: Callable[[Any], Any], values: Sequence[Any], marks: Marks) -> tuple[Any, ...]:
    return tuple(
        function(x) if mark is True else _map_marked(function, x, mark) if mark else x for x, mark in zip(values, marks)
    )


def _complex_type(pairs: TensorType) -> TensorType:
    return tensor_type(pairs.dtype.complex, pairs.shape[:-1], pairs.device)


def _real_type(layout: TensorType) -> TensorType:
    return tensor_type(layout.dtype.real, (*layout.shape, 2), layout.device) if layout.dtype.is_complex else layout


def _real_array(result: Any) -> Any:
    return array_as_pairs(np.asarray(result)) if np.iscomplexobj(result) else result


@cache
def _on_pairs(op: Operator, marks: Marks) -> Operator:
    def shape(twin: Operator, defaults: Defaults, *arguments: Any) -> Inferred:
        inferred = op.infer(defaults, *_map_marked(_complex_type, arguments, marks))
        first, *others = map(_real_type, (inferred.type, *inferred.others))
        return dataclasses.replace(inferred, type=first, others=tuple(others))

    def external(*arguments: Any) -> Any:
        assert op.external is not None
        results = op.external(*_map_marked(pairs_as_array, arguments, marks))
        return tuple(map(_real_array, results)) if isinstance(results, tuple | list) else _real_array(results)

    return dataclasses.replace(op, tags=op.tags | {ON_PAIRS}, shape=shape, external=external)

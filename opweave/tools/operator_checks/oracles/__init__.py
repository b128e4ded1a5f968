"""What operators are compared with. An entry's `oracle` names a function here, or any other that can be imported.

An oracle takes the schema's arguments in order, with NumPy's arrays and dtypes, and gives arrays. It raises if the call
has no answer.
"""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from opweave.opset.entries import OpsetError
from opweave.opset.operator import Operator
from opweave.opset.schema import Argument
from opweave.opset.types.dtypes import as_dtype
from opweave.tools.operator_checks.running import Results, flattened
from opweave.tools.operator_checks.samples import Sample
from opweave.tools.operator_checks.verdicts import NotApplicable, Skipped

Oracle = Callable[[Sample], Results]


def oracle_of(op: Operator) -> Oracle:
    if op.oracle == "none":
        raise NotApplicable("its entry says that it has no oracle")
    if op.oracle is not None:
        function = op.oracle if callable(op.oracle) else _imported(op.oracle)
        return lambda sample: _answer(function, sample)
    if op.schema.namespace not in ("aten", "prims"):
        raise Skipped("its entry names no oracle")
    if find_spec("torch") is None:
        raise Skipped("its oracle is PyTorch, which is not installed")
    from opweave.tools.operator_checks.oracles import pytorch

    return pytorch.answer


def _imported(path: str) -> Callable[..., Any]:
    module, _, name = path.rpartition(".")
    is_ours = find_spec(f"{__name__}.{module.partition('.')[0]}") is not None
    try:
        return getattr(import_module(f"{__name__}.{module}" if is_ours else module), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise OpsetError(f"there is no oracle {path}") from error


def _answer(function: Callable[..., Any], sample: Sample) -> Results:
    given = sample.mapped(np.copy)

    def argument(declared: Argument) -> Any:
        value = given.get(declared.name, declared.default)
        return as_dtype(value).numpy if declared.type.base == "ScalarType" and value is not None else value

    results = flattened(function(*map(argument, sample.op.schema.arguments)))
    return [np.asarray(it) if isinstance(it, np.generic) else it for it in results]

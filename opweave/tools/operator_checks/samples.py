"""Turns the `samples` of an entry into arguments, with NumPy arrays for tensors."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from opweave.opset.entries import OpsetError
from opweave.opset.operator import Operator
from opweave.opset.schema import Argument
from opweave.opset.types import dtypes
from opweave.opset.types.dtypes import DType, as_dtype
from opweave.opset.types.promotion import ACCEPTED_KINDS
from opweave.tools.operator_checks.verdicts import is_inexact, type_text

Spec = Mapping[str, Any]

_TENSOR_FIELDS = {"shape", "dtype", "low", "high", "below", "values"}
_MASKS = ("condition", "mask")
_SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, np.inf, -np.inf, np.nan]


@dataclass(frozen=True)
class Sample:
    """The arguments of one call by name, in the schema's order."""

    op: Operator
    arguments: dict[str, Any]

    def __str__(self) -> str:
        shown = ", ".join(f"{name}={value}" for name, value in self.mapped(type_text).items())
        return f"{self.op}({shown})"

    def mapped(self, change: Callable[[np.ndarray], Any]) -> dict[str, Any]:
        def visit(value: Any) -> Any:
            if isinstance(value, list | tuple):
                return list(map(visit, value))
            return change(value) if isinstance(value, np.ndarray) else value

        return {name: visit(value) for name, value in self.arguments.items()}

    def changed(self, change: Callable[[np.ndarray], np.ndarray]) -> Sample:
        return Sample(self.op, self.mapped(change))

    @property
    def arrays(self) -> list[np.ndarray]:
        found: list[np.ndarray] = []
        self.mapped(found.append)
        return found


def usual_dtype(op: Operator) -> DType:
    accepted = ACCEPTED_KINDS[op.accepts]
    return next(it for it in (dtypes.float32, dtypes.int32, *dtypes.ALL) if it.category in accepted)


def specs_of(op: Operator) -> Iterator[Spec]:
    """A sample that leaves out a required argument is laid over each of those that the tags supply."""
    required = {it.name for it in op.schema.arguments if it.default_text is None}
    supplied = _pointwise(op) if "pointwise" in op.tags else _reduction(op) if "reduction" in op.tags else []
    for own in op.samples or [{}] * bool(supplied):
        if required <= own.keys() or not supplied:
            yield own
        else:
            yield from (spec for base in supplied if required <= (spec := {**base, **own}).keys())


def samples_of(op: Operator, dtype: DType) -> list[Sample]:
    return [sample_from(op, spec, dtype) for spec in specs_of(op)]


def sample_from(op: Operator, spec: Spec, dtype: DType) -> Sample:
    if unknown := spec.keys() - {*op.argument_names, "raises"}:
        raise OpsetError(f"a sample of {op} has {', '.join(sorted(unknown))}, which its schema does not")
    rng = np.random.default_rng(zlib.crc32(f"{op} {spec}".encode()))

    def value(declared: Argument, given: Any) -> Any:
        if given is None or declared.type.base != "Tensor":
            return given
        # Zeros only in the first argument, since integer division by zero is an error to PyTorch.
        has_zeros = declared is op.schema.arguments[0]
        if declared.type.is_list:
            return [None if item is None else _array(item, dtype, rng, has_zeros) for item in given]
        return _array(given, dtype, rng, has_zeros) if isinstance(given, list | tuple | Mapping) else given

    return Sample(op, {it.name: value(it, spec[it.name]) for it in op.schema.arguments if it.name in spec})


def _array(given: Any, dtype: DType, rng: np.random.Generator, has_zeros: bool) -> np.ndarray:
    spec = given if isinstance(given, Mapping) else {"shape": given}
    if not spec.keys() <= _TENSOR_FIELDS or spec.keys().isdisjoint(("shape", "values")):
        raise OpsetError(f"a sample's tensor has a shape or values, and only {sorted(_TENSOR_FIELDS)}, not {given}")
    dtype = as_dtype(spec.get("dtype", dtypes.int64 if "below" in spec else dtype))
    if "values" in spec:
        values = np.asarray(spec["values"])
        if values.dtype.kind == "f" and dtype.numpy.kind in "biu":
            values = np.nan_to_num(values, nan=3, posinf=4, neginf=-4).astype(np.int64)
            values = values if has_zeros or dtype.is_bool else np.where(values == 0, 2, values)
        if "dtype" not in spec and dtype.numpy.kind == "u":
            values = np.asarray(abs(values))
        return values.astype(dtype.numpy).reshape(spec.get("shape", values.shape))
    shape, low, high = tuple(spec["shape"]), float(spec.get("low", -3)), float(spec.get("high", 3))
    if "below" in spec:
        values = rng.integers(0, spec["below"], shape)
    elif dtype.is_bool:
        values = rng.random(shape) < 0.5
    elif dtype.is_integer:
        choices = np.arange(max(np.ceil(low), dtype.lowest), np.floor(high) + 1)
        choices = choices if has_zeros else choices[choices != 0]
        values = rng.choice(choices if choices.size else [1], shape)
    else:
        values = rng.uniform(low, high, shape)
        if dtype.numpy.kind == "c":
            values = values + 1j * rng.uniform(low, high, shape)
    return np.asarray(values).astype(dtype.numpy)


def _pointwise(op: Operator) -> list[Spec]:
    """Equal shapes with a vector's tail, shapes that broadcast, rank 0, and every pair of the special values."""
    tensors = [it.name for it in op.schema.arguments if it.type.base == "Tensor"]
    required = [it for it in op.schema.arguments if it.default_text is None and it.name not in tensors]
    others: dict[str, Any] = {it.name: None for it in required if it.type.is_optional}
    others |= {it.name: 2 for it in required if it.type.is_operand}
    special = [{"values": np.resize(_SPECIAL, (len(_SPECIAL),) * 2).T.tolist()}, *[{"values": _SPECIAL}] * 3]
    shapes: list[list[list[int]]] = [[[3, 19]], [[2, 3, 4], [3, 1], [4]], [[]]]
    rows: list[list[Any]] = [[{"shape": shape} for shape in row] for row in shapes]
    if is_inexact(np.empty(0, usual_dtype(op).numpy)):
        rows.append(special)

    def tensor(name: str, spec: Spec) -> Spec:
        return {**spec, "dtype": "bool"} if name in _MASKS else spec

    return [others | {name: tensor(name, row[at % len(row)]) for at, name in enumerate(tensors)} for row in rows]


def _reduction(op: Operator) -> list[Spec]:
    first = op.argument_names[0]
    if "dim" not in op.argument_names:
        return [{first: [3, 19]}, {first: []}]
    dim = op.schema.arguments[op.argument_names.index("dim")]
    keep = {"keepdim": True} if "keepdim" in op.argument_names else {}
    specs: list[Spec] = [
        {first: [3, 19], "dim": [-1] if dim.type.is_list else -1},
        {first: [4, 3, 5], "dim": [0, 2] if dim.type.is_list else 1, **keep},
        {first: {"values": [_SPECIAL[:3], _SPECIAL[3:6], _SPECIAL[6:]]}, "dim": [0] if dim.type.is_list else 0},
    ]
    return specs + [{first: [3, 5], "dim": None}] * dim.type.is_optional

"""The schemas that ATen has beside a functional one: `add.out` and `add_.Tensor` for `add.Tensor`."""

from __future__ import annotations

from dataclasses import replace

from opweave.opset.operator import Operator
from opweave.opset.schema import Argument, Schema, Type

_WRITTEN = Type("Tensor", ("(a!)",))


def _has_forms(op: Operator) -> bool:
    return op.schema.namespace == "aten" or op.origin is not None


def out_schema(op: Operator) -> Schema | None:
    if not _has_forms(op) or op.out == "none" or [str(it.type) for it in op.schema.returns] != ["Tensor"]:
        return None
    return replace(
        op.schema,
        overload=op.out or f"{op.schema.overload}_out".lstrip("_"),
        arguments=(*op.schema.arguments, Argument(_WRITTEN, "out", keyword_only=True)),
        returns=(Argument(_WRITTEN, ""),),
    )


def in_place_schema(op: Operator) -> Schema | None:
    if not _has_forms(op) or op.in_place == "none" or not (op.in_place or "pointwise" in op.tags):
        return None
    if not op.schema.arguments:
        return None
    first, *rest = op.schema.arguments
    return replace(
        op.schema,
        name=f"{op.schema.name}_",
        overload="" if op.in_place == "default" else op.in_place or op.schema.overload,
        arguments=(replace(first, type=_WRITTEN), *rest),
        returns=(Argument(_WRITTEN, ""),),
    )

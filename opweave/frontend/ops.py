"""`ow.ops.aten.add.Tensor`: every operator by the name in its schema, with the schema's own signature."""

from __future__ import annotations

from typing import Any

from opweave.frontend.dispatcher import dispatch
from opweave.frontend.tensor import Tensor
from opweave.opset.operator import Operator
from opweave.opset.registry import OPERATORS


def _path(op: Operator) -> tuple[str, ...]:
    return op.schema.namespace, op.schema.name, op.schema.overload or "default"


class OpNamespace:
    """A part of an operator's name. One that leads to a single overload can be called."""

    def __init__(self, path: tuple[str, ...] = ()) -> None:
        self._path = path
        self._matches = [op for op in OPERATORS.values() if _path(op)[: len(path)] == path]

    def __dir__(self) -> list[str]:
        return sorted({name for op in self._matches for name in _path(op)[len(self._path) :][:1]})

    def __getattr__(self, name: str) -> OpNamespace:
        if name.startswith("__") or name not in dir(self):
            raise AttributeError(f"there is no operator {'.'.join((*self._path, name))}")
        setattr(self, name, found := OpNamespace((*self._path, name)))
        return found

    def __call__(self, /, *args: Any, **kwargs: Any) -> Tensor:
        if len(self._path) < 2 or len(self._matches) > 1:
            raise TypeError(f"{self!r} is not one overload; choose among {', '.join(dir(self))}")
        return dispatch(self._matches[0], args, kwargs)

    def __repr__(self) -> str:
        return str(self._matches[0].schema) if len(self._path) == 3 else ".".join(("opweave.ops", *self._path))


ops = OpNamespace()

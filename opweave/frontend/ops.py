"""`ow.ops.aten.add.Tensor`: every operator by the name in its schema, with the schema's own signature."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from opweave.frontend import writes
from opweave.frontend.dispatcher import dispatch
from opweave.frontend.tensor import Tensor
from opweave.opset import forms
from opweave.opset.operator import Operator
from opweave.opset.registry import OPERATORS
from opweave.opset.schema import Schema


class _Overload(NamedTuple):
    schema: Schema
    function: Callable[..., Tensor]
    has_out: bool = False

    @property
    def path(self) -> tuple[str, ...]:
        return self.schema.namespace, self.schema.name, self.schema.overload or "default"


def _overloads(op: Operator) -> Iterator[_Overload]:
    def functional(*args: Any, **kwargs: Any) -> Tensor:
        return dispatch(op, args, kwargs)

    def with_out(*args: Any, out: Any = None, **kwargs: Any) -> Tensor:
        return writes.into(out, dispatch(op, args, kwargs), op.name)

    def in_place(self: Any, *args: Any, **kwargs: Any) -> Tensor:
        if not isinstance(self, Tensor):
            raise TypeError(f"{op}: only a tensor can be written in place, not {type(self).__name__}")
        return writes.in_place(op.name, functional)(self, *args, **kwargs)

    yield _Overload(op.schema, functional)
    if schema := forms.out_schema(op):
        yield _Overload(schema, with_out, has_out=True)
    if schema := forms.in_place_schema(op):
        yield _Overload(schema, in_place)


class OpNamespace:
    """A part of an operator's name. One that leads to a single overload, and its `out` form, can be called."""

    def __init__(self, path: tuple[str, ...] = ()) -> None:
        self._path = path
        # An in-place form's name has an underscore more. Passing over the other entries keeps imports quick.
        names = [name for name in OPERATORS if len(path) > 1 and name.split(".")[1] in (path[1], path[1][:-1])]
        entries = map(OPERATORS.__getitem__, names)
        self._matches = [it for op in entries for it in _overloads(op) if it.path[: len(path)] == path]

    def __dir__(self) -> list[str]:
        path = self._path
        known = self._matches if len(path) > 1 else (it for op in OPERATORS.values() for it in _overloads(op))
        return sorted({name for it in known if it.path[: len(path)] == path for name in it.path[len(path) :][:1]})

    def __getattr__(self, name: str) -> OpNamespace:
        found = None if name.startswith("__") else OpNamespace((*self._path, name))
        if not (found and (found._matches if self._path else any(it.startswith(f"{name}.") for it in OPERATORS))):
            raise AttributeError(f"there is no operator {'.'.join((*self._path, name))}")
        setattr(self, name, found)
        return found

    def __call__(self, /, *args: Any, **kwargs: Any) -> Tensor:
        matches = self._matches
        if len(matches) > 1:
            matches = [it for it in matches if it.has_out == ("out" in kwargs)]
        if len(self._path) < 2 or len(matches) != 1:
            raise TypeError(f"{self!r} is not one overload; choose among {', '.join(dir(self))}")
        return matches[0].function(*args, **kwargs)

    def __repr__(self) -> str:
        return str(self._matches[0].schema) if len(self._path) == 3 else ".".join(("opweave.ops", *self._path))


ops = OpNamespace()

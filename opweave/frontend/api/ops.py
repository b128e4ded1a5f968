"""`ow.ops.aten.add.Tensor`: every operator by the name in its schema, with the schema's own signature."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from opweave.frontend.api import overload_choice
from opweave.frontend.core import dispatcher, entry_points, writes
from opweave.frontend.core.arguments import bind
from opweave.frontend.core.tensor import Tensor
from opweave.opset import forms
from opweave.opset.errors import type_name, unknown
from opweave.opset.operator import Operator
from opweave.opset.registry import OPERATORS
from opweave.opset.schema import Schema


class Overload:
    """One schema, to call. There is one object for each, so `is` and `==` compare them."""

    def __init__(self, schema: Schema, entry: Operator, function: Callable[..., Any]) -> None:
        self.schema = schema
        self.name = ".".join(filter(None, (schema.namespace, schema.name, schema.overload)))
        self.tags = entry.tags
        if entry.doc:
            self.__doc__ = f"{entry.doc}\n\nCalls `{schema}`."
        self._entry = entry
        self._function = function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    def decompose(self, /, *args: Any, **kwargs: Any) -> Any:
        """Make the calls that a composite consists of, and not its own. Any other operator gives NotImplemented."""
        if self._entry.composite is None or self.schema is not self._entry.schema:
            return NotImplemented
        dispatcher.check_dtype(self._entry, arguments := bind(self._entry, args, kwargs, dispatcher.as_tensor))
        return dispatcher.decompose(self._entry, arguments)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return str(self.schema)


def _functional(op: Operator) -> Callable[..., Any]:
    def general(*args: Any, **kwargs: Any) -> Any:
        return dispatcher.dispatch(op, args, kwargs)

    count = op.schema.positional_count
    if op.tags.isdisjoint(("pointwise", "contraction")) or count not in (1, 2):
        return general
    quick = entry_points.unary(op) if count == 1 else entry_points.binary(op, as_standard=False)
    return lambda *args, **kwargs: general(*args, **kwargs) if kwargs or len(args) != count else quick(*args)


@cache
def overload_of(op: Operator) -> Overload:
    return Overload(op.schema, op, _functional(op))


@cache
def _derived(op: Operator) -> list[Overload]:
    functional = overload_of(op)._function
    storing = writes.in_place(op.name, functional)

    def with_out(*args: Any, out: Any = None, **kwargs: Any) -> Tensor:
        return writes.into(out, functional(*args, **kwargs), op.name)

    def in_place(self: Any, *args: Any, **kwargs: Any) -> Tensor:
        if not isinstance(self, Tensor):
            raise TypeError(f"{op}: only a tensor can be written in place, not {type_name(self)}")
        if op.is_recorded and "pointwise" in op.tags:
            return storing(self, *args, **kwargs)
        return writes.atomically(self, lambda: storing(self, *args, **kwargs))

    found = ((forms.out_schema(op), with_out), (forms.in_place_schema(op), in_place))
    return [Overload(schema, op, function) for schema, function in found if schema]


def _overloads(namespace: str, name: str | None = None) -> Iterator[Overload]:
    """The derived forms come first, so that an entry of the same name replaces them."""
    # An in-place form's name has an underscore more. The other entries are not even parsed.
    start = f"{namespace}.{(name or '').removesuffix('_')}"
    paths = [(it, it.split(".")[1]) for it in OPERATORS if it.startswith(start)]
    entries = [OPERATORS[it] for it, own in paths if name in (None, own, f"{own}_")]
    found = (*(form for op in entries for form in _derived(op)), *map(overload_of, entries))
    return (it for it in found if name in (None, it.schema.name))


class Packet:
    """The overloads of one name. A call goes to the first whose schema fits its arguments."""

    _overloads: dict[str, Overload]
    _chosen: dict[tuple[Any, ...], Overload]

    def __init__(self, namespace: str, name: str) -> None:
        self._path = namespace, name
        self._load()
        _packets.add(self)

    def _load(self) -> None:
        overloads = {it.schema.overload or "default": it for it in _overloads(*self._path)}
        self.__dict__ = {**overloads, "_path": self._path, "_overloads": overloads, "_chosen": {}}

    def __dir__(self) -> list[str]:
        return sorted(self._overloads)

    def __getattr__(self, name: str) -> Overload:
        known = "" if name.startswith("_") else f"; its overloads are {', '.join(self._overloads)}"
        raise AttributeError(f"there is no operator {'.'.join(vars(self).get('_path', ()))}.{name}{known}")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        key = overload_choice.signature(args, kwargs)
        overload = self._chosen.get(key) or self._chosen.setdefault(key, self._choose(args, kwargs))
        return overload._function(*args, **kwargs)

    def _choose(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Overload:
        overloads = {it.schema: it for it in self._overloads.values()}
        return overloads[overload_choice.choose(".".join(self._path), list(overloads), args, kwargs)]

    def __repr__(self) -> str:
        return ".".join(("opweave.ops", *self._path))


_packets: weakref.WeakSet[Packet] = weakref.WeakSet()


class Namespace:
    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __dir__(self) -> list[str]:
        return sorted({it.schema.name for it in _overloads(self.__name__)})

    def __getattr__(self, name: str) -> Packet:
        # Through `vars`, since `copy` and `pickle` ask before there is a name.
        packet = Packet(vars(self).get("__name__", ""), name)
        if not packet._overloads:
            raise AttributeError(f"there is no operator {'.'.join(packet._path)}")
        return vars(self).setdefault(name, packet)

    def __repr__(self) -> str:
        return f"opweave.ops.{self.__name__}"


class _Namespaces:
    def __dir__(self) -> list[str]:
        return sorted({name.partition(".")[0] for name in OPERATORS})

    def __getattr__(self, name: str) -> Namespace:
        if name not in dir(self):
            raise AttributeError(f"there is no operator in {name}: {unknown('namespace', name, dir(self))}")
        return vars(self).setdefault(name, Namespace(name))

    def __repr__(self) -> str:
        return "opweave.ops"


ops = _Namespaces()


def refresh() -> None:
    """Show the operators that a library has defined or removed."""
    for packet in list(_packets):
        packet._load()
        if not packet._overloads and (namespace := vars(ops).get(packet._path[0])):
            vars(namespace).pop(packet._path[1], None)

"""What the rules of several kinds of tensor do with a call: read its arguments, and hand it on."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from opweave.frontend.core.dispatcher import redispatch
from opweave.frontend.core.keys import Key
from opweave.frontend.core.tensor import Tensor
from opweave.opset.operator import Operator
from opweave.opset.rules.shape_rules import normal_axes
from opweave.opset.types.strides import Ints


def below(key: Key, op: Operator, arguments: Sequence[Any], /, **changes: Any) -> Any:
    """The call on the keys below `key`, with some of its bound arguments replaced by name."""
    return redispatch(key, op, [changes.get(name, given) for name, given in zip(op.argument_names, arguments)])


def tensors_among(arguments: Sequence[Any]) -> Iterator[Tensor]:
    return (x for value in arguments for x in (value if type(value) is tuple else (value,)) if type(x) is Tensor)


def reduced_axes(op: Operator, arguments: Sequence[Any]) -> Ints:
    dim, rank = op.named(arguments)["dim"], arguments[0].ndim
    # An empty list means every axis, but to `any` and `all` it means none.
    if dim is None or not rank or (dim == () and op.schema.name not in ("any", "all")):
        return tuple(range(rank))
    return tuple(sorted(normal_axes(dim if op.takes_axes else [dim], rank)))


def check_inner_size(a: Tensor, b: Tensor) -> None:
    if not a.ndim or not b.ndim or a.shape[-1] != b.shape[-2:][0]:
        raise ValueError(f"the shapes {a.shape} and {b.shape} have no common inner size")


def variance(op: Operator, x: Tensor, axes: Ints, count: Tensor, correction: float | None, keepdim: bool) -> Tensor:
    """`var` or `std` in the working dtype, from a mean and a sum. `count` broadcasts to the result."""
    x = x.astype(x.dtype.working, copy=False)
    squares = (x - x.mean(axes, keepdims=True)).square().sum(axes, keepdims=keepdim)
    found = squares / (count.astype(x.dtype) - (1 if correction is None else correction)).clamp(0)
    return found.sqrt() if op.schema.name == "std" else found

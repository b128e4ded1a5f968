"""What the keys of nested and sharded tensors share: each operator's rule is a field of its entry."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from opweave.frontend.core.dispatcher import redispatch
from opweave.frontend.core.keys import Key
from opweave.frontend.core.tensor import Tensor
from opweave.opset.operator import Operator
from opweave.opset.rules.shape_rules import normal_axes
from opweave.opset.types.strides import Ints


class Kind(Key):
    """A rule takes the operator and then its arguments. A composite without one is taken apart."""

    def __init__(self, name: str, priority: float, field: str, conversion: str) -> None:
        super().__init__(name, priority)
        self._field, self._conversion = field, conversion

    def kernel_for(self, op: Operator) -> Callable[..., Any] | None:
        rule = getattr(op, self._field)
        return op.kernels.get(self.name) or (rule and partial(rule, op))

    def refusal(self, op: Operator) -> Exception:
        return TypeError(f"{op}: {self.lacking()}")

    def lacking(self, case: str = "") -> TypeError:
        return TypeError(f"not defined for a {self.name} tensor{case and ' '}{case}; use {self._conversion} first")

    def below(self, op: Operator, arguments: Sequence[Any], /, **changes: Any) -> Any:
        """The call on the keys below, with some of its bound arguments replaced by name."""
        return redispatch(self, op, [changes.get(name, given) for name, given in zip(op.argument_names, arguments)])


def named(op: Operator, arguments: Sequence[Any]) -> dict[str, Any]:
    return dict(zip(op.argument_names, arguments))


def tensors_among(arguments: Sequence[Any]) -> Iterator[Tensor]:
    return (x for value in arguments for x in (value if type(value) is tuple else (value,)) if type(x) is Tensor)


def takes_axes(op: Operator) -> bool:
    """Whether its `dim` is a list."""
    return op.schema.arguments[op.argument_names.index("dim")].type.is_list


def reduced_axes(op: Operator, arguments: Sequence[Any]) -> Ints:
    dim, rank = named(op, arguments)["dim"], arguments[0].ndim
    # An empty list means every axis, but to `any` and `all` it means none.
    if dim is None or not rank or (dim == () and op.schema.name not in ("any", "all")):
        return tuple(range(rank))
    return tuple(sorted(normal_axes(dim if takes_axes(op) else [dim], rank)))


def variance(x: Tensor, axes: Ints, count: Any, correction: float | None, keepdim: bool) -> Tensor:
    """In the working dtype, from a mean and a sum. `count` is a tensor that broadcasts to the result."""
    x = x.astype(x.dtype.working, copy=False)
    squares = (x - x.mean(axes, keepdims=True)).square().sum(axes, keepdims=keepdim)
    return squares / (count.astype(x.dtype) - (1 if correction is None else correction)).clamp(0)

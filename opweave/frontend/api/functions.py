"""The functions that opset.yaml declares, with the Array API's signatures."""

from __future__ import annotations

from collections.abc import Callable
from inspect import Parameter, Signature
from typing import Any

from opweave.frontend.core import entry_points
from opweave.frontend.core.arguments import ARGUMENT_ERRORS, as_integers
from opweave.frontend.core.call_cache import operator_call
from opweave.frontend.core.dispatcher import as_tensor, call, dispatch
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.core.writes import into
from opweave.opset.operator import Operator
from opweave.opset.registry import OPERATORS
from opweave.opset.rules.shape_rules import accumulate, normal_axes, truth
from opweave.opset.types import dtypes


def named(function: Callable[..., Any], name: str, op: Operator, form: str = "") -> Callable[..., Any]:
    """Give it its name and its docstring. `form` is a sentence on how it differs from the operator itself."""
    function.__name__ = function.__qualname__ = name
    function.__module__ = "opweave"
    function.__doc__ = f"{op.doc} {form}".strip() + f"\n\nCalls `{op.schema}`."
    return function


def function_for(op: Operator) -> Callable[..., Tensor]:
    if "reduction" in op.tags:
        return _reduction(op)
    if op.schema.positional_count <= 2:
        return entry_points.unary(op) if op.schema.positional_count == 1 else entry_points.binary(op)
    return lambda *operands, out=None: _delivered(entry_points.call_as_standard(op, *operands), out, op.name)


def _delivered(result: Tensor, out: Any, name: str) -> Tensor:
    return result if out is None else into(out, result, name)


def _reduction(op: Operator) -> Callable[..., Tensor]:
    takes_one_axis = not op.schema.arguments[1].type.is_list

    # PyTorch's `var` and `std` have `unbiased` in that place, so they must not take it for `keepdims`.
    most_positional = int("correction" not in op.argument_names)

    def reduce(x: Tensor, /, axis: Any = None, *positional: Any, keepdims: bool = False, **options: Any) -> Tensor:
        is_plain = type(x) is Tensor and type(keepdims) is bool and not (positional or options)
        if is_plain and (axis is None or type(axis) is int or (type(axis) is tuple and {*map(type, axis)} == {int})):
            return operator_call(op, callee, (x, axis, keepdims), general, x, axis, keepdims)
        return general(x, axis, keepdims, *positional, **options)

    def general(x: Tensor, axis: Any, keepdims: bool, /, *positional: Any, **options: Any) -> Tensor:
        try:
            if positional:
                # NumPy has the dtype there.
                if len(positional) > most_positional or not isinstance(positional[0], bool):
                    raise TypeError(f"give the arguments after the axis by name, not as {positional}")
                keepdims = positional[0]
            if axis is not None and "dim" in options:
                raise TypeError("axis and dim are the same argument; give one of them")
            x, axis, keepdims = as_tensor(x), options.pop("dim", axis), options.pop("keepdim", keepdims)
            axes = None if axis is None else normal_axes(as_integers(axis), x.ndim)
        except ARGUMENT_ERRORS as error:
            raise type(error)(f"{op}: {error}") from None
        out = options.pop("out", None)
        if options.get("dtype") is None:
            # Code for NumPy passes this even to reductions that have no dtype.
            options.pop("dtype", None)
        if "correction" in op.argument_names and "correction" not in options:
            options["correction"] = options.pop("ddof", 0)
        if op.shape is truth and x.dtype is dtypes.uint8:
            x = call("aten._to_copy", x, dtype=dtypes.bool_)
        if op.shape is accumulate and x.dtype.is_integer and not x.dtype.is_signed:
            options["dtype"] = options.get("dtype") or dtypes.uint64
        if axis is None:
            axis = None if takes_one_axis else range(x.ndim)
        elif not takes_one_axis and not axes:
            # To ATen no axes means all of them, so give it an axis that changes nothing.
            x, axis, keepdims = call("aten.unsqueeze", x, 0), 0, False
        return _delivered(dispatch(op, (x, axis), {"keepdim": keepdims, **options}), out, op.name)

    callee = (op, _reduction)
    reduce.__signature__ = _signature_of_reduction(op)  # type: ignore[attr-defined]
    return reduce


def _signature_of_reduction(op: Operator) -> Signature:
    """What `help` and other libraries see, with the operator's own options by name."""
    own = {name: default for name, default in (("dtype", None), ("correction", 0)) if name in op.argument_names}
    options = {**own, "keepdims": False, "out": None}
    return Signature(
        [Parameter("x", Parameter.POSITIONAL_ONLY), Parameter("axis", Parameter.POSITIONAL_OR_KEYWORD, default=None)]
        + [Parameter(name, Parameter.KEYWORD_ONLY, default=default) for name, default in options.items()]
    )


def clip(x: Tensor, /, min: Any = None, max: Any = None, *, out: Any = None) -> Tensor:
    """`x` held between two bounds, in its own dtype unless a bound is of a higher kind."""
    x = as_tensor(x)

    def bound(value: Any) -> Any:
        if type(value) is int and x.dtype.is_integer:
            return sorted((x.dtype.lowest, value, x.dtype.highest))[1]
        return value

    result = entry_points.call_as_standard(OPERATORS["aten.clamp.Tensor"], x, bound(min), bound(max))
    return _delivered(
        result.astype(x.dtype, copy=False) if result.dtype.category is x.dtype.category else result, out, "clip"
    )


def positive(x: Tensor, /, *, out: Any = None) -> Tensor:
    """A copy of `x`."""
    return _delivered(call("aten.clone", x), out, "positive")


def declared_functions() -> dict[str, Callable[..., Tensor]]:
    return {name: named(function_for(op), name, op) for op in OPERATORS.with_public_names() for name in op.function}

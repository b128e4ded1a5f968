"""Promotes the operands of a pointwise operator, and applies its rule to their parts."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from opweave.frontend.complex import arithmetic
from opweave.frontend.complex.pairs import Parts, from_parts, is_complex, parts_in, real_in
from opweave.frontend.dispatcher import dispatch
from opweave.frontend.tensor import Tensor
from opweave.opset import promotion
from opweave.opset.operator import Operator
from opweave.opset.shape_rules import broadcast_shapes, common_device, promotable
from opweave.runtime.settings import active

# Their rules take a real operand as it is.
_MIXED = {"aten.add.Tensor", "aten.sub.Tensor", "aten.mul.Tensor", "aten.div.Tensor"}


def apply(op: Operator, *arguments: Any) -> Tensor:
    if op.promotion == "logical":
        return dispatch(op, [x != 0 if is_complex(x) else x for x in arguments], {})
    defaults = active.get().settings.defaults
    layouts = [x._type for x in arguments if type(x) is Tensor]
    broadcast_shapes(*(layout.shape for layout in layouts))
    device = common_device(layouts, defaults)
    operands = promotable(_described(arguments[position]) for position in op.promoted_arguments)
    is_comparison = op.promotion == "compare"
    dtype = (
        promotion.comparison_dtype(operands) if is_comparison else promotion.common_dtype(operands, defaults.floating)
    )
    if not dtype.is_complex:
        raise TypeError(f"only complex operands take a complex argument, and these are {dtype}")

    def prepared(name: str, x: Any) -> Any:
        if name == "condition":
            return x
        if name == "alpha" and type(x) is int and x == 1:
            return None
        return real_in(x, dtype, device) if op.name in _MIXED and not is_complex(x) else parts_in(x, dtype, device)

    result = RULES[op.name](*map(prepared, op.argument_names, arguments))
    return from_parts(*result) if type(result) is Parts else result


def _described(x: Any) -> Any:
    """A traced number promotes as a float does."""
    return x._type if type(x) is Tensor else x if type(x) in (bool, int, complex) else 0.0


def _with_alpha(rule: Callable[..., Parts]) -> Callable[..., Parts]:
    return lambda z, w, alpha: rule(z, w if alpha is None else arithmetic.mul(w, alpha))


RULES: dict[str, Any] = {
    "aten.add.Tensor": _with_alpha(arithmetic.add),
    "aten.sub.Tensor": _with_alpha(arithmetic.sub),
    "aten.mul.Tensor": arithmetic.mul,
    "aten.div.Tensor": arithmetic.div,
    "aten.neg": arithmetic.neg,
    "aten.square": arithmetic.square,
    "aten.reciprocal": arithmetic.reciprocal,
    "aten.abs": arithmetic.absolute,
    "aten.sign": arithmetic.sign,
    "aten.round": arithmetic.round_even,
    "aten.eq.Tensor": arithmetic.equal,
    "aten.ne.Tensor": arithmetic.not_equal,
    "aten.isnan": arithmetic.isnan,
    "aten.isinf": arithmetic.isinf,
    "aten.isfinite": arithmetic.isfinite,
    "aten.where.self": arithmetic.choose,
    **dict.fromkeys(("aten.logical_and", "aten.logical_or", "aten.logical_xor", "aten.logical_not")),
}

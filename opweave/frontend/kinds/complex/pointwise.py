"""Promotes the operands of a pointwise operator, and applies its rule to their parts."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from opweave.frontend.core.dispatcher import dispatch
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.kinds.complex import arithmetic, exponential, trigonometric
from opweave.frontend.kinds.complex.pairs import Parts, from_parts, is_complex, parts_in, real_in
from opweave.opset.operator import Operator
from opweave.opset.rules.shape_rules import broadcast_shapes, common_device, promotable
from opweave.opset.types import promotion
from opweave.runtime.settings import active

# Their rules take a real operand as it is, as that of a power does its exponent.
_MIXED = {"aten.add.Tensor", "aten.sub.Tensor", "aten.mul.Tensor", "aten.div.Tensor"}


def apply(op: Operator, *arguments: Any) -> Tensor:
    if op.promotion == "logical":
        return dispatch(op, [x != 0 if is_complex(x) else x for x in arguments], {})
    defaults = active.get().settings.defaults
    layouts = [x._type for x in arguments if type(x) is Tensor]
    broadcast_shapes(*(layout.shape for layout in layouts))
    device = common_device(layouts, defaults)
    operands = promotable(_described(arguments[position]) for position in op.promoted_arguments)
    dtype = op.computes_in(operands, promotion.common_dtype(operands, defaults.floating))

    def prepared(name: str, x: Any) -> Any:
        if name == "rounding_mode":
            return x
        if name == "condition":
            if is_complex(x):
                raise TypeError("the condition must be bool, not complex")
            return x
        if not dtype.is_complex:
            raise TypeError(f"a complex argument needs complex operands, and these are {dtype}")
        if (name == "alpha" and type(x) is int and x == 1) or (name == "exponent" and _is_simple_power(x)):
            return x
        stays_real = (op.name in _MIXED or name == "exponent") and not is_complex(x)
        return real_in(x, dtype, device) if stays_real else parts_in(x, dtype, device)

    result = RULES[op.name](*map(prepared, op.argument_names, arguments))
    return from_parts(*result) if type(result) is Parts else result


def _described(x: Any) -> Any:
    """A traced number promotes as a float does."""
    return x._type if type(x) is Tensor else x if type(x) in (bool, int, complex) else 0.0


def _with_alpha(rule: Callable[..., Parts]) -> Callable[..., Parts]:
    return lambda z, w, alpha: rule(z, w if type(alpha) is int else arithmetic.mul(w, alpha))


def _is_simple_power(x: Any) -> bool:
    """By comparisons alone, so that `jit` records once for all the other floats."""
    if not isinstance(x, int | float):
        return False
    return x == 0.5 or (x % 1 == 0 and abs(x) <= exponential.LARGEST_MULTIPLIED_POWER)


def _power(z: Parts, w: Any) -> Parts:
    if isinstance(w, Tensor | Parts):
        return exponential.power(z, w)
    return exponential.sqrt(z) if w == 0.5 else exponential.integer_power(z, int(w))


def _divide_rounding(z: Parts, w: Parts, rounding_mode: str | None) -> Parts:
    if rounding_mode is not None:
        raise TypeError(f"rounding is not defined for {z.re.dtype.complex}")
    return arithmetic.div(z, w)


def _named_alike(module: Any, names: str) -> dict[str, Any]:
    return {f"aten.{name}": getattr(module, name) for name in names.split()}


RULES: dict[str, Any] = {
    "aten.add.Tensor": _with_alpha(arithmetic.add),
    "aten.sub.Tensor": _with_alpha(arithmetic.sub),
    "aten.mul.Tensor": arithmetic.mul,
    "aten.div.Tensor": arithmetic.div,
    "aten.div.Tensor_mode": _divide_rounding,
    "aten.pow.Tensor_Tensor": _power,
    "aten.abs": arithmetic.absolute,
    "aten.round": arithmetic.round_even,
    "aten.eq.Tensor": arithmetic.equal,
    "aten.ne.Tensor": arithmetic.not_equal,
    "aten.where.self": arithmetic.choose,
    **_named_alike(arithmetic, "neg square reciprocal sign isnan isinf isfinite"),
    **_named_alike(exponential, "exp expm1 sigmoid log log2 log10 log1p sqrt rsqrt"),
    **_named_alike(trigonometric, "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"),
    # These need no rule, since their operands become bool.
    **dict.fromkeys(("aten.logical_and", "aten.logical_or", "aten.logical_xor", "aten.logical_not")),
}

"""Promotes the operands of a pointwise operator, and applies its rule to their parts."""

from __future__ import annotations

from typing import Any

from opweave.frontend.core.dispatcher import dispatch
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.kinds.complex import arithmetic, exponential
from opweave.frontend.kinds.complex.pairs import Parts, from_parts, is_complex, parts_in, real_in
from opweave.opset.entries import Deferred
from opweave.opset.operator import Operator
from opweave.opset.rules.shape_rules import broadcast_shapes, common_device, promotable
from opweave.opset.types import promotion
from opweave.runtime.settings import active


def on_truth_values(op: Operator, *arguments: Any) -> Tensor:
    """An operator that only needs to know which elements are zero."""
    return dispatch(op, [x != 0 if is_complex(x) else x for x in arguments], {})


def apply(rule: Deferred, op: Operator, *arguments: Any) -> Tensor:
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
        if (name == "alpha" and type(x) is int and x == 1) or (name == "exponent" and exponential.is_simple_power(x)):
            return x
        stays_real = (rule.function in arithmetic.TAKE_REALS or name == "exponent") and not is_complex(x)
        return real_in(x, dtype, device) if stays_real else parts_in(x, dtype, device)

    result = rule(*map(prepared, op.argument_names, arguments))
    return from_parts(*result) if type(result) is Parts else result


def _described(x: Any) -> Any:
    """A traced number promotes as a float does."""
    return x._type if type(x) is Tensor else x if type(x) in (bool, int, complex) else 0.0

"""The overloads that take a number. Each is the one for tensors, which takes numbers too."""

from __future__ import annotations

from functools import partial

from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor

mul, div, fmod, remainder, eq, ne, lt, le, gt, ge, bitwise_and, bitwise_or, bitwise_xor = (
    partial(call, f"aten.{name}.Tensor")
    for name in (
        *("mul", "div", "fmod", "remainder", "eq", "ne", "lt", "le", "gt", "ge"),
        *("bitwise_and", "bitwise_or", "bitwise_xor"),
    )
)
number_to_power = partial(call, "aten.pow.Tensor_Tensor")


def _scaled(name: str, x: Tensor | float, y: Tensor | float, alpha: float) -> Tensor:
    # The default alpha costs no multiplication.
    return call(name, x, y) if type(alpha) is int and alpha == 1 else call(name, x, y, alpha=alpha)


add, sub = partial(_scaled, "aten.add.Tensor"), partial(_scaled, "aten.sub.Tensor")


def rsub(x: Tensor, other: Tensor | float, alpha: float) -> Tensor:
    return sub(other, x, alpha)


def div_rounding(x: Tensor, other: float, rounding_mode: str | None) -> Tensor:
    return call("aten.div.Tensor_mode", x, other, rounding_mode=rounding_mode)


def power(x: Tensor, exponent: float) -> Tensor:
    if not x.dtype.is_inexact and type(exponent) is int and exponent < 0:
        raise ValueError(f"integers have no negative integer powers, such as {exponent}")
    return call("aten.pow.Tensor_Tensor", x, exponent)


def clamp(x: Tensor, lowest: Tensor | float | None, highest: Tensor | float | None = None) -> Tensor:
    if lowest is None and highest is None:
        raise ValueError("needs min, max or both")
    return call("aten.clamp.Tensor", x, lowest, highest)


def clamp_max(x: Tensor, highest: Tensor | float) -> Tensor:
    return clamp(x, None, highest)

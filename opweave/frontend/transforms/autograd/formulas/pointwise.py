"""A change of one operand, times the derivative. At kinks it is what PyTorch gives. An operand may be a number."""

from __future__ import annotations

import math
from typing import Any

from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.transforms.autograd.formulas import where


def _like(x: Any, grad: Tensor) -> Tensor:
    if type(x) is Tensor:
        return x.astype(grad.dtype, copy=False)
    return call("aten.full", (), x, dtype=grad.dtype, device=grad.device)


def power_base(grad: Tensor, base: Tensor, exponent: Any) -> Tensor | None:
    base = _like(base, grad)
    if type(exponent) is Tensor:
        exponent = _like(exponent, grad)
        return where(exponent == 0, 0, grad * (exponent * base ** (exponent - 1)))
    return None if exponent == 0 else grad * (exponent * (base if exponent == 2 else base ** (exponent - 1)))


def power_exponent(grad: Tensor, base: Any, exponent: Tensor, result: Tensor) -> Tensor:
    base = _like(base, grad)
    return grad * where((base == 0) & (exponent.real >= 0) & (exponent == exponent.real), 0, result * base.log())


def larger(grad: Tensor, own: Any, other: Any) -> Tensor:
    return where(own < other, 0, where(own == other, grad * 0.5, grad))


def clamped(grad: Tensor, x: Tensor, low: Any, high: Any) -> Tensor:
    grad = grad if low is None else where(x >= low, grad, 0)
    return grad if high is None else where(x <= high, grad, 0)


def lower_bound(grad: Tensor, x: Any, low: Tensor, high: Any) -> Tensor:
    return where(x < low if high is None else (x < low) & (low < high), grad, 0)


def upper_bound(grad: Tensor, x: Any, low: Any, high: Tensor) -> Tensor:
    return where(x > high if low is None else (x > high) | (high < low), grad, 0)


def over_squares(grad: Tensor, a: Any, b: Any) -> Tensor:
    squares = a * a + b * b
    return where(squares == 0, 0, grad / squares)


def sign(grad: Tensor, x: Tensor, result: Tensor) -> Tensor | None:
    """Only the rotation of a complex number moves its sign."""
    if not x.dtype.is_complex:
        return None
    return where(x == 0, 0, (grad - (grad * result * result).conj()) / (2 * abs(x)))


def angle(grad: Tensor, x: Tensor) -> Tensor | None:
    return where(x == 0, 0, grad * 1j * x / abs(x).square()) if x.dtype.is_complex else None


def gelu(grad: Tensor, x: Tensor, approximate: str) -> Tensor:
    squared = x * x
    if approximate == "none":
        density = (squared * -0.5).exp() * (1 / math.sqrt(2 * math.pi))
        return grad * (((x * math.sqrt(0.5)).erf() + 1) * 0.5 + x * density)
    scale, cubic = math.sqrt(2 / math.pi), 0.044715
    bent = (x * (squared * (scale * cubic) + scale)).tanh()
    return grad * (bent + 1 + x * (1 - bent * bent) * (squared * (3 * scale * cubic) + scale)) * 0.5


def silu(grad: Tensor, x: Tensor) -> Tensor:
    gate = x.sigmoid()
    return grad * gate * (1 + x * (1 - gate))


def mish(grad: Tensor, x: Tensor) -> Tensor:
    gate = call("aten.softplus", x, 1, 40).tanh()
    return grad * (gate + x * x.sigmoid() * (1 - gate * gate))

"""Activation functions, and dropout."""

from __future__ import annotations

from typing import Any

from opweave.frontend.composites.draws import check_probability
from opweave.frontend.composites.operands import as_floats, rounded_like, widened
from opweave.frontend.core.arguments import as_integer, names_errors
from opweave.frontend.core.dispatcher import as_tensor, call
from opweave.frontend.core.tensor import Tensor
from opweave.opset.errors import type_name
from opweave.opset.rules.shape_rules import normal_axis


def _delivered(result: Tensor, input: Tensor, inplace: bool) -> Tensor:
    if inplace and not isinstance(input, Tensor):
        raise TypeError(f"inplace needs a tensor, not {type_name(input)}")
    return input.copy_(result) if inplace else result


@names_errors
def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """Zero in place of each negative element."""
    return _delivered(call("aten.relu", input), input, inplace)


@names_errors
def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """Each negative element multiplied by the slope."""
    return _delivered(call("aten.leaky_relu", as_floats(input), negative_slope), input, inplace)


@names_errors
def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`alpha * (exp(x) - 1)` in place of each negative element."""
    return _delivered(call("aten.elu", as_floats(input), alpha), input, inplace)


@names_errors
def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """`x` times the normal distribution function at `x`, or its approximation by "tanh"."""
    return call("aten.gelu", as_floats(input), approximate=approximate)


@names_errors
def sigmoid(input: Tensor) -> Tensor:
    """`1 / (1 + exp(-x))`."""
    return call("aten.sigmoid", input)


@names_errors
def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """`x * sigmoid(x)`."""
    return _delivered(call("aten.silu", as_floats(input)), input, inplace)


@names_errors
def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """`x * tanh(softplus(x))`."""
    return _delivered(call("aten.mish", as_floats(input)), input, inplace)


@names_errors
def tanh(input: Tensor) -> Tensor:
    """The hyperbolic tangent."""
    return call("aten.tanh", input)


@names_errors
def hardtanh(input: Tensor, min_val: float = -1, max_val: float = 1, inplace: bool = False) -> Tensor:
    """Each element held between two bounds."""
    if min_val > max_val:
        raise ValueError(f"min_val {min_val} is greater than max_val {max_val}")
    return _delivered(call("aten.hardtanh", input, min_val, max_val), input, inplace)


@names_errors
def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """Each element held between 0 and 6."""
    return _delivered(call("aten.hardtanh", input, 0, 6), input, inplace)


@names_errors
def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """`relu6(x + 3) / 6`."""
    return _delivered(call("aten.hardsigmoid", input), input, inplace)


@names_errors
def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """`x * hardsigmoid(x)`."""
    return _delivered(call("aten.hardswish", input), input, inplace)


@names_errors
def glu(input: Tensor, dim: int = -1) -> Tensor:
    """The first half along `dim`, times the sigmoid of the second."""
    x = as_floats(input)
    half, odd = divmod(x.shape[normal_axis(as_integer(dim), x.ndim)], 2)
    if odd:
        raise ValueError(f"axis {dim} of the shape {x.shape} does not have an even size")
    values, gates = (widened(call("aten.slice.Tensor", x, dim, start, start + half)) for start in (0, half))
    return rounded_like(values * gates.sigmoid(), x)


@names_errors
def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Each element zero with probability `p`, and the others scaled to keep the mean. Out of training, the input."""
    check_probability(p)
    if not training:
        return as_tensor(input)
    return _delivered(call("aten.native_dropout", input, p, True)[0], input, inplace)


@names_errors
def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """`log(1 + exp(beta * x)) / beta`, or `x` itself where `beta * x` is above the threshold."""
    return call("aten.softplus", as_floats(input), beta, threshold)


def _normalised(name: str, input: Tensor, dim: int, dtype: Any) -> Tensor:
    x = as_tensor(input)
    return call(name, x if dtype is None else x.astype(dtype, copy=False), dim, False)


@names_errors
def softmax(input: Tensor, dim: int, *, dtype: Any = None) -> Tensor:
    """The exponentials, scaled to sum to 1 along `dim`."""
    return _normalised("aten._softmax", input, dim, dtype)


@names_errors
def log_softmax(input: Tensor, dim: int, *, dtype: Any = None) -> Tensor:
    """The logarithm of `softmax`, which stays finite where that underflows."""
    return _normalised("aten._log_softmax", input, dim, dtype)

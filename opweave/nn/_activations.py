"""Activation functions."""

from __future__ import annotations

from typing import Any

from opweave.frontend.arguments import as_tensor, names_errors
from opweave.frontend.dispatcher import call
from opweave.frontend.tensor import Tensor
from opweave.nn._operands import as_floats


def _delivered(result: Tensor, input: Tensor, inplace: bool) -> Tensor:
    if inplace and not isinstance(input, Tensor):
        raise TypeError(f"inplace needs a tensor, not {type(input).__name__}")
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
    x = as_floats(input)
    return _delivered(x * x.sigmoid(), input, inplace)


@names_errors
def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """`log(1 + exp(beta * x)) / beta`, or `x` itself where `beta * x` is above the threshold."""
    x = as_floats(input)
    scaled = x * beta
    return call("aten.where.self", scaled > threshold, x, scaled.exp().log1p() / beta)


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

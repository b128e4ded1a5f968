"""Convolutions over one, two and three axes. The input's batch axis may be left out."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from opweave.frontend.composites.operands import check_spatial, per_axis
from opweave.frontend.core.arguments import as_integers
from opweave.frontend.core.dispatcher import as_tensor, call
from opweave.frontend.core.tensor import Tensor
from opweave.nn._pooling import named_for_rank


def _operands(input: Tensor, weight: Tensor, rank: int) -> tuple[Tensor, Tensor]:
    x, weight = as_tensor(input), as_tensor(weight)
    check_spatial(x, rank)
    if weight.ndim != rank + 2:
        raise ValueError(f"the weight must have {rank + 2} dimensions, and its shape is {weight.shape}")
    return x, weight


def _convolved(x: Tensor, weight: Tensor, *rest: Any) -> Tensor:
    if x.ndim == weight.ndim:
        return call("aten.convolution", x, weight, *rest)
    return call("aten.convolution", x[None], weight, *rest)[0]


def _padded_by_name(x: Tensor, weight: Tensor, name: str, stride: Any, dilation: Any) -> Tensor:
    if name == "valid":
        return x
    if name != "same":
        raise ValueError(f"padding must be integers, 'same' or 'valid', not {name!r}")
    if set(as_integers(stride)) != {1}:
        raise ValueError(f"padding='same' needs a stride of 1, not {stride}")
    gaps = per_axis("dilation", as_integers(dilation), weight.ndim - 2, 1)
    totals = [gap * (size - 1) for gap, size in zip(gaps, weight.shape[2:])]
    return call("aten.constant_pad_nd", x, [end for it in reversed(totals) for end in (it // 2, it - it // 2)])


def _conv(rank: int) -> Callable[..., Tensor]:
    def conv(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
    ) -> Tensor:
        """Cross-correlation with a weight of shape (out, in / groups, *taps). `padding` may be "same" or "valid"."""
        x, weight = _operands(input, weight, rank)
        if isinstance(padding, str):
            x, padding = _padded_by_name(x, weight, padding, stride, dilation), 0
        return _convolved(x, weight, bias, stride, padding, dilation, False, 0, groups)

    return named_for_rank(conv, rank)


def _conv_transpose(rank: int) -> Callable[..., Tensor]:
    def conv_transpose(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        groups: int = 1,
        dilation: Any = 1,
    ) -> Tensor:
        """The adjoint of a convolution, with a weight of shape (in, out / groups, *taps)."""
        x, weight = _operands(input, weight, rank)
        return _convolved(x, weight, bias, stride, padding, dilation, True, output_padding, groups)

    return named_for_rank(conv_transpose, rank)


conv1d, conv2d, conv3d = map(_conv, (1, 2, 3))
conv_transpose1d, conv_transpose2d, conv_transpose3d = map(_conv_transpose, (1, 2, 3))

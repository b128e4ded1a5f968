"""The gradients of attention in memory that is linear in the sequence: a block of queries at a time, computed anew."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from opweave.backends import memory_of
from opweave.frontend.composites.layers.attention import Roundings, attention
from opweave.frontend.composites.operands import widened
from opweave.frontend.core import storage
from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.transforms.autograd.custom import custom_vjp
from opweave.frontend.transforms.autograd.transforms import vjp
from opweave.opset.types.dtypes import DType

# A CPU's block stays in its cache, and a GPU's must be worth its launches.
_SCORES_IN_A_BLOCK, _SCORES_ON_A_GPU = 1 << 21, 1 << 26
_FEWEST_QUERIES = 64


def _block(query: Tensor, key: Tensor) -> int:
    scores = _SCORES_ON_A_GPU if memory_of(query.device) else _SCORES_IN_A_BLOCK
    return max(scores // max(math.prod(query.shape[:-2]) * key.shape[-2], 1), _FEWEST_QUERIES)


def is_one_block(query: Tensor, key: Tensor) -> bool:
    """Then the weights are worth keeping, unless tensor cores can compute them again."""
    if min(query.ndim, key.ndim) < 2:
        return True
    return query.shape[-2] <= (0 if _uses_tensor_cores(query) else _block(query, key))


def _uses_tensor_cores(query: Tensor) -> bool:
    return query.dtype.is_half and memory_of(query.device) is not None


def _for_tensor_cores(half: DType) -> Roundings:
    """Every factor of the backward products is rounded to a half, as in the forward kernel. No sum is."""

    def rounded(x: Tensor) -> Tensor:
        return widened(x.astype(half))

    def unchanged(x: Tensor) -> Tensor:
        return x.clone()

    def with_gradient(forward: Callable[[Tensor], Tensor], backward: Callable[[Tensor], Tensor]) -> custom_vjp:
        function = custom_vjp(forward)
        function.defvjp(lambda x: (forward(x), None), lambda _, grad: (backward(grad),))
        return function

    return Roundings(with_gradient(unchanged, rounded), with_gradient(rounded, unchanged))


def gradients(
    grad: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Any,
    is_causal: bool,
    wanted: Sequence[bool],
    scale: float | None,
    may_group: bool,
) -> tuple[Any, ...]:
    roundings = _for_tensor_cores(query.dtype) if _uses_tensor_cores(query) else Roundings()
    has_rows = mask is not None and mask.ndim > 1 and mask.shape[-2] > 1
    found: list[list[Tensor]] = [[], [], [], []]
    for start in range(0, query.shape[-2], size := _block(query, key)):
        rows = (..., slice(start, start + size), slice(None))
        own = mask[rows] if has_rows else mask

        def block(query: Tensor, key: Tensor, value: Tensor, bias: Any, own: Any = own, start: int = start) -> Tensor:
            bias = own if bias is None else bias
            return attention(query, key, value, bias, 0.0, is_causal, scale, may_group, start, roundings)

        parts = vjp(block, *map(widened, (query[rows], key, value)), own if wanted[3] else None)[1](widened(grad[rows]))
        for pieces, part, is_wanted, is_split in zip(found, parts, wanted, (True, False, False, has_rows)):
            if is_wanted:
                pieces.append(pieces.pop() + part if pieces and not is_split else part)
        del parts
        storage.evaluate(found)
    return tuple(call("aten.cat", pieces, -2) if len(pieces) > 1 else next(iter(pieces), None) for pieces in found)

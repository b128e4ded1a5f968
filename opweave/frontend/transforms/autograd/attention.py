"""The gradients of attention in memory that is linear in the sequence: a block of queries at a time, computed anew."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from opweave.frontend.composites.layers.attention import attention
from opweave.frontend.composites.operands import widened
from opweave.frontend.core import storage
from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.transforms.autograd.transforms import vjp

_SCORES_IN_A_BLOCK = 1 << 21
_FEWEST_QUERIES = 64


def _block(query: Tensor, key: Tensor) -> int:
    return max(_SCORES_IN_A_BLOCK // max(math.prod(query.shape[:-2]) * key.shape[-2], 1), _FEWEST_QUERIES)


def is_one_block(query: Tensor, key: Tensor) -> bool:
    """Then the weights are worth keeping."""
    return min(query.ndim, key.ndim) < 2 or query.shape[-2] <= _block(query, key)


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
    grad, query, key, value = map(widened, (grad, query, key, value))
    has_rows = mask is not None and mask.ndim > 1 and mask.shape[-2] > 1
    found: list[list[Tensor]] = [[], [], [], []]
    for start in range(0, query.shape[-2], size := _block(query, key)):
        rows = (..., slice(start, start + size), slice(None))
        own = mask[rows] if has_rows else mask

        def block(query: Tensor, key: Tensor, value: Tensor, bias: Any, own: Any = own, start: int = start) -> Tensor:
            return attention(query, key, value, own if bias is None else bias, 0.0, is_causal, scale, may_group, start)

        parts = vjp(block, query[rows], key, value, own if wanted[3] else None)[1](grad[rows])
        for pieces, part, is_wanted, is_split in zip(found, parts, wanted, (True, False, False, has_rows)):
            if is_wanted:
                pieces.append(pieces.pop() + part if pieces and not is_split else part)
        del parts
        storage.evaluate(found)
    return tuple(call("aten.cat", pieces, -2) if len(pieces) > 1 else next(iter(pieces), None) for pieces in found)

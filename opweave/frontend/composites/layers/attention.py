"""Attention, as the plain `safe_softmax(where(visible, q @ k.mT * scale, -inf)) @ v` that `find-products` tiles."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from opweave.frontend.composites.operands import rounded_like, widened
from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor
from opweave.opset.rules.shape_rules import broadcast_shapes

# Each block adds to the graph that is compiled, so they are large.
_SCORES_IN_A_BLOCK, _FEWEST_QUERIES = 1 << 22, 128
_KEY_COUNTS = 4

_Rows = tuple[Any, ...]


class Roundings(NamedTuple):
    """What is done to the result of the first product, and to the factor of the second. A gradient rounds there."""

    products: Callable[[Tensor], Tensor] = lambda x: x
    weights: Callable[[Tensor], Tensor] = lambda x: x


_EXACT = Roundings()


class _Attention:
    """Where heads share keys, the queries' heads are split into (heads of the keys, group), and the rest broadcasts."""

    def __init__(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        mask: Tensor | None,
        is_causal: bool,
        scale: float | None,
        first_row: int = 0,
        roundings: Roundings = _EXACT,
    ) -> None:
        self.roundings = roundings
        self.dtype, self.shapes = query.dtype, (query.shape, key.shape, value.shape)
        self.heads = query.shape[-3] if query.ndim > 2 else 1
        self.shared_heads = key.shape[-3] if min(query.ndim, key.ndim) > 2 else 1
        self.is_grouped = self.heads > 1 and self.shared_heads not in (1, self.heads)
        self.query, self.key, self.value = (self.split(widened(x)) for x in (query, key, value))
        self.scale = 1 / math.sqrt(max(query.shape[-1], 1)) if scale is None else scale
        scores = roundings.products(self.query @ self.key.mT) * self.scale

        visible = None
        if is_causal:
            rows, columns = (call("aten.arange", x.shape[-2], device=x.device) for x in (query, key))
            visible = (rows + first_row if first_row else rows)[:, None] >= columns
        if mask is not None:
            mask = self.split(_fitted(mask, self.joined_shape(scores.shape)))
            allowed = mask if mask.dtype.is_bool else mask != -math.inf
            visible = allowed if visible is None else visible & allowed
            scores = scores if mask.dtype.is_bool else scores + mask.astype(scores.dtype, copy=False)
        self.scores = scores if visible is None else call("aten.where.self", visible, scores, -math.inf)

    def split(self, x: Tensor) -> Tensor:
        if not self.is_grouped or x.ndim < 3:
            return x
        groups = min(x.shape[-3], self.shared_heads)
        return x.reshape((*x.shape[:-3], groups, x.shape[-3] // groups, *x.shape[-2:]))

    def joined_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (*shape[:-4], shape[-4] * shape[-3], *shape[-2:]) if self.is_grouped else shape

    def joined(self, rows: Tensor) -> Tensor:
        """A row for each query, in the caller's shape."""
        return rows.reshape(self.joined_shape(rows.shape))

    def logsumexp(self) -> Tensor:
        """0 for a query that sees no key, so that its weights come out as zeros in the backward pass."""
        sums = call("aten.logsumexp", self.scores, [-1], True)
        return self.joined(call("aten.where.self", sums == -math.inf, 0.0, sums))

    def result(self, dropout: float) -> Tensor:
        weights = call("aten._safe_softmax", self.scores, -1)
        weights = call("aten.native_dropout", weights, dropout, True)[0] if dropout else weights
        # Rounded before the heads are joined, so that the rounding is in the same kernel.
        return self.joined((self.roundings.weights(weights) @ self.value).astype(self.dtype, copy=False))


def _fitted(mask: Tensor, shape: tuple[int, ...]) -> Tensor:
    if mask.ndim > len(shape) or any(own not in (1, size) for own, size in zip(mask.shape[::-1], shape[::-1])):
        raise ValueError(f"a mask of shape {mask.shape} does not broadcast to the scores' {shape}")
    return mask if mask.ndim else mask[None]


def _check(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, may_group: bool) -> None:
    shapes = f"the query {query.shape}, the key {key.shape} and the value {value.shape}"
    if not query.dtype is key.dtype is value.dtype:
        raise TypeError(f"the query, key and value must have one dtype, not {query.dtype}, {key.dtype}, {value.dtype}")
    if mask is not None and not (mask.dtype.is_bool or mask.dtype.is_float):
        raise TypeError(f"the mask must be bool or float, not {mask.dtype}")
    if min(query.ndim, key.ndim, value.ndim) < 2 + may_group:
        raise ValueError(f"{shapes} need at least {2 + may_group} dimensions each")
    if query.shape[-1] != key.shape[-1] or key.shape[-2] != value.shape[-2]:
        raise ValueError(f"{shapes} do not fit: expected (..., L, E), (..., S, E) and (..., S, V)")
    if may_group and any(math.gcd(query.shape[-3], x.shape[-3]) != x.shape[-3] for x in (key, value)):
        raise ValueError(f"{shapes} do not fit: the heads of the key and the value must divide those of the query")
    broadcast_shapes(*(x.shape[: -2 - may_group] for x in (query, key, value)))


def _with_heads(x: Tensor, heads: int) -> Tensor:
    *batch, own, length, features = x.shape
    repeated = call("aten.expand", x[..., None, :, :], (*batch, own, heads // own, length, features))
    return repeated.reshape((*batch, heads, length, features))


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    dropout: float,
    is_causal: bool,
    scale: float | None,
    may_group: bool,
    first_row: int = 0,
    roundings: Roundings = _EXACT,
) -> Tensor:
    _check(query, key, value, mask, may_group)
    if may_group and key.shape[-3] != value.shape[-3]:
        key, value = (_with_heads(x, math.lcm(key.shape[-3], value.shape[-3])) for x in (key, value))
    return _Attention(query, key, value, mask, is_causal, scale, first_row, roundings).result(dropout)


def _check_flash(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, dropout: float) -> None:
    _check(query, key, value, mask, may_group=True)
    if dropout or query.ndim != 4 or key.shape[:-1] != value.shape[:-1] or key.shape[:-3] != query.shape[:-3]:
        raise ValueError("needs operands of the shape (batch, heads, length, features), and no dropout")


def _block_size(query: Tensor, key: Tensor) -> int:
    """A power of two, so that the blocks are mostly alike."""
    fitting = _SCORES_IN_A_BLOCK // max(math.prod(query.shape[:-2]) * key.shape[-2], 1)
    return 1 << max(fitting, _FEWEST_QUERIES).bit_length() - 1


def _in_blocks(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, is_causal: bool, scale: float | None
) -> Iterator[tuple[_Rows, _Rows, _Attention]]:
    """Some queries at a time and the keys that they may see, so that stored scores stay linear in the sequence."""
    size, keys = _block_size(query, key), key.shape[-2]
    if mask is not None:
        mask = _fitted(mask, (*query.shape[:-1], keys))
        mask = mask[None] if mask.ndim == 1 else mask
    # Each number of keys has kernels of its own.
    step = max(-(-keys // _KEY_COUNTS), 1)
    for start in range(0, query.shape[-2], size):
        seen = slice(-(-(start + size) // step) * step if is_causal else None)
        rows, columns = ((..., part, slice(None)) for part in (slice(start, start + size), seen))
        own = None if mask is None else (mask[rows] if mask.shape[-2] > 1 else mask)[..., seen]
        yield rows, columns, _Attention(query[rows], key[columns], value[columns], own, is_causal, scale, start)


def _zeros(model: Tensor, shape: tuple[int, ...]) -> Tensor:
    return call("aten.full", shape, 0, dtype=model.dtype.working, device=model.device)


def flash_attention(
    query: Tensor, key: Tensor, value: Tensor, dropout: float, is_causal: bool, mask: Tensor | None, scale: float | None
) -> tuple[Tensor, Tensor]:
    _check_flash(query, key, value, mask, dropout)
    whole = _Attention(query, key, value, mask, is_causal, scale)
    if query.shape[-2] <= _block_size(query, key):
        return whole.result(0), whole.logsumexp()[..., 0]
    logsumexp = _zeros(query, (*query.shape[:-1], 1))
    for rows, _, block in _in_blocks(query, key, value, mask, is_causal, scale):
        logsumexp[rows] = block.logsumexp()
    return whole.result(0), logsumexp[..., 0]


def flash_attention_backward(
    gradient: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    result: Tensor,
    logsumexp: Tensor,
    dropout: float,
    is_causal: bool,
    mask: Tensor | None,
    scale: float | None,
) -> tuple[Tensor, ...]:
    _check_flash(query, key, value, mask, dropout)
    saved = gradient, result, logsumexp[..., None]
    if query.shape[-2] <= _block_size(query, key):
        gradients = _gradients(_Attention(query, key, value, mask, is_causal, scale), *saved)
    else:
        of_query, of_key, of_value = gradients = [_zeros(x, x.shape) for x in (query, key, value)]
        for rows, columns, block in _in_blocks(query, key, value, mask, is_causal, scale):
            of_query[rows], *parts = _gradients(block, *(x[rows] for x in saved))
            for total, part in zip((of_key, of_value), parts):
                total[columns] += part
    return tuple(rounded_like(x, query) for x in gradients)


def _gradients(it: _Attention, gradient: Tensor, result: Tensor, logsumexp: Tensor) -> list[Tensor]:
    gradient, result, logsumexp = (it.split(widened(x)) for x in (gradient, result, logsumexp))
    weights = (it.scores - logsumexp).exp()
    slopes = weights * (gradient @ it.value.mT - (gradient * result).sum(-1, keepdims=True)) * it.scale

    def over_queries(left: Tensor, right: Tensor) -> Tensor:
        axes = (-4, -3) if it.shared_heads < it.heads else (-3,)
        return call("opweave.contract", left[..., None], right[..., None, :], axes)

    gradients = slopes @ it.key, over_queries(slopes, it.query), over_queries(weights, gradient)
    return [x.reshape(shape) for x, shape in zip(gradients, it.shapes)]

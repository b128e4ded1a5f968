"""Attention, as the plain `softmax(where(visible, q @ k.mT * scale, -inf)) @ v` that `find-products` tiles."""

from __future__ import annotations

import math

from opweave.frontend.composites.operands import rounded_like, widened
from opweave.frontend.dispatcher import call
from opweave.frontend.tensor import Tensor
from opweave.opset.shape_rules import broadcast_shapes


class _Attention:
    """Where heads share keys, the queries' heads are split into (heads of the keys, group), and the rest broadcasts."""

    def __init__(
        self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, is_causal: bool, scale: float | None
    ) -> None:
        self.dtype = query.dtype
        self.heads = query.shape[-3] if query.ndim > 2 else 1
        self.shared_heads = key.shape[-3] if min(query.ndim, key.ndim) > 2 else 1
        self.is_grouped = self.heads > 1 and self.shared_heads not in (1, self.heads)
        self.query, self.key, self.value = (self.split(widened(x)) for x in (query, key, value))
        self.scale = 1 / math.sqrt(max(query.shape[-1], 1)) if scale is None else scale
        scores = (self.query @ self.key.mT) * self.scale

        visible = self.sees_any = None
        if is_causal:
            rows, columns = (call("aten.arange", x.shape[-2], device=x.device) for x in (query, key))
            visible = rows[:, None] >= columns
        if mask is not None:
            mask = self.split(_fitted(mask, self.joined_shape(scores.shape)))
            allowed = mask if mask.dtype.is_bool else mask != -math.inf
            visible = allowed if visible is None else visible & allowed
            # A query that sees no key gives zeros. Meanwhile it sees them all, so that no NaN reaches a gradient.
            self.sees_any = visible.any(-1, keepdims=True)
            visible = visible | ~self.sees_any
            if not mask.dtype.is_bool:
                scores = scores + call("aten.where.self", allowed, mask.astype(scores.dtype, copy=False), 0.0)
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
        return self.unless_blind(rows).reshape(self.joined_shape(rows.shape))

    def unless_blind(self, rows: Tensor) -> Tensor:
        return rows if self.sees_any is None else call("aten.where.self", self.sees_any, rows, 0.0)

    def weights(self) -> Tensor:
        return call("aten._softmax", self.scores, -1, False) if self.scores.size else self.scores

    def result(self, dropout: float) -> Tensor:
        weights = call("aten.native_dropout", self.weights(), dropout, True)[0] if dropout else self.weights()
        # Rounded before the heads are joined, so that the rounding is in the same kernel.
        return self.joined((weights @ self.value).astype(self.dtype, copy=False))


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
) -> Tensor:
    _check(query, key, value, mask, may_group)
    if may_group and key.shape[-3] != value.shape[-3]:
        key, value = (_with_heads(x, math.lcm(key.shape[-3], value.shape[-3])) for x in (key, value))
    return _Attention(query, key, value, mask, is_causal, scale).result(dropout)


def _check_flash(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, dropout: float) -> None:
    _check(query, key, value, mask, may_group=True)
    if dropout or query.ndim != 4 or key.shape[:-1] != value.shape[:-1] or key.shape[:-3] != query.shape[:-3]:
        raise ValueError("needs operands of the shape (batch, heads, length, features), and no dropout")


def flash_attention(
    query: Tensor, key: Tensor, value: Tensor, dropout: float, is_causal: bool, mask: Tensor | None, scale: float | None
) -> tuple[Tensor, Tensor]:
    _check_flash(query, key, value, mask, dropout)
    it = _Attention(query, key, value, mask, is_causal, scale)
    return it.result(0), it.joined(call("aten.logsumexp", it.scores, [-1], True))[..., 0]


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
    it = _Attention(query, key, value, mask, is_causal, scale)
    gradient, result, logsumexp = (it.split(widened(x)) for x in (gradient, result, logsumexp[..., None]))
    weights = it.unless_blind((it.scores - logsumexp).exp())
    slopes = weights * (gradient @ it.value.mT - (gradient * result).sum(-1, keepdims=True)) * it.scale

    def over_queries(left: Tensor, right: Tensor, model: Tensor) -> Tensor:
        axes = (-4, -3) if it.shared_heads < it.heads else (-3,)
        return call("opweave.contract", left[..., None], right[..., None, :], axes).reshape(model.shape)

    of_query = (slopes @ it.key).reshape(query.shape)
    gradients = of_query, over_queries(slopes, it.query, key), over_queries(weights, gradient, value)
    return tuple(rounded_like(x, query) for x in gradients)

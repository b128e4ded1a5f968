"""Attention."""

from __future__ import annotations

from opweave.frontend.core.arguments import names_errors
from opweave.frontend.core.call_cache import memoised
from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor


@memoised
@names_errors
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """`softmax(query @ key.mT * scale + mask) @ value`. A bool mask is true where a query may see a key.

    With `is_causal`, query `i` sees the keys up to `i`. A query that sees no key gives zeros.
    """
    operands = (query, key, value, attn_mask, dropout_p, is_causal)
    return call("aten.scaled_dot_product_attention", *operands, scale=scale, enable_gqa=enable_gqa)

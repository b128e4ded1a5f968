"""Attention within each sequence: one tiled kernel for each bucket."""

from __future__ import annotations

from typing import Any

from opweave.frontend.core.tensor import Tensor
from opweave.frontend.kinds.calls import below
from opweave.frontend.kinds.nested.buckets import Bucket, for_each_token
from opweave.frontend.kinds.nested.tensors import NESTED, layout_of, nested
from opweave.frontend.transforms.vmap.tensors import moved
from opweave.opset.operator import Operator


def attention(op: Operator, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, *options: Any) -> Tensor:
    operands, axis = (query, key, value), query.ndim - 2
    if mask is not None:
        raise NESTED.lacking("with a mask")
    if not all(NESTED.owns(x) and x.ndim == query.ndim and layout_of(x).axis == axis for x in operands):
        raise NESTED.lacking("unless the query, key and value all are (batch, ..., ragged, features)")
    if query.shape[0] != key.shape[0] or layout_of(key).lengths != layout_of(value).lengths:
        raise ValueError("the key and the value need the same lengths, and as many sequences as the query")

    def of_bucket(bucket: Bucket) -> Tensor:
        visible = bucket.exists(key)[(slice(None), *[None] * axis)]
        padded = [moved(bucket.padded(x, 0), 1, axis) for x in operands]
        return moved(below(NESTED, op, [*padded, visible, *options]), axis, 1)

    return nested(for_each_token(of_bucket, *operands), layout_of(query))

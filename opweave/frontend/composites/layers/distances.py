"""Distances between rows. The differences are folded as they are made, and never stored."""

from __future__ import annotations

from opweave.frontend.composites.operands import rounded_like, widened
from opweave.frontend.composites.positions import taken
from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor
from opweave.opset.types import dtypes


def _distances(a: Tensor, b: Tensor, p: float) -> Tensor:
    if not p >= 0:
        raise ValueError(f"p cannot be negative, and is {p}")
    return rounded_like(call("aten.linalg_vector_norm", widened(a) - widened(b), p, -1), a)


def cdist(a: Tensor, b: Tensor, p: float, compute_mode: int | None) -> Tensor:
    """Whatever the mode, it subtracts: a matrix product would lose the digits of near rows."""
    if min(a.ndim, b.ndim) < 2 or a.shape[-1] != b.shape[-1]:
        raise ValueError(f"expected matrices with equally long rows, not the shapes {a.shape} and {b.shape}")
    if a.dtype is not b.dtype:
        raise TypeError(f"the operands must have one dtype, not {a.dtype} and {b.dtype}")
    if compute_mode not in (None, 0, 1, 2):
        raise ValueError(f"compute_mode must be 0, 1 or 2, not {compute_mode}")
    return _distances(a.unsqueeze(-2), b.unsqueeze(-3), p)


def pdist(x: Tensor, p: float) -> Tensor:
    if x.ndim != 2:
        raise ValueError(f"expected a matrix, not the shape {x.shape}")
    count = x.shape[0]
    pairs = count * (count - 1) // 2
    # Counted from the end, the pairs of one row start at a triangular number.
    from_end = pairs - 1 - call("opweave.iota", pairs, device=x.device)
    row = (((from_end * 8 + 1).astype(dtypes.float64).sqrt() - 1) * 0.5).astype(dtypes.int64)
    first, second = count - 2 - row, count - 1 - (from_end - (row * (row + 1) >> 1))
    return rounded_like(_distances(taken(widened(x), 0, first), taken(widened(x), 0, second), p), x)

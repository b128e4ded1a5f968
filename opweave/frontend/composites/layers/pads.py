"""ATen's paddings that continue a tensor. Their widths run from the last axis backwards, and a negative one cuts."""

from __future__ import annotations

from functools import partial

from opweave.frontend.api import padding
from opweave.frontend.composites.operands import check_spatial
from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor
from opweave.opset.types.strides import Ints


def continued(mode: str, rank: int, x: Tensor, widths: Ints) -> Tensor:
    """The border comes from the whole of `x`, even from a part that is cut."""
    check_spatial(x, rank)
    if len(widths) != 2 * rank:
        raise ValueError(f"needs {2 * rank} widths, not {widths}")
    pairs = list(zip(widths[::2], widths[1::2]))[::-1]
    for extent, pair in zip(x.shape[-rank:], pairs):
        if max(pair) > {"reflect": extent - 1, "wrap": extent}.get(mode, max(pair)) or extent + sum(pair) < 1:
            raise ValueError(f"an axis of size {extent} cannot be padded by {pair[0]} and {pair[1]}")
    added = [(0, 0)] * (x.ndim - rank) + [(max(before, 0), max(after, 0)) for before, after in pairs]
    grown = padding.pad(x, added, mode)
    return grown if min(widths) >= 0 else call("aten.constant_pad_nd", grown, [min(width, 0) for width in widths])


reflection_1d, reflection_2d, reflection_3d = (partial(continued, "reflect", rank) for rank in (1, 2, 3))
replication_1d, replication_2d, replication_3d = (partial(continued, "edge", rank) for rank in (1, 2, 3))

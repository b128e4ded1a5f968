"""A sharded tensor has the type of the whole, and wraps this rank's part. A plain tensor counts as replicated."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from opweave.frontend.core import conversion
from opweave.frontend.core.keys import Kind
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.core.wrappers import details_of, inner, wrap
from opweave.frontend.kinds.sharded.mesh import REPLICATE, Layout, Mesh, Shard, Split
from opweave.frontend.kinds.sharded.moves import moved_part
from opweave.opset.types.tensors import TensorType, tensor_type


class _ShardedKey(Kind):
    conversion = "ow.sharded.redistribute or ow.sharded.full"

    def has_values(self, tensor: Tensor) -> bool:
        return all(it == REPLICATE for it in layout_of(tensor).placements) and super().has_values(tensor)

    def summary(self, tensor: Tensor) -> str | None:
        mesh, placements = layout_of(tensor)
        shown = (Shard(it.dim) if isinstance(it, Split) else it for it in placements)
        return None if self.has_values(tensor) else f"sharded on {mesh} as {', '.join(map(repr, shown))}"

    def snapshot(self, tensor: Tensor) -> np.ndarray:
        # It would be a collective, and one rank alone often prints.
        if layout_of(tensor) != Layout.replicated(layout_of(tensor).mesh):
            raise self.lacking("to be read as an array, unless it is replicated")
        return conversion.snapshot(part_of(tensor))

    def settled(self, gradient: Tensor) -> Tensor:
        """Summed once, however often an optimiser reads it."""
        return redistributed(gradient, layout_of(gradient).summed())


# Below autograd, so that a backward pass is sharded by the same rules as any other call.
SHARDED = _ShardedKey("sharded", -50)


layout_of: Callable[[Any], Layout] = details_of


def sharded(part: Tensor, layout: Layout, whole: TensorType | None = None) -> Tensor:
    """With the type `whole`, its strides are those of one process, so that all ranks agree on what is a view."""
    if part.dtype.is_complex:
        raise SHARDED.lacking("of complex numbers")
    whole = whole or tensor_type(part.dtype, layout.whole_shape(part.shape), part.device)
    return wrap(SHARDED, whole, (part,), layout)


def part_of(x: Any) -> Tensor:
    return inner(x) if SHARDED.owns(x) else x


def layout_on(mesh: Mesh, x: Tensor) -> Layout:
    return layout_of(x) if SHARDED.owns(x) else Layout.replicated(mesh)


def common_mesh(tensors: Iterable[Tensor]) -> Mesh:
    mesh, *others = dict.fromkeys(layout_of(x).mesh for x in tensors if SHARDED.owns(x))
    if others:
        raise ValueError(f"the tensors are on different meshes, {mesh} and {others[0]}")
    return mesh


def part_under(x: Tensor, target: Layout) -> Tensor:
    """What this rank holds of `x` in another layout."""
    return moved_part(part_of(x), layout_on(target.mesh, x), target)


def redistributed(x: Tensor, target: Layout) -> Tensor:
    return x if layout_on(target.mesh, x) == target else sharded(part_under(x, target), target)

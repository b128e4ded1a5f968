"""From one placement to another, by the collective that it takes.

| from, to  | Replicate  | Shard          |
| Replicate |            | a slice        |
| Shard     | all_gather | all_to_all     |
| Partial   | all_reduce | reduce_scatter |
"""

from __future__ import annotations

import math

from opweave.frontend.composites.operands import rounded_like, widened
from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.kinds.sharded.mesh import PARTIAL, REPLICATE, Layout, Mesh, Placement, Split
from opweave.opset.types.strides import Ints


def moved_part(part: Tensor, source: Layout, target: Layout) -> Tensor:
    """What this rank holds in the layout `target`, given what it holds in `source`."""
    mesh, now = target.mesh, list(source.placements)

    def move(axis: int, wanted: Placement) -> None:
        nonlocal part
        part, now[axis] = _moved(part, mesh, axis, now[axis], wanted), wanted

    for axis, wanted in enumerate(target.placements):
        for other, held in enumerate(now):
            if other != axis and type(held) is Split and type(wanted) is Split and held.dim == wanted.dim:
                move(other, REPLICATE)
        move(axis, wanted)
    return part


def _moved(x: Tensor, mesh: Mesh, axis: int, source: Placement, target: Placement) -> Tensor:
    ranks, place = mesh.groups[axis], mesh.coordinate[axis]
    if source == target or len(ranks) == 1:
        return x
    if type(source) is Split and type(target) is Split:
        return _exchanged(x, source, target, ranks, place)
    if type(source) is Split:
        x = gathered(x, source, ranks)
    elif source == PARTIAL and type(target) is Split:
        sums = call("opweave.reduce_scatter", widened(x).swapaxes(0, target.dim), target.sizes, ranks)
        return rounded_like(sums.swapaxes(0, target.dim), x)
    elif source == PARTIAL:
        return rounded_like(call("opweave.all_reduce", widened(x), ranks), x)
    if type(target) is Split:
        return _narrowed(x, target.dim, target.run(place))
    return call("aten.zeros_like", x) if target == PARTIAL and place else x


def gathered(x: Tensor, split: Split, ranks: Ints) -> Tensor:
    return call("opweave.all_gather", x.swapaxes(0, split.dim), split.sizes, ranks).swapaxes(0, split.dim)


def _narrowed(x: Tensor, dim: int, run: range, start: int = 0) -> Tensor:
    return call("aten.slice.Tensor", x, dim, max(run.start - start, 0), max(run.stop - start, 0))


def _exchanged(x: Tensor, source: Split, target: Split, ranks: Ints, place: int) -> Tensor:
    places = range(len(ranks))

    def shape(sender: int, receiver: int) -> Ints:
        held, wanted = source.run(sender), target.run(receiver)
        extents = {source.dim: len(held), target.dim: len(wanted)}
        if source.dim == target.dim:
            extents[source.dim] = len(range(max(held.start, wanted.start), min(held.stop, wanted.stop)))
        return tuple(extents.get(dim, extent) for dim, extent in enumerate(x.shape))

    start = source.run(place).start if source.dim == target.dim else 0
    given = [_narrowed(x, target.dim, target.run(receiver), start).flatten() for receiver in places]
    sizes = [math.prod(shape(sender, receiver)) for sender in places for receiver in places]
    taken = call("opweave.all_to_all", call("aten.cat", given), sizes, ranks)
    pieces = call("aten.split_with_sizes", taken, sizes[place :: len(ranks)])
    return call("aten.cat", [piece.reshape(shape(sender, place)) for sender, piece in enumerate(pieces)], source.dim)

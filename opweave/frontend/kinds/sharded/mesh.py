"""The ranks of a job as a grid, and the ways that a tensor can lie along one of its axes."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from opweave.frontend.core.arguments import as_integers
from opweave.opset.rules.external import ranks
from opweave.opset.types.strides import Ints


class Mesh:
    """All ranks of the job, row by row in a grid of this shape; by default in one line. Every rank must make it."""

    def __init__(self, shape: Any = None) -> None:
        world = ranks.mpi().COMM_WORLD
        self.rank: int = world.rank
        self.size: int = world.size
        self.shape = (self.size,) if shape is None else as_integers(shape)
        if min(self.shape, default=0) < 1 or math.prod(self.shape) != self.size:
            raise ValueError(f"Mesh: the shape {self.shape} does not hold the job's {self.size} ranks")
        grid: Any = np.arange(self.size).reshape(self.shape)
        self.coordinate: Ints = tuple(map(int, np.unravel_index(self.rank, self.shape)))
        # For each axis, the ranks in line with this one.
        self.groups: list[Ints] = [
            tuple(grid[(*self.coordinate[:axis], slice(None), *self.coordinate[axis + 1 :])].tolist())
            for axis in range(grid.ndim)
        ]
        if self.size > 1:
            ranks.meeting(range(self.size), repr(self))
        for group in self.groups:
            ranks.form_group(group)

    def __eq__(self, other: object) -> bool:
        return type(other) is Mesh and other.shape == self.shape

    def __hash__(self) -> int:
        return hash(self.shape)

    def __repr__(self) -> str:
        return f"Mesh({self.shape})"


@dataclass(frozen=True)
class Shard:
    """Each rank holds a run of this axis of the tensor."""

    dim: int


@dataclass(frozen=True)
class Replicate:
    """Each rank holds the same."""


@dataclass(frozen=True)
class Partial:
    """The tensor is the sum of what the ranks hold."""


class Split(NamedTuple):
    """A `Shard` with the length of each rank's run. After a reshape, the shape alone does not tell those."""

    dim: int
    sizes: Ints

    @classmethod
    def evenly(cls, dim: int, extent: int, count: int) -> Split:
        """As in PyTorch, every run is equally long until the axis is used up."""
        most = -(-extent // count)
        return cls(dim, tuple(max(min(most, extent - place * most), 0) for place in range(count)))

    def run(self, place: int) -> range:
        return range(sum(self.sizes[:place]), sum(self.sizes[: place + 1]))


REPLICATE, PARTIAL = Replicate(), Partial()
Placement = Split | Replicate | Partial


class Layout(NamedTuple):
    mesh: Mesh
    placements: tuple[Placement, ...]  # one for each axis of the mesh; no two split the same axis of the tensor

    @classmethod
    def replicated(cls, mesh: Mesh) -> Layout:
        return cls(mesh, (REPLICATE,) * len(mesh.shape))

    @property
    def splits(self) -> dict[int, Split]:
        """By the axis of the mesh."""
        return {axis: it for axis, it in enumerate(self.placements) if type(it) is Split}

    def summed(self) -> Layout:
        return self._replace(placements=tuple(REPLICATE if it == PARTIAL else it for it in self.placements))

    def local_shape(self, shape: Ints) -> Ints:
        own = {split.dim: split.sizes[self.mesh.coordinate[axis]] for axis, split in self.splits.items()}
        return tuple(own.get(dim, extent) for dim, extent in enumerate(shape))

    def whole_shape(self, shape: Ints) -> Ints:
        whole = {split.dim: sum(split.sizes) for split in self.splits.values()}
        return tuple(whole.get(dim, extent) for dim, extent in enumerate(shape))

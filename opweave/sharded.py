"""Sharded tensors: one tensor spread over the ranks of an MPI job, which all run the same program."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from opweave.frontend.core import storage
from opweave.frontend.core.arguments import as_integer, as_integers, names_errors
from opweave.frontend.core.dispatcher import as_tensor, call
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.core.wrappers import bare
from opweave.frontend.kinds.sharded.mesh import Layout, Mesh, Partial, Replicate, Shard, Split
from opweave.frontend.kinds.sharded.tensors import SHARDED, layout_of, part_under, redistributed, sharded
from opweave.frontend.transforms.autograd.custom import Function
from opweave.opset.rules.external import collectives
from opweave.opset.rules.shape_rules import normal_axis
from opweave.opset.types.strides import Ints

__all__ = ["Mesh", "Partial", "Replicate", "Shard", "bytes_sent", "distribute", "from_local", "full", "is_sharded"]
__all__ += ["local", "mesh_of", "placements", "redistribute"]

_Placements = Shard | Replicate | Partial | Sequence[Shard | Replicate | Partial]
_Map = Callable[[Tensor], Tensor]


class _Linear(Function):
    @staticmethod
    def forward(context: Any, x: Tensor, function: _Map, transpose: _Map) -> Tensor:
        context.maps = transpose, function
        return function(x)

    @staticmethod
    def backward(context: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return _Linear.apply(grad, *context.maps), None, None


def is_sharded(x: object, /) -> bool:
    """Whether `x` is a sharded tensor."""
    return SHARDED.owns(bare(x))


@names_errors
def distribute(x: Any, mesh: Mesh, placements: _Placements, /) -> Tensor:
    """From a tensor that is the same on every rank. Each keeps a copy of its part, and nothing is sent."""
    x = _plain(x)
    layout = _layout(mesh, placements, x.shape)

    def own_part(x: Tensor) -> Tensor:
        return sharded(call("aten.clone", part_under(x, layout), memory_format="contiguous_format"), layout)

    result = _Linear.apply(x, own_part, lambda grad: part_under(grad, Layout.replicated(mesh)))
    storage.evaluate(result)  # Until then it would keep the whole alive.
    return result


@names_errors
def from_local(part: Any, mesh: Mesh, placements: _Placements, /, *, shape: Any = None) -> Tensor:
    """From this rank's part. `shape` is that of the whole, which a `Shard` needs."""
    part = _plain(part)
    whole = part.shape if shape is None else as_integers(shape)
    layout = _layout(mesh, placements, whole)
    if shape is None and layout.splits:
        raise TypeError("a Shard needs the shape of the whole")
    if part.shape != (own := layout.local_shape(whole)):
        raise ValueError(f"rank {mesh.rank}'s part of the shape {whole} has the shape {own}, not {part.shape}")
    return _Linear.apply(part, lambda x: sharded(x, layout), lambda grad: part_under(grad, layout.summed()))


@names_errors
def redistribute(x: Tensor, placements: _Placements, /) -> Tensor:
    """The same tensor in other placements."""
    source = _layout_of(x)
    target = _layout(source.mesh, placements, x.shape)
    return _Linear.apply(x, lambda x: redistributed(x, target), lambda grad: redistributed(grad, source.summed()))


@names_errors
def full(x: Tensor, /) -> Tensor:
    """The whole as a plain tensor, on every rank. All must call it."""
    layout = _layout_of(x)
    whole = Layout.replicated(layout.mesh)
    return _Linear.apply(x, lambda x: part_under(x, whole), lambda grad: redistributed(grad, layout.summed()))


@names_errors
def local(x: Tensor, /) -> Tensor:
    """This rank's part, as it is now."""
    layout = _layout_of(x)
    return _Linear.apply(x, lambda x: part_under(x, layout), lambda grad: sharded(grad, layout.summed()))


@names_errors
def placements(x: Tensor, /) -> tuple[Shard | Replicate | Partial, ...]:
    """How `x` is laid out along each axis of its mesh."""
    return tuple(Shard(it.dim) if isinstance(it, Split) else it for it in _layout_of(x).placements)


@names_errors
def mesh_of(x: Tensor, /) -> Mesh:
    """The mesh that `x` is spread over."""
    return _layout_of(x).mesh


def bytes_sent() -> dict[str, int]:
    """By collective, the bytes that this rank has had to send so far, as on a ring."""
    return dict(collectives.sent)


def _layout_of(x: Any) -> Layout:
    return layout_of(SHARDED.checked(bare(x)))


def _plain(x: Any) -> Tensor:
    if is_sharded(x):
        raise TypeError("the tensor is sharded already; use redistribute")
    return as_tensor(x)


def _layout(mesh: Mesh, placements: Any, shape: Ints) -> Layout:
    if type(mesh) is not Mesh:
        raise TypeError(f"expected a Mesh, not {type(mesh).__name__}")
    given = list(placements) if isinstance(placements, tuple | list) else [placements]
    if not all(isinstance(it, Shard | Replicate | Partial) for it in given):
        raise TypeError(f"expected Shard(dim), Replicate() or Partial(), not {placements!r}")
    if len(given) != len(mesh.shape):
        raise ValueError(f"{mesh} needs a placement for each axis, not {given}")
    for axis, it in enumerate(given):
        if isinstance(it, Shard):
            dim = normal_axis(as_integer(it.dim), len(shape))
            given[axis] = Split.evenly(dim, shape[dim], mesh.shape[axis])
    layout = Layout(mesh, tuple(given))
    if len({split.dim for split in layout.splits.values()}) < len(layout.splits):
        raise ValueError(f"two axes of the mesh cannot split the same axis of a tensor, as in {placements}")
    return layout

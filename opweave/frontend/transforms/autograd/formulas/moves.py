"""The transposes of views and copies."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate

from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.transforms.autograd.variables import zeros
from opweave.opset.types.strides import Ints
from opweave.opset.types.tensors import TensorType


def permute(grad: Tensor, dims: Ints) -> Tensor:
    return call("aten.permute", grad, sorted(range(grad.ndim), key=lambda axis: dims[axis] % grad.ndim))


def cat(grad: Tensor, pieces: Sequence[TensorType], dim: int) -> list[Tensor | None]:
    """An empty vector may stand among pieces of any rank."""
    extents = [piece.shape[dim] if piece.ndim == grad.ndim else 0 for piece in pieces]
    return [
        call("aten.slice.Tensor", grad, dim, end - extent, end) if extent else None
        for extent, end in zip(extents, accumulate(extents))
    ]


def repeat(grad: Tensor, shape: Ints, repeats: Ints) -> Tensor:
    extents = (1,) * (len(repeats) - len(shape)) + shape
    copies = grad.reshape([n for pair in zip(repeats, extents) for n in pair])
    return copies.sum(tuple(range(0, copies.ndim, 2))).reshape(shape)


def cleared(name: str, grad: Tensor, part: TensorType, *where: int | None) -> Tensor:
    return call(name, grad, zeros(part, grad.dtype), *where)


def index_cleared(grad: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    return call("aten.index_put", grad, indices, call("aten.full", (), 0, dtype=grad.dtype, device=grad.device))

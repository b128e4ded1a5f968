"""The batching rules of families of operators. Tags supply some, and any entry can name them."""

from __future__ import annotations

from typing import Any

from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.core.traced_number import TracedNumber
from opweave.frontend.transforms.vmap.batch import Batch
from opweave.opset.rules.shape_rules import broadcast_shapes, normal_axes, normal_axis
from opweave.opset.types import dtypes, promotion
from opweave.opset.types.promotion import Promotable
from opweave.opset.types.tensors import SCALAR_TYPES
from opweave.runtime.settings import active


def none(batch: Batch, *arguments: Any) -> Any:
    raise NotImplementedError(f"vmap: {batch.op} cannot be applied to a mapped tensor")


def pointwise(batch: Batch, *arguments: Any) -> Any:
    rank = len(broadcast_shapes(*(x.shape for x in arguments if type(x) is Tensor)))
    if any(batch.is_mapped(x) and not x.ndim for x in arguments):
        arguments = _promoted(batch, arguments)
    return batch(*(batch.aligned(x, rank) for x in arguments))


def _promoted(batch: Batch, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """A tensor of rank 0 yields to the dtypes of others, which it would not once it has a batch axis."""
    op = batch.op
    operands = {at: x for at in op.promoted_arguments if (x := arguments[at]) is not None}
    if op.promotion == "logical" or len({x.dtype for x in operands.values() if type(x) is Tensor}) < 2:
        return arguments
    ranked = [
        Promotable(x.dtype, x.ndim) if type(x) is Tensor else Promotable(_dtype_of_number(x), None)
        for x in operands.values()
    ]
    dtype = promotion.common_dtype(ranked, active.get().settings.defaults.floating)
    if op.shape and not dtype.is_complex:
        dtype = op.computes_in(ranked, batch.result_type(*arguments).dtype)
    return tuple(
        x.astype(dtype, copy=False) if at in operands and type(x) is Tensor else x for at, x in enumerate(arguments)
    )


def _dtype_of_number(x: Any) -> dtypes.DType:
    return SCALAR_TYPES[float if type(x) is TracedNumber else type(x)].dtype


def reduction(batch: Batch, x: Tensor, *rest: Any) -> Tensor:
    """Over `dim`, which is one axis or several, or None for all."""
    op, stack = batch.op, batch.stacked(x)
    # Shape rules know real tensors only.
    like_x = call("aten.full", x.shape, 0, dtype=x.dtype.real, device=x.device) if x.dtype.is_complex else x
    shape = batch.result_type(like_x, *(it.real if isinstance(it, dtypes.DType) else it for it in rest)).shape
    dim, takes_several = batch.named(x, *rest)["dim"], op.takes_axes
    axes: Any
    if shape == x.shape:
        # Nothing is reduced, and an empty list could mean everything.
        stack, axes = call("aten.unsqueeze", stack, -1), [-1]
    elif dim is None and not takes_several:
        stack, axes = batch.shaped(stack, (x.size,)), [1]
    else:
        axes = [axis + 1 for axis in normal_axes((dim or range(x.ndim)) if takes_several else [dim], x.ndim)]
    return batch.shaped(batch(stack, *rest, dim=axes if takes_several else axes[0]), shape)


def along(batch: Batch, x: Tensor, *rest: Any) -> Any:
    """An operator that works along `dim` of its only tensor, and keeps the other axes in their order."""
    if batch.op.external:
        batch.result_type(x, *rest)
    dim, rank = batch.named(x, *rest)["dim"], max(x.ndim, 1)
    shifted = normal_axis(dim, rank) + 1 if isinstance(dim, int) else [axis + 1 for axis in normal_axes(dim, rank)]
    result = batch(batch.stacked(x, rank), *rest, dim=shifted)
    if x.ndim:
        return result
    return tuple(batch.shaped(it, ()) for it in result) if type(result) is tuple else batch.shaped(result, ())


def leading(batch: Batch, *arguments: Any) -> Any:
    """An operator that takes any leading axes, the same for all its tensors, as a batch."""
    if batch.op.shape:
        batch.result_type(*arguments)
    return batch(*(batch.stacked(x) if type(x) is Tensor else x for x in arguments))


def draw(batch: Batch, size: tuple[int, ...], *options: Any) -> Tensor:
    return batch((batch.size, *size), *options)

"""A nested tensor has the shape of its padded form, and stores only the elements that exist.

Its first axis is the batch, and one other is ragged. Its values have one axis in place of both, which comes first and
holds the tokens of all sequences, one after another. The other axes follow in their order.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from opweave.frontend.core.keys import Kind
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.core.wrappers import details_of, inner
from opweave.frontend.interop.dlpack import asarray
from opweave.frontend.transforms.vmap.tensors import moved
from opweave.opset.operator import Operator


class Lengths(tuple[int, ...]):
    """Of each sequence. They stay on the host, since shapes depend on them."""

    @cached_property
    def array(self) -> np.ndarray:
        return np.array(self, np.int64)

    @cached_property
    def offsets(self) -> np.ndarray:
        return np.concatenate([[0], np.cumsum(self.array)])

    @cached_property
    def longest(self) -> int:
        return max(self, default=0)

    @cached_property
    def owners(self) -> np.ndarray:
        """For each token, its sequence."""
        return np.repeat(np.arange(len(self)), self.array)

    @cached_property
    def positions(self) -> np.ndarray:
        """For each token, its place in its sequence."""
        return np.arange(self.offsets[-1]) - self.offsets[self.owners]


class Layout(NamedTuple):
    lengths: Lengths
    axis: int  # the ragged one

    def in_values(self, axis: int) -> int:
        return 0 if axis in (0, self.axis) else axis - (axis > self.axis)


class _NestedKey(Kind):
    conversion = "ow.nested.to_padded"

    def kernel_for(self, op: Operator) -> Callable[..., Any] | None:
        """Most of our composites, such as a pooling, would count the padding if they were taken apart."""
        kernel = super().kernel_for(op)
        if kernel is None and op.composite and not (op.dissolves or op.origin):
            raise self.refusal(op)
        return kernel

    def has_values(self, tensor: Tensor) -> bool:
        return False

    def summary(self, tensor: Tensor) -> str:
        return f"nested, {len(inner(tensor))} tokens"


# Above every transform, which so sees only operators on the values. A derivative written for whole shapes would count
# the padding.
NESTED = _NestedKey("nested", sys.float_info.max)


layout_of: Callable[[Any], Layout] = details_of


def nested(values: Tensor, layout: Layout) -> Tensor:
    if values.dtype.is_complex:
        raise NESTED.lacking("of complex numbers")
    (lengths, axis), rest = layout, values.shape[1:]
    shape = (len(lengths), *rest[: axis - 1], lengths.longest, *rest[axis - 1 :])
    return NESTED.wrap(shape, (values,), layout)


def common_layout(tensors: Iterable[Any]) -> Layout:
    first, *others = (x for x in tensors if NESTED.owns(x))
    for x in others:
        if layout_of(x).lengths != layout_of(first).lengths:
            raise ValueError("the nested tensors have different lengths")
        if (x.ndim, layout_of(x).axis) != (first.ndim, layout_of(first).axis):
            raise ValueError(f"the nested tensors of shapes {first.shape} and {x.shape} are ragged on different axes")
    return layout_of(first)


def table(array: np.ndarray, like: Tensor) -> Tensor:
    return asarray(array, device=like.device, copy=True)


def packed(x: Any, layout: Layout, rank: int) -> Any:
    """An operand that broadcasts to the padded shape, as one that broadcasts to the values."""
    if NESTED.owns(x):
        return inner(x)
    if type(x) is not Tensor or not x.ndim:
        return x
    lengths, shape = layout.lengths, (1,) * (rank - x.ndim) + x.shape
    if x.ndim > rank or shape[0] not in (1, len(lengths)) or shape[layout.axis] not in (1, lengths.longest):
        raise ValueError(
            f"the shape {x.shape} does not broadcast to {rank} axes with {len(lengths)} sequences on the first, "
            f"and up to {lengths.longest} tokens on axis {layout.axis}"
        )
    if x.ndim < rank - layout.axis:
        return x
    x = moved(x.reshape(shape), layout.axis, 1)
    batch, length, *rest = x.shape
    if batch == length == 1:
        return x[0]
    places = lengths.owners * (length if batch > 1 else 0) + lengths.positions * (length > 1)
    return x.reshape(batch * length, *rest)[places]

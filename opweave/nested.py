"""Nested tensors: batches of sequences that differ in length, stored without padding."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from opweave.frontend.core.arguments import as_integer, names_errors
from opweave.frontend.core.dispatcher import as_tensor, call
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.core.wrappers import inner
from opweave.frontend.kinds.nested import buckets
from opweave.frontend.kinds.nested.tensors import NESTED, Layout, Lengths, layout_of, nested, table
from opweave.frontend.transforms.vmap.tensors import moved

__all__ = ["from_list", "from_padded", "from_values", "is_nested", "lengths", "offsets", "to_padded", "values"]


def is_nested(x: object, /) -> bool:
    """Whether `x` is a nested tensor."""
    return NESTED.owns(x)


@names_errors
def from_list(sequences: Iterable[Any], /) -> Tensor:
    """From tensors whose shapes differ only on the first axis."""
    given = list(sequences)
    if not given:
        raise ValueError("needs at least one sequence")
    # On the host where they are there, since a concatenation of tensors is a new graph for each count of them.
    is_on_host = all(isinstance(x, np.ndarray) for x in given)
    pieces: list[Any] = given if is_on_host else [_plain(x) for x in given]
    if any(not x.ndim or x.shape[1:] != pieces[0].shape[1:] for x in pieces):
        raise ValueError(f"the shapes may differ only on a first axis, and are {sorted({x.shape for x in pieces})}")
    joined = as_tensor(np.concatenate(pieces)) if is_on_host else call("aten.cat", pieces)
    return nested(joined, Layout(Lengths(map(len, pieces)), 1))


@names_errors
def from_values(values: Any, offsets: Any, /) -> Tensor:
    """Sequence `i` is `values[offsets[i]:offsets[i + 1]]`. The result is a view of `values`."""
    values, ends = _plain(values), _integers(offsets, "offsets")
    if not values.ndim:
        raise ValueError("the values need at least one axis")
    if not ends.size or ends[0] != 0 or ends[-1] != len(values) or (np.diff(ends) < 0).any():
        raise ValueError(f"the offsets must go from 0 to {len(values)} and never fall, and are {ends}")
    return nested(values, Layout(Lengths(np.diff(ends).tolist()), 1))


@names_errors
def from_padded(padded: Any, lengths: Any, /) -> Tensor:
    """Sequence `i` is a copy of `padded[i, :lengths[i]]`."""
    x, counts = _plain(padded), _integers(lengths, "lengths")
    if x.ndim < 2 or len(counts) != len(x):
        raise ValueError(f"{len(counts)} lengths need the shape ({len(counts)}, positions, ...), not {x.shape}")
    if ((counts < 0) | (counts > x.shape[1])).any():
        raise ValueError(f"the lengths must be from 0 to {x.shape[1]}, and are {counts}")
    layout = Layout(Lengths(counts.tolist()), 1)
    places = layout.lengths.owners * x.shape[1] + layout.lengths.positions
    return nested(x.reshape(len(x) * x.shape[1], *x.shape[2:])[places], layout)


@names_errors
def to_padded(x: Tensor, /, fill: float = 0, *, length: int | None = None) -> Tensor:
    """A plain tensor, with `fill` after each sequence up to `length`, which by default is the longest's."""
    counts, axis = layout_of(NESTED.checked(x))
    width = counts.longest if length is None else as_integer(length)
    if width < counts.longest:
        raise ValueError(f"the length {width} is less than the longest sequence's, {counts.longest}")
    return moved(buckets.padded(x, np.arange(len(counts)), width, fill), 1, axis)


@names_errors
def values(x: Tensor, /) -> Tensor:
    """A view of the tokens of all sequences, along its first axis."""
    return inner(NESTED.checked(x))


@names_errors
def lengths(x: Tensor, /) -> tuple[int, ...]:
    """The length of each sequence."""
    return tuple(layout_of(NESTED.checked(x)).lengths)


@names_errors
def offsets(x: Tensor, /) -> Tensor:
    """Where each sequence starts among the values, and then where the last ends."""
    return table(layout_of(NESTED.checked(x)).lengths.offsets, x)


def _plain(x: Any) -> Tensor:
    if is_nested(x):
        raise TypeError("a nested tensor cannot be nested again")
    return as_tensor(x)


def _integers(given: Any, name: str) -> np.ndarray:
    array = np.asarray(given)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise TypeError(f"the {name} must be a vector of integers, not {array.dtype} of shape {array.shape}")
    return array.astype(np.int64)

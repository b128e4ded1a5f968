"""To and from coordinates, compressed rows, dense tensors and SciPy. Every index is checked on its way in."""

from __future__ import annotations

import math
from typing import Any

from opweave.frontend.api.creation import zeros
from opweave.frontend.api.selecting import cumulative_sum, nonzero
from opweave.frontend.composites.operands import as_labels
from opweave.frontend.core.arguments import as_integers, names_errors
from opweave.frontend.core.dispatcher import as_tensor
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.core.wrappers import inner
from opweave.frontend.interop.dlpack import asarray
from opweave.frontend.kinds.sparse.indexing import picked, scattered, spread, tally, wide
from opweave.frontend.kinds.sparse.matrices import SPARSE, densified, matrix, pattern_of
from opweave.frontend.kinds.sparse.pattern import coalesced, pattern_at
from opweave.opset.types import dtypes


def _as_shape(given: Any) -> tuple[int, ...]:
    shape = as_integers(given)
    if len(shape) != 2 or min(shape) < 0 or max(*shape, math.prod(shape)) > dtypes.int64.highest:
        raise ValueError(f"a sparse tensor is a matrix of fewer than 2**63 elements, and cannot have the shape {shape}")
    return shape


def _as_values(given: Any) -> Tensor:
    values = as_tensor(given)
    if values.ndim != 1:
        raise ValueError(f"the values must be a vector, and their shape is {values.shape}")
    return values


def _as_indexes(what: str, given: Any, count: int, limit: int, device: str) -> Tensor:
    indexes = asarray(given, device=device)
    if indexes.shape != (count,):
        raise ValueError(f"expected a vector of {count} {what}s, not the shape {indexes.shape}")
    if not count:
        return wide(indexes)
    indexes = as_labels(indexes)
    for extreme in map(int, (indexes.min(), indexes.max())):
        if not 0 <= extreme < limit:
            raise IndexError(f"{what} {extreme} is out of range; it must be at least 0 and below {limit}")
    return indexes


def _assembled(rows: Tensor, columns: Any, values: Tensor, shape: tuple[int, ...]) -> Tensor:
    columns = _as_indexes("column", columns, values.size, shape[1], values.device)
    pattern, places = coalesced(shape, rows * shape[1] + columns)
    terms = values.astype(values.dtype.working, copy=False)
    sums = scattered(zeros(pattern.rows.size, dtype=terms.dtype, device=values.device), places, terms, accumulate=True)
    return matrix(pattern, sums.astype(values.dtype, copy=False))


@names_errors
def coo(rows: Any, columns: Any, values: Any, shape: Any) -> Tensor:
    """The matrix with `values[i]` at `rows[i], columns[i]`. They may come in any order, and duplicates add up."""
    values, shape = _as_values(values), _as_shape(shape)
    return _assembled(_as_indexes("row", rows, values.size, shape[0], values.device), columns, values, shape)


@names_errors
def csr(offsets: Any, columns: Any, values: Any, shape: Any) -> Tensor:
    """The matrix whose row `i` has the columns and values from `offsets[i]` up to `offsets[i + 1]`."""
    values, shape = _as_values(values), _as_shape(shape)
    offsets = _as_indexes("offset", offsets, shape[0] + 1, values.size + 1, values.device)
    counts = offsets[1:] - offsets[:-1]
    if int(offsets[0]) or int(offsets[-1]) != values.size or (counts < 0).any():
        raise ValueError(f"the offsets must rise from 0 to the number of values, which is {values.size}")
    return _assembled(spread(counts)[0], columns, values, shape)


@names_errors
def from_dense(x: Any) -> Tensor:
    """The elements of a matrix that are not zero."""
    x = as_tensor(x)
    shape, flat = _as_shape(x.shape), x.flatten()
    [positions] = nonzero(flat.detach())
    return matrix(pattern_at(shape, positions), picked(flat, positions))


@names_errors
def from_scipy(x: Any, *, device: str | None = None) -> Tensor:
    """A copy of a `scipy.sparse` array or matrix, in any format."""
    if not hasattr(x, "tocoo"):
        raise TypeError(f"expected a scipy.sparse array or matrix, not {type(x).__name__}")
    entries = x.tocoo()
    return coo(entries.row, entries.col, asarray(entries.data, device=device), x.shape)


@names_errors
def to_dense(x: Tensor) -> Tensor:
    """The same matrix with its zeros stored."""
    return densified(SPARSE.checked(x))


@names_errors
def to_coo(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The rows, the columns and the values, in the order of `values(x)`."""
    pattern = pattern_of(x)
    return pattern.rows.astype(dtypes.int64), pattern.columns.astype(dtypes.int64), inner(x).clone()


@names_errors
def to_csr(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The offsets of the rows, the columns and the values. Within a row the columns ascend."""
    pattern = pattern_of(x)
    offsets, order = cumulative_sum(tally(pattern.rows, x.shape[0]), include_initial=True), pattern.by_rows()
    return offsets, wide(picked(pattern.columns, order)), picked(inner(x), order)


def to_scipy(x: Tensor) -> Any:
    """A copy, as a `scipy.sparse.csr_array`."""
    from scipy.sparse import csr_array

    return csr_array(tuple(part.numpy() for part in reversed(to_csr(x))), shape=x.shape, copy=True)


@names_errors
def values(x: Tensor) -> Tensor:
    """The stored values themselves: a write to them changes `x`, and they can require a gradient."""
    return inner(SPARSE.checked(x))


@names_errors
def with_values(x: Tensor, values: Any) -> Tensor:
    """The matrix with the entries of `x` and these values, which it does not copy. It sorts and checks nothing anew."""
    pattern, values = pattern_of(x), _as_values(values)
    if (values.size, values.device) != (pattern.rows.size, x.device):
        raise ValueError(f"expected {pattern.rows.size} values on {x.device}, not {values.size} on {values.device}")
    return matrix(pattern, values)

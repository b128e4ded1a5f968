"""Tables of rows: looking them up, adding gradients to them, and folding bags of them."""

from __future__ import annotations

from opweave.frontend.composites.operands import (
    as_labels,
    check_shape,
    checked_below,
    checked_unless,
    rounded_like,
    widened,
)
from opweave.frontend.composites.positions import counting, taken
from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor, is_wrapped

_SUM, _MEAN, _MAX = range(3)


def embedding(weight: Tensor, indices: Tensor, padding_idx: int, scale_grad_by_freq: bool, sparse: bool) -> Tensor:
    if weight.ndim != 2:
        raise ValueError(f"the weight must be a matrix, and its shape is {weight.shape}")
    labels = checked_below(as_labels(indices), weight.shape[0])
    # Indexing checks again, but reads a view where it lies.
    return taken(weight, 0, labels) if weight.is_contiguous() else call("aten.index.Tensor", weight, [labels])


def _by_place(rows: Tensor, places: Tensor, count: int, fold: str = "add", start: float = 0) -> Tensor:
    """`count` rows, each the fold of those whose place it is. A negative place is nowhere."""
    width = rows.shape[1]
    base = call("aten.full", (count, width), start, dtype=rows.dtype, device=rows.device)
    return call("opweave.scatter", base, (places * width)[:, None].expand(rows.shape), rows, (0, 1), 0, True, fold)


def _tally(places: Tensor, count: int) -> Tensor:
    return _by_place(call("aten.full", (places.size, 1), 1, device=places.device), places, count)


def dense_backward(grad: Tensor, indices: Tensor, count: int, padding_idx: int, scale_grad_by_freq: bool) -> Tensor:
    if grad.ndim != indices.ndim + 1 or grad.shape[:-1] != indices.shape:
        raise ValueError(f"indices of shape {indices.shape} need a row of the gradient each, not {grad.shape}")
    labels = checked_below(as_labels(indices), count).reshape(indices.size)
    places = call("aten.where.self", labels == padding_idx, -1, labels)
    sums = _by_place(widened(grad).reshape(indices.size, grad.shape[-1]), places, count)
    return rounded_like(sums / _tally(places, count).clamp(1) if scale_grad_by_freq else sums, grad)


def _bag_numbers(offsets: Tensor, length: int) -> Tensor:
    """For each of `length` indices, the last bag that starts at it or before."""
    starts = as_labels(offsets)
    bounds = call("aten.cat", [starts, call("aten.full", 1, length, device=offsets.device)])
    is_wrong = (bounds[1:] < bounds[:-1]) | (starts[:1] != 0)
    starts = checked_unless(starts, is_wrong, "the offsets must rise from 0 to at most the number of indices")
    return _tally(starts, length).reshape(length).cumsum(0) - 1


def _largest(rows: Tensor, labels: Tensor, places: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The largest element of each column in each bag, and the label of its row. An empty bag has zeros."""
    length, width = rows.shape
    peaks = taken(_by_place(rows, places, count, "max", rows.dtype.lowest), 0, places)
    candidates = call("aten.where.self", (rows == peaks) | rows.isnan(), counting(length, rows, 1), length)
    first = _by_place(candidates, places, count, "min", length)
    return call("opweave.gather", rows, first * width, (0, 1), 0), taken(labels, 0, first)


def bag(
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    scale_grad_by_freq: bool,
    mode: int,
    sparse: bool,
    sample_weights: Tensor | None,
    include_last_offset: bool,
    padding_idx: int,
) -> tuple[Tensor, ...]:
    if mode not in (_SUM, _MEAN, _MAX):
        raise ValueError(f"mode must be 0 (sum), 1 (mean) or 2 (max), not {mode}")
    if indices.ndim != 1 or offsets.ndim != 1 or offsets.size < include_last_offset:
        raise ValueError(f"expected vectors of indices and offsets, not the shapes {indices.shape} and {offsets.shape}")
    labels, count = as_labels(indices), offsets.size - include_last_offset
    # A row's share of the gradient of a long bag may be too small for a half.
    rows = widened(call("aten.embedding", widened(weight) if is_wrapped(weight) else weight, labels))
    if sample_weights is not None:
        if mode != _SUM:
            raise ValueError("per_sample_weights apply only to sums")
        check_shape(indices.shape, per_sample_weights=sample_weights)
        rows = rows * widened(sample_weights)[:, None]
    bags = _bag_numbers(offsets, indices.size)
    places = call("aten.where.self", labels == padding_idx, -1, bags)
    # As on PyTorch's CPU, a sum does not count its rows, and the commonest kind does not give their bags either.
    sizes = _tally(places[:0] if mode == _SUM else places, count)
    if mode == _SUM and padding_idx < 0 and weight.dtype.bits < 64:
        bags = bags[:0]
    if mode == _MAX:
        result, chosen = _largest(rows, labels, places, count)
    else:
        result, chosen = _by_place(rows, places, count), sizes.reshape(count).clone()
        result = result / sizes.clamp(1) if mode == _MEAN else result
    return rounded_like(result, weight), *(rounded_like(it, indices) for it in (bags, sizes.reshape(count), chosen))

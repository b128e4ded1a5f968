"""Sums of products over named axes. Each pair of operands becomes one `matmul`."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

from opweave.frontend.api.manipulation import moveaxis, permute_dims, reshape, squeeze
from opweave.frontend.core.arguments import as_integer, as_integers, public
from opweave.frontend.core.call_cache import memoised
from opweave.frontend.core.dispatcher import as_tensor, call
from opweave.frontend.core.tensor import Tensor
from opweave.opset.rules.shape_rules import normal_axes
from opweave.opset.types import dtypes

# A letter, or for an axis under an ellipsis its place from the ellipsis's end: -1, -2, ...
Label = str | int

_SUBSCRIPTS = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")


def _grouped(x: Tensor, *groups: Sequence[int]) -> Tensor:
    """`x` with each group of axes merged into one."""
    sizes = [math.prod(x.shape[axis] for axis in group) for group in groups]
    return reshape(permute_dims(x, [axis for group in groups for axis in group]), sizes)


@memoised
@public
def tensordot(x1: Tensor, x2: Tensor, /, *, axes: Any = 2) -> Tensor:
    """Sums of products over the last `axes` axes of `x1` and the first of `x2`, or over two lists of axes."""
    x1, x2 = as_tensor(x1), as_tensor(x2)
    if not isinstance(axes, tuple | list):
        if (count := as_integer(axes)) < 0:
            raise ValueError(f"the number of axes cannot be negative, and is {count}")
        axes = range(-count, 0), range(count)
    if len(axes) != 2:
        raise ValueError(f"axes must be a number or two sequences, not {axes}")
    summed1, summed2 = (normal_axes(as_integers(given), x.ndim) for given, x in zip(axes, (x1, x2)))
    if [x1.shape[axis] for axis in summed1] != [x2.shape[axis] for axis in summed2]:
        raise ValueError(f"the axes {summed1} of {x1.shape} and {summed2} of {x2.shape} differ in size")
    kept1 = [axis for axis in range(x1.ndim) if axis not in summed1]
    kept2 = [axis for axis in range(x2.ndim) if axis not in summed2]
    product = call("aten.matmul", _grouped(x1, kept1, summed1), _grouped(x2, summed2, kept2))
    return reshape(product, [x1.shape[axis] for axis in kept1] + [x2.shape[axis] for axis in kept2])


@memoised
@public
def vecdot(x1: Tensor, x2: Tensor, /, *, axis: int = -1) -> Tensor:
    """The dot products of the vectors along an axis, with `x1` conjugated. The other axes broadcast."""
    left, right = (moveaxis(x, as_integer(axis), -1) for x in (x1, x2))
    if left.shape[-1] != right.shape[-1]:
        raise ValueError(f"the vectors have {left.shape[-1]} and {right.shape[-1]} elements")
    if (dtype := dtypes.result_of(x.dtype for x in (left, right))).is_half:
        return vecdot(*(x.astype(dtype, copy=False).astype(dtype.working) for x in (left, right))).astype(dtype)
    products = call("aten.mul.Tensor", call("aten.conj", left) if left.dtype.is_complex else left, right)
    return products.sum(-1, dtype=products.dtype)


def _labels(term: str, hidden: int) -> list[Label]:
    match = _SUBSCRIPTS.fullmatch(term)
    if not match:
        raise ValueError(f"the subscripts {term!r} must be letters, with at most one '...'")
    return [*match[1], *(range(-hidden, 0) if match[2] else ()), *match[3]]


def _parsed(subscripts: str, ranks: Sequence[int]) -> tuple[list[list[Label]], list[Label]]:
    """A label for each axis of each operand, and of the result."""
    if not isinstance(subscripts, str):
        raise TypeError(f"the subscripts must be a string, not {type(subscripts).__name__}")
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")
    terms = given.split(",")
    if len(terms) != len(ranks):
        raise ValueError(f"{subscripts!r} has subscripts for {len(terms)} operands, not {len(ranks)}")
    hidden = [rank - len(_labels(term, 0)) for term, rank in zip(terms, ranks)]
    inputs = list(map(_labels, terms, hidden))
    for term, labels, rank in zip(terms, inputs, ranks):
        if len(labels) != rank:
            raise ValueError(f"the subscripts {term!r} do not fit an operand of {rank} dimensions")
    uses = Counter(label for labels in inputs for label in labels if isinstance(label, str))
    if not arrow:
        wanted = "..." + "".join(sorted(letter for letter, count in uses.items() if count == 1))
    output = _labels(wanted, max(hidden))
    if max(hidden) and "..." not in wanted:
        raise ValueError(f"the output {wanted!r} needs a '...' for the axes that the operands have under theirs")
    for label in output:
        if isinstance(label, str) and (label not in uses or output.count(label) > 1):
            raise ValueError(f"the output's subscript {label!r} must be in an operand, and in the output only once")
    return inputs, output


class _Term(NamedTuple):
    tensor: Tensor
    labels: list[Label]

    def axes(self, labels: Sequence[Label]) -> list[int]:
        return list(map(self.labels.index, labels))

    def keeping(self, needed: Collection[Label]) -> _Term:
        """Summed over the other labels."""
        axes = [axis for axis, label in enumerate(self.labels) if label not in needed]
        tensor = self.tensor.sum(axes, dtype=self.tensor.dtype) if axes else self.tensor
        return _Term(tensor, [label for label in self.labels if label in needed])


def _diagonals(x: Tensor, labels: list[Label]) -> _Term:
    """The elements whose positions agree on all the axes that share a label."""
    for label in dict.fromkeys(labels):
        axes = [axis for axis, other in enumerate(labels) if other == label]
        if len(axes) == 1:
            continue
        if len({x.shape[axis] for axis in axes}) > 1:
            raise ValueError(f"the axes that {label!r} names in one operand differ in size")
        step = sum(x.shape[axes[0]] ** power for power in range(len(axes)))
        merged = _grouped(x, *([axis] for axis in range(x.ndim) if axis not in axes), axes)
        x = call("aten.slice.Tensor", merged, -1, None, None, step)
        labels = [other for other in labels if other != label] + [label]
    return _Term(x, labels)


def _common_sizes(terms: Sequence[_Term]) -> dict[Label, int]:
    sizes: dict[Label, int] = {}
    for term in terms:
        for label, extent in zip(term.labels, term.tensor.shape):
            if sizes.get(label, 1) == 1:
                sizes[label] = extent
            elif extent not in (1, sizes[label]):
                name = label if isinstance(label, str) else "..."
                raise ValueError(f"the sizes {sizes[label]} and {extent} of {name!r} do not broadcast")
    return sizes


def _without_broadcast_axes(term: _Term, sizes: Mapping[Label, int]) -> _Term:
    stretched = [label for label, extent in zip(term.labels, term.tensor.shape) if extent != sizes[label]]
    return _Term(squeeze(term.tensor, term.axes(stretched)), [it for it in term.labels if it not in stretched])


def _contracted(left: _Term, right: _Term, needed: set[Label], sizes: Mapping[Label, int]) -> _Term:
    left, right = left.keeping(needed.union(right.labels)), right.keeping(needed.union(left.labels))
    batch = [label for label in left.labels if label in right.labels and label in needed]
    inner = [label for label in left.labels if label not in needed]
    rows = [label for label in left.labels if label not in right.labels]
    columns = [label for label in right.labels if label not in left.labels]
    product = call(
        "aten.matmul",
        _grouped(left.tensor, *map(left.axes, (batch, rows, inner))),
        _grouped(right.tensor, *map(right.axes, (batch, inner, columns))),
    )
    labels = batch + rows + columns
    return _Term(reshape(product, [sizes[label] for label in labels]), labels)


@memoised
@public
def einsum(subscripts: str, /, *operands: Tensor, optimize: Any = False) -> Tensor:
    """Einstein summation, in NumPy's notation. Whatever `optimize` says, the cheapest pair is contracted first."""
    tensors = list(map(as_tensor, operands))
    inputs, output = _parsed(subscripts, [x.ndim for x in tensors])
    dtype = dtypes.result_of(x.dtype for x in tensors)
    # Halves are rounded once. One matrix product does that by itself, and any other sum needs wider operands.
    is_one_product = len(inputs) == 2 and set(inputs[0]).symmetric_difference(inputs[1]) <= set(output)
    if dtype.is_half and not (is_one_product and all(1 not in x.shape for x in tensors)):
        return einsum(subscripts, *(x.astype(dtype, copy=False).astype(dtype.working) for x in tensors)).astype(dtype)
    terms = [_diagonals(x.astype(dtype, copy=False), labels) for x, labels in zip(tensors, inputs)]
    sizes = _common_sizes(terms)
    terms = [_without_broadcast_axes(term, sizes) for term in terms]

    def products(pair: tuple[int, int]) -> int:
        return math.prod(sizes[label] for label in {*terms[pair[0]].labels, *terms[pair[1]].labels})

    while len(terms) > 1:
        first, second = min(combinations(range(len(terms)), 2), key=products)
        right, left = terms.pop(second), terms.pop(first)
        terms.append(_contracted(left, right, set(output).union(*(term.labels for term in terms)), sizes))
    result = terms[0].keeping(output)
    ordered = permute_dims(result.tensor, result.axes(output))
    # Some diagonals could be views and others not, so none is.
    return call("aten.clone", ordered) if len(tensors) == 1 else ordered

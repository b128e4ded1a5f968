"""Norms of vectors and of matrices."""

from __future__ import annotations

import math
from typing import Any

from opweave.frontend.api.linalg.factorisations import svdvals
from opweave.frontend.api.linalg.operands import computed, inexact, matrices, rounded
from opweave.frontend.api.manipulation import expand_dims, moveaxis
from opweave.frontend.core.arguments import as_integers, public
from opweave.frontend.core.call_cache import memoised
from opweave.frontend.core.dispatcher import as_tensor, call
from opweave.frontend.core.tensor import Tensor
from opweave.opset.rules.shape_rules import normal_axes


@memoised
@public
def vector_norm(x: Tensor, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Tensor:
    """The `ord`-norm of the elements along some axes, or of all."""
    x = as_tensor(x)
    axes = None if axis is None else normal_axes(as_integers(axis), x.ndim)
    if axes == ():
        # To ATen no axes means all of them.
        x, axes, keepdims = x[None], (0,), False
    return computed("aten.linalg_vector_norm", x, ord=ord, dim=axes, keepdim=keepdims)


@public
def matrix_norm(x: Tensor, /, *, keepdims: bool = False, ord: Any = "fro") -> Tensor:
    """The norm "fro" or "nuc", or the one that 1, 2 or inf induces. A negative order takes the minimum instead."""
    dtype, [x] = inexact(matrices(x))
    if ord in ("fro", None):
        result = vector_norm(x, axis=(-2, -1))
    elif ord == "nuc":
        result = svdvals(x).sum(-1)
    elif ord in (1, 2, math.inf, -1, -2, -math.inf):
        sizes = svdvals(x) if abs(ord) == 2 else abs(x).sum(-2 if abs(ord) == 1 else -1)
        result = call("aten.linalg_vector_norm", sizes, math.copysign(math.inf, ord), -1)
    else:
        raise ValueError(f"the order must be 'fro', 'nuc', or plus or minus 1, 2 or inf, not {ord!r}")
    return rounded(result[..., None, None] if keepdims else result, dtype)


@memoised
@public
def norm(x: Tensor, /, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Tensor:
    """NumPy's: a vector norm along one axis, a matrix norm along two, and by default the 2-norm of all elements."""
    x = as_tensor(x)
    if ord is None and axis is None:
        return vector_norm(x, keepdims=keepdims)
    axes = tuple(range(x.ndim)) if axis is None else normal_axes(as_integers(axis), x.ndim)
    if len(axes) == 1:
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=2 if ord is None else ord)
    if len(axes) != 2:
        raise ValueError(f"needs one axis or two, not {axes}")
    result = matrix_norm(moveaxis(x, axes, (-2, -1)), ord=ord)
    return expand_dims(result, axes) if keepdims else result

"""Gradients of solvers and factorisations. Those of vectors assume a loss that does not depend on their phases."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from opweave.frontend.api.linalg import adjoint
from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.transforms.autograd.formulas import where
from opweave.frontend.transforms.autograd.formulas.products import conj
from opweave.frontend.transforms.autograd.variables import zeros


def _is_diagonal(like: Tensor) -> Tensor:
    counted = call("opweave.iota", like.shape[-1:], device=like.device)
    return counted[:, None] == counted


def _diagonal_matrix(values: Tensor) -> Tensor:
    return where(_is_diagonal(values), values[..., None], 0)


def _off_diagonal_ratio(x: Tensor, gaps: Tensor) -> Tensor:
    return where(_is_diagonal(x), 0, x / where(_is_diagonal(x), 1, gaps))


def _gaps(values: Tensor) -> Tensor:
    return values[..., None, :] - values[..., None]


def _triangular_solve(a: Tensor, b: Tensor, upper: bool, left: bool = True, unit: bool = False) -> Tensor:
    return call("aten.linalg_solve_triangular", a, b, upper=upper, left=left, unitriangular=unit)


def cofactors(grad: Tensor, a: Tensor) -> Tensor:
    """From the inverse where that is accurate, since it has every further derivative, and else from the SVD.

    Each formula is given a harmless matrix in place of those that it does not serve.
    """
    values, is_diagonal = call("aten.linalg_svdvals", call("aten.detach", a)), _is_diagonal(a)
    is_regular = (values[..., -1:] > values[..., :1] * float(values.dtype.limits.eps) ** 0.25)[..., None]
    harmless = _diagonal_matrix(call("opweave.iota", a.shape[-1:], device=a.device) + 1).astype(a.dtype)
    inverse = adjoint(call("aten.linalg_inv", regular := where(is_regular, a, harmless)))
    bent = (grad * inverse).sum((-2, -1), keepdims=True) * inverse - inverse @ grad.mT @ inverse
    of_regular = conj(call("aten.linalg_det", regular))[..., None, None] * bent

    u, s, vh = call("aten.linalg_svd", where(is_regular, harmless, a))
    # The products of all singular values but two.
    others = where(is_diagonal, 0, where(is_diagonal[:, None] | is_diagonal, 1, s[..., None, None, :]).prod(-1))
    turned = u.mT @ grad @ vh.mT
    inner = _diagonal_matrix((others * call("aten.diagonal", turned, 0, -2, -1)[..., None, :]).sum(-1))
    of_singular = conj(call("aten.linalg_det", u @ vh))[..., None, None] * (u @ (inner - others * turned.mT) @ vh)
    return where(is_regular, of_regular, of_singular)


def pinv(grad: Tensor, a: Tensor, rtol: Tensor | None, result: Tensor) -> Tensor:
    """Golub and Pereyra's formula for a constant rank, and a term for the singular values that `rtol` cuts off."""
    if a.shape[-2] < a.shape[-1]:
        return adjoint(pinv(adjoint(grad), adjoint(a), rtol, adjoint(result)))
    back, square = adjoint(result), grad @ adjoint(result)
    beside_range, beside_rows = adjoint(grad) - a @ adjoint(square), adjoint(square) - adjoint(square) @ (result @ a)
    total = beside_range @ (result @ back) + back @ (beside_rows - square)
    if rtol is None:
        return total
    u, s, vh = call("aten.linalg_svd", call("aten.detach", a), False)
    is_kept = s > s[..., :1] * rtol[..., None]
    larger, smaller = s[..., None].maximum(s[..., None, :]), s[..., None].minimum(s[..., None, :])
    ratio, turned = smaller / larger, vh @ grad @ u
    is_across = is_kept[..., None] != is_kept[..., None, :]
    weights, ratio = where(is_across, ratio / abs(_gaps(s * s)), 0), where(is_across, ratio, 0)
    return total + u @ (weights * (turned + ratio * adjoint(turned))) @ vh


def slogdet(grads: Sequence[Any], a: Tensor, sign: Tensor) -> Tensor:
    of_sign, factor = grads[0], zeros(sign) if grads[1] is None else grads[1]
    if of_sign is not None and a.dtype.is_complex:
        factor = factor + 1j * (of_sign * sign.conj()).imag
    return _unless_singular(sign == 0, a, lambda a: factor[..., None, None] * adjoint(call("aten.linalg_inv", a)))


def _unless_singular(is_singular: Tensor, a: Tensor, formula: Callable[[Tensor], Tensor]) -> Tensor:
    """NaN for a matrix on which the formula would raise, so that the others of its batch get their gradients."""
    is_singular = is_singular[..., None, None]
    return where(is_singular, math.nan, formula(where(is_singular, _is_diagonal(a), a)))


def _of_system(of_b: Tensor, solution: Tensor, left: bool) -> Tensor:
    return -(of_b @ adjoint(solution) if left else adjoint(solution) @ of_b)


def solve(grad: Tensor, a: Tensor, b: Any, left: bool, result: Tensor) -> tuple[Tensor, Tensor]:
    is_vector = b.ndim == 1 or b.shape == a.shape[:-1]
    grad, result = (grad[..., None], result[..., None]) if is_vector else (grad, result)
    # With the whole batch, so that `grad` cannot be taken for a batch of vectors.
    of_b = call("aten.linalg_solve", adjoint(a).expand((*grad.shape[:-2], *a.shape[-2:])), grad, left=left)
    return _of_system(of_b, result, left), of_b[..., 0] if is_vector else of_b


def solve_triangular(grad: Tensor, a: Tensor, upper: bool, left: bool, unit: bool, result: Tensor) -> tuple[Any, Any]:
    of_b = _triangular_solve(adjoint(a), grad, not upper, left, unit)
    of_a = _of_system(of_b, result, left)
    return call("aten.triu", of_a, int(unit)) if upper else call("aten.tril", of_a, -int(unit)), of_b


def _mirrored(x: Tensor) -> Tensor:
    """The Hermitian matrix with the lower triangle of `x`."""
    below = call("aten.tril", x, -1)
    return below + adjoint(below) + where(_is_diagonal(x), x.real, 0)


def cholesky(grad: Tensor, upper: bool, result: Tensor) -> Tensor:
    grad, lower = (adjoint(grad), adjoint(result)) if upper else (grad, result)
    middle = _mirrored(adjoint(lower) @ grad) * 0.5
    return _triangular_solve(lower, _triangular_solve(adjoint(lower), middle, True), False, left=False)


def eigh(grads: Sequence[Any], values: Tensor, vectors: Tensor) -> Tensor:
    inner = _diagonal_matrix(zeros(values) if grads[0] is None else grads[0])
    if grads[1] is not None:
        projected = adjoint(vectors) @ grads[1]
        inner = inner + _off_diagonal_ratio((projected - adjoint(projected)) * 0.5, _gaps(values))
    return vectors @ inner @ adjoint(vectors)


def eig(grads: Sequence[Any], values: Tensor, vectors: Tensor) -> Tensor:
    inner = _diagonal_matrix(zeros(values) if grads[0] is None else grads[0])
    if grads[1] is not None:
        projected = adjoint(vectors) @ grads[1]
        # The vectors keep their length.
        stretch = call("aten.diagonal", projected, 0, -2, -1).real[..., None, :]
        inner = inner + _off_diagonal_ratio(projected - adjoint(vectors) @ (vectors * stretch), _gaps(values).conj())
    return call("aten.linalg_solve", adjoint(vectors), inner @ adjoint(vectors))


def qr(grads: Sequence[Any], a: Tensor, mode: str, q: Tensor, r: Tensor) -> Tensor:
    rows, columns = a.shape[-2:]
    if mode == "r" or (mode == "complete" and rows > columns):
        raise NotImplementedError(f"aten.linalg_qr: the mode {mode!r} has no derivative at {a.shape}; use 'reduced'")
    of_q, of_r = (zeros(x) if grad is None else grad for grad, x in zip(grads, (q, r)))
    if rows < columns:
        # The first columns decide `q`, and the rest are `q @ r` with that `q`.
        rest = of_r[..., rows:]
        first = qr((of_q + a[..., rows:] @ adjoint(rest), of_r[..., :rows]), q, mode, q, r[..., :rows])
        return call("aten.cat", [first, q @ rest], -1)
    inner = _mirrored(r @ adjoint(of_r) - adjoint(of_q) @ q)
    is_singular = (call("aten.diagonal", r, 0, -2, -1) == 0).any(-1)
    return _unless_singular(is_singular, r, lambda r: _triangular_solve(adjoint(r), of_q + q @ inner, False, False))


def svd(grads: Sequence[Any], u: Tensor, s: Tensor, vh: Tensor) -> Tensor:
    rank, (of_u, of_s, of_vh) = s.shape[-1], grads
    u, vh = u[..., :rank], vh[..., :rank, :]
    inner = _diagonal_matrix(zeros(s) if of_s is None else of_s)
    if of_u is None and of_vh is None:
        return u @ inner @ vh
    of_u, of_vh = zeros(u) if of_u is None else of_u[..., :rank], zeros(vh) if of_vh is None else of_vh[..., :rank, :]
    left, right = adjoint(u) @ of_u, vh @ adjoint(of_vh)
    left, right, columns, rows = left - adjoint(left), right - adjoint(right), s[..., None, :], s[..., None]
    inner = inner + _off_diagonal_ratio(left * columns + rows * right, _gaps(s * s))
    if u.dtype.is_complex:
        inner = inner + where(_is_diagonal(s), left / (2 * columns), 0)
    result = u @ inner @ vh
    if u.shape[-2] > rank:
        result = result + (of_u - u @ (adjoint(u) @ of_u)) / columns @ vh
    if vh.shape[-1] > rank:
        result = result + u @ ((of_vh - of_vh @ adjoint(vh) @ vh) / rows)
    return result

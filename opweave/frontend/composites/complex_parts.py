"""Operators that take complex tensors apart or make them, and what those mean for real tensors."""

from __future__ import annotations

import math

from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.kinds.complex import arithmetic, moves, pairs
from opweave.opset.types import dtypes


def real(x: Tensor) -> Tensor:
    return moves.real(x) if x.dtype.is_complex else call("aten.alias", x)


def imag(x: Tensor) -> Tensor:
    return moves.imag(_complex_only(x))


def view_as_real(x: Tensor) -> Tensor:
    return moves.view_as_real(_complex_only(x))


def _complex_only(x: Tensor) -> Tensor:
    if not x.dtype.is_complex:
        raise TypeError(f"not defined for {x.dtype}")
    return x


def conj(x: Tensor) -> Tensor:
    return moves.conj(x) if x.dtype.is_complex else call("aten.alias", x)


def conj_physical(x: Tensor) -> Tensor:
    return call("aten.clone", call("aten.conj", x))


def resolve_conj(x: Tensor) -> Tensor:
    return call("aten.clone" if pairs.is_conjugate(x) else "aten.alias", x)


def from_parts(re: Tensor, im: Tensor) -> Tensor:
    if re.dtype is not im.dtype or re.dtype not in (dtypes.float32, dtypes.float64):
        raise TypeError(f"needs two tensors of float32 or two of float64, not {re.dtype} and {im.dtype}")
    return pairs.from_parts(re, im)


def polar(size: Tensor, angle: Tensor) -> Tensor:
    if size.dtype is not angle.dtype:
        raise TypeError(f"needs two tensors of one dtype, not {size.dtype} and {angle.dtype}")
    return call("aten.complex", size * angle.cos(), size * angle.sin())


def sgn(x: Tensor) -> Tensor:
    return call("aten.sign", x)


def angle(x: Tensor) -> Tensor:
    if x.dtype.is_complex:
        return arithmetic.angle(pairs.parts(x))
    x = x * 1.0
    return arithmetic.where(x < 0, math.pi, arithmetic.where(x.isnan(), x, 0))

"""Operators that take complex tensors apart or make them, and what those mean for real tensors."""

from __future__ import annotations

import math

from opweave.frontend.core.complex_layout import is_interleaved, viewing
from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.kinds.complex import arithmetic, pairs
from opweave.frontend.kinds.complex.negated import negated
from opweave.frontend.kinds.complex.pairs import is_conjugate, stored_pairs
from opweave.opset.types import dtypes


def real(x: Tensor) -> Tensor:
    return call("aten.select.int", stored_pairs(x), -1, 0) if x.dtype.is_complex else call("aten.alias", x)


def imag(x: Tensor) -> Tensor:
    stored = call("aten.select.int", stored_pairs(_complex_only(x)), -1, 1)
    return negated(stored) if is_conjugate(x) else stored


def view_as_real(x: Tensor) -> Tensor:
    if is_conjugate(_complex_only(x)):
        raise ValueError("the memory of a conjugate view holds other values; call resolve_conj first")
    return call("aten.alias", stored_pairs(x))


def view_as_complex(x: Tensor) -> Tensor:
    if x.dtype not in (dtypes.float32, dtypes.float64):
        raise TypeError(f"not defined for {x.dtype}")
    if x.shape[-1:] != (2,) or not is_interleaved(x):
        layout = f"the shape {x.shape} and strides {x.stride()}"
        raise ValueError(f"needs a last axis of size 2 and stride 1, and even strides before it, not {layout}")
    return viewing(call("aten.alias", x))


def _complex_only(x: Tensor) -> Tensor:
    if not x.dtype.is_complex:
        raise TypeError(f"not defined for {x.dtype}")
    return x


def conj(x: Tensor) -> Tensor:
    return viewing(stored_pairs(x), not is_conjugate(x)) if x.dtype.is_complex else call("aten.alias", x)


def conj_physical(x: Tensor) -> Tensor:
    return call("aten.clone", call("aten.conj", x))


def resolve_conj(x: Tensor) -> Tensor:
    return call("aten.clone" if is_conjugate(x) else "aten.alias", x)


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

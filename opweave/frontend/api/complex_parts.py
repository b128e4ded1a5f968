"""The Array API's functions on the parts of complex numbers."""

from __future__ import annotations

from opweave.frontend.api.creation import zeros_like
from opweave.frontend.core.arguments import public
from opweave.frontend.core.dispatcher import as_tensor, call
from opweave.frontend.core.tensor import Tensor


@public
def real(x: Tensor, /) -> Tensor:
    """A view of the real part, which for a real dtype is `x` itself."""
    x = as_tensor(x)
    return call("aten.real", x) if x.dtype.is_complex else x


@public
def imag(x: Tensor, /) -> Tensor:
    """A view of the imaginary part, or zeros for a real dtype."""
    x = as_tensor(x)
    return call("aten.imag", x) if x.dtype.is_complex else zeros_like(x)


@public
def conj(x: Tensor, /) -> Tensor:
    """The complex conjugate as a view, or a copy for a real dtype."""
    x = as_tensor(x)
    return call("aten.conj" if x.dtype.is_complex else "aten.clone", x)


@public
def angle(x: Tensor, /) -> Tensor:
    """The angle from the positive real axis, in radians."""
    return call("aten.angle", x)

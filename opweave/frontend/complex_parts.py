"""The Array API's functions on the parts of complex numbers. Every dtype is real."""

from __future__ import annotations

from opweave.frontend.arguments import as_tensor, public
from opweave.frontend.creation import zeros_like
from opweave.frontend.dispatcher import call
from opweave.frontend.tensor import Tensor


@public
def real(x: Tensor, /) -> Tensor:
    """The real part, which for a real dtype is `x` itself."""
    return as_tensor(x)


@public
def imag(x: Tensor, /) -> Tensor:
    """The imaginary part, which for a real dtype is zeros."""
    return zeros_like(x)


@public
def conj(x: Tensor, /) -> Tensor:
    """The complex conjugate, which for a real dtype is a copy."""
    return call("aten.clone", x)

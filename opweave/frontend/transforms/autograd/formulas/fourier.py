"""The adjoints of the Fourier transforms of real signals."""

from __future__ import annotations

from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.transforms.autograd.formulas import where
from opweave.opset.types.strides import Ints


def from_real(grad: Tensor, shape: Ints, dim: Ints, normalization: int) -> Tensor:
    last = dim[-1] % grad.ndim
    whole = call("aten.constant_pad_nd", grad, (*[0, 0] * (grad.ndim - 1 - last), 0, shape[last] - grad.shape[last]))
    return call("aten._fft_c2c", whole, dim, normalization, False).real


def to_real(grad: Tensor, shape: Ints, dim: Ints, normalization: int) -> Tensor:
    """A frequency that stands for its mirror image too counts twice."""
    last, half = dim[-1] % grad.ndim, call("aten._fft_r2c", grad, dim, normalization, True)
    frequency = call("opweave.iota", (half.shape[last], *[1] * (grad.ndim - 1 - last)), device=grad.device)
    half = where((frequency > 0) & (2 * frequency < grad.shape[last]), half * 2, half)
    return call("aten.constant_pad_nd", half, (*[0, 0] * (grad.ndim - 1 - last), 0, shape[last] - half.shape[last]))

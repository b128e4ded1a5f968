"""The Array API's Fourier transforms. A length crops its axis or pads it with zeros, and `norm` is NumPy's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from opweave.frontend.api import creation, manipulation
from opweave.frontend.core.arguments import as_integer, as_integers, as_number, public
from opweave.frontend.core.dispatcher import as_tensor, call
from opweave.frontend.core.tensor import Tensor
from opweave.opset.rules.shape_rules import normal_axes
from opweave.opset.types import dtypes
from opweave.runtime.settings import active

__all__ = [
    *("fft", "fft2", "fftn", "ifft", "ifft2", "ifftn", "rfft", "rfft2", "rfftn", "irfft", "irfft2", "irfftn"),
    *("hfft", "ihfft", "fftfreq", "rfftfreq", "fftshift", "ifftshift"),
]

Sizes = Sequence[int] | None

_NORMS = ("backward", "ortho", "forward")


def _normalization(norm: str | None, forward: bool) -> int:
    if norm is not None and norm not in _NORMS:
        raise ValueError(f"norm must be one of {', '.join(map(repr, _NORMS))}, not {norm!r}")
    place = _NORMS.index(norm or "backward")
    return place if forward else 2 - place


def _inexact(x: Tensor) -> Tensor:
    x = as_tensor(x)
    dtype = x.dtype if x.dtype.is_inexact else active.get().settings.defaults.floating
    return x.astype(dtype.working, copy=False)


def _complex(x: Tensor) -> Tensor:
    x = _inexact(x)
    return x.astype(x.dtype.complex, copy=False)


def _lengths(x: Tensor, s: Sizes, axes: Sizes) -> dict[int, int]:
    """By axis, in the order given."""
    sizes = None if s is None else as_integers(s)
    last = range(-(x.ndim if sizes is None else len(sizes)), 0)
    axes = normal_axes(last if axes is None else as_integers(axes), x.ndim)
    if sizes is not None and len(sizes) != len(axes):
        raise ValueError(f"the sizes {sizes} and the axes {axes} differ in length")
    return {axis: x.shape[axis] if n == -1 else n for axis, n in zip(axes, sizes or [-1] * len(axes))}


def _check_length(n: int) -> int:
    if n < 1:
        raise ValueError(f"a transform needs at least one point, not {n}")
    return n


def _fitted(x: Tensor, lengths: dict[int, int]) -> Tensor:
    for axis, n in lengths.items():
        missing = _check_length(n) - x.shape[axis]
        if missing > 0:
            shape = (*x.shape[:axis], missing, *x.shape[axis + 1 :])
            x = call("aten.cat", [x, creation.zeros(shape, dtype=x.dtype, device=x.device)], axis)
        elif missing:
            x = call("aten.slice.Tensor", x, axis, 0, n)
    return x


def _one(n: int | None) -> Sizes:
    return None if n is None else (_check_length(as_integer(n)),)


def _c2c(x: Tensor, s: Sizes, axes: Sizes, norm: str, forward: bool) -> Tensor:
    x, normalization = _complex(x), _normalization(norm, forward)
    lengths = _lengths(x, s, axes)
    return call("aten._fft_c2c", _fitted(x, lengths), tuple(lengths), normalization, forward) if lengths else x.clone()


def _r2c(x: Tensor, s: Sizes, axes: Sizes, norm: str, forward: bool = True) -> Tensor:
    x = _inexact(x)
    lengths = _lengths(x, s, axes)
    return call("aten._fft_r2c", _fitted(x, lengths), tuple(lengths), _normalization(norm, forward), True)


def _c2r(x: Tensor, s: Sizes, axes: Sizes, norm: str, forward: bool = False) -> Tensor:
    x = _complex(x)
    if not (lengths := _lengths(x, s, axes)):
        raise ValueError("needs at least one axis")
    *_, last = lengths
    n = _check_length(2 * (x.shape[last] - 1) if s is None else lengths[last])
    x = _fitted(x, lengths | {last: n // 2 + 1})
    return call("aten._fft_c2r", x, tuple(lengths), _normalization(norm, forward), n)


@public
def fft(x: Tensor, /, n: int | None = None, axis: int = -1, norm: str = "backward") -> Tensor:
    """The discrete Fourier transform along one axis."""
    return _c2c(x, _one(n), (axis,), norm, forward=True)


@public
def ifft(x: Tensor, /, n: int | None = None, axis: int = -1, norm: str = "backward") -> Tensor:
    """The inverse of `fft`."""
    return _c2c(x, _one(n), (axis,), norm, forward=False)


@public
def fftn(x: Tensor, /, s: Sizes = None, axes: Sizes = None, norm: str = "backward") -> Tensor:
    """The discrete Fourier transform along several axes, by default all."""
    return _c2c(x, s, axes, norm, forward=True)


@public
def ifftn(x: Tensor, /, s: Sizes = None, axes: Sizes = None, norm: str = "backward") -> Tensor:
    """The inverse of `fftn`."""
    return _c2c(x, s, axes, norm, forward=False)


@public
def rfft(x: Tensor, /, n: int | None = None, axis: int = -1, norm: str = "backward") -> Tensor:
    """`fft` of real values, without the negative frequencies."""
    return _r2c(x, _one(n), (axis,), norm)


@public
def irfft(x: Tensor, /, n: int | None = None, axis: int = -1, norm: str = "backward") -> Tensor:
    """The inverse of `rfft`. `n` is the length of the result, which by default is even."""
    return _c2r(x, _one(n), (axis,), norm)


@public
def rfftn(x: Tensor, /, s: Sizes = None, axes: Sizes = None, norm: str = "backward") -> Tensor:
    """`fftn` of real values, without the negative frequencies of the last of the axes."""
    return _r2c(x, s, axes, norm)


@public
def irfftn(x: Tensor, /, s: Sizes = None, axes: Sizes = None, norm: str = "backward") -> Tensor:
    """The inverse of `rfftn`. `s` has the sizes of the result."""
    return _c2r(x, s, axes, norm)


@public
def fft2(x: Tensor, /, s: Sizes = None, axes: Sizes = (-2, -1), norm: str = "backward") -> Tensor:
    """`fftn`, by default along the last two axes."""
    return _c2c(x, s, axes, norm, forward=True)


@public
def ifft2(x: Tensor, /, s: Sizes = None, axes: Sizes = (-2, -1), norm: str = "backward") -> Tensor:
    """The inverse of `fft2`."""
    return _c2c(x, s, axes, norm, forward=False)


@public
def rfft2(x: Tensor, /, s: Sizes = None, axes: Sizes = (-2, -1), norm: str = "backward") -> Tensor:
    """`rfftn`, by default along the last two axes."""
    return _r2c(x, s, axes, norm)


@public
def irfft2(x: Tensor, /, s: Sizes = None, axes: Sizes = (-2, -1), norm: str = "backward") -> Tensor:
    """The inverse of `rfft2`."""
    return _c2r(x, s, axes, norm)


@public
def hfft(x: Tensor, /, n: int | None = None, axis: int = -1, norm: str = "backward") -> Tensor:
    """The real spectrum of a signal with Hermitian symmetry, given its first half."""
    return _c2r(call("aten.conj", x), _one(n), (axis,), norm, forward=True)


@public
def ihfft(x: Tensor, /, n: int | None = None, axis: int = -1, norm: str = "backward") -> Tensor:
    """The inverse of `hfft`."""
    return call("aten.conj_physical", _r2c(x, _one(n), (axis,), norm, forward=False))


def _frequencies(cycles: Tensor, n: int, d: float, dtype: Any) -> Tensor:
    dtype = active.get().settings.defaults.floating if dtype is None else dtypes.as_dtype(dtype)
    if not dtype.is_float:
        raise TypeError(f"the dtype must be a real float, not {dtype}")
    return (cycles.astype(dtypes.float64) / (n * as_number(d))).astype(dtype, copy=False)


@public
def fftfreq(n: int, /, d: float = 1.0, *, dtype: Any = None, device: str | None = None) -> Tensor:
    """The frequency of each element of `fft`, for `n` samples that are `d` apart."""
    n = _check_length(as_integer(n))
    count = creation.arange(n, device=device)
    return _frequencies(call("aten.where.self", count < (n + 1) // 2, count, count - n), n, d, dtype)


@public
def rfftfreq(n: int, /, d: float = 1.0, *, dtype: Any = None, device: str | None = None) -> Tensor:
    """The frequency of each element of `rfft`, for `n` samples that are `d` apart."""
    n = _check_length(as_integer(n))
    return _frequencies(creation.arange(n // 2 + 1, device=device), n, d, dtype)


def _shifted(x: Tensor, axes: int | Sizes, direction: int) -> Tensor:
    x = as_tensor(x)
    axes = range(x.ndim) if axes is None else normal_axes(as_integers(axes), x.ndim)
    return manipulation.roll(x, [direction * (x.shape[axis] // 2) for axis in axes], axes) if axes else x.clone()


@public
def fftshift(x: Tensor, /, axes: int | Sizes = None) -> Tensor:
    """A spectrum with its zero frequency moved to the middle."""
    return _shifted(x, axes, 1)


@public
def ifftshift(x: Tensor, /, axes: int | Sizes = None) -> Tensor:
    """The inverse of `fftshift`."""
    return _shifted(x, axes, -1)

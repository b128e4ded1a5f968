import numpy as np
import pytest
from frontend.checks import counted

import opweave as ow

RNG = np.random.default_rng(0)
REAL = RNG.normal(size=(4, 5, 6))
COMPLEX = REAL + 1j * RNG.normal(size=REAL.shape)
ALONG_ONE = [{}, {"n": 9, "axis": 1, "norm": "ortho"}, {"n": 3, "axis": 0, "norm": "forward"}]
ALONG_SEVERAL = [{}, {"axes": (2, 0), "norm": "ortho"}, {"s": (7, 3), "axes": (0, -2), "norm": "forward"}]


@pytest.mark.parametrize("name", [it for it in ow.fft.__all__ if not it.endswith(("freq", "shift"))])
def test_transforms(name):
    array = REAL if name.startswith(("r", "ih")) else COMPLEX
    for options in ALONG_ONE if name.endswith("fft") else ALONG_SEVERAL:
        expected = getattr(np.fft, name)(array.T.conj(), **options)
        actual = getattr(ow.fft, name)(ow.asarray(array).T.conj(), **options)
        np.testing.assert_allclose(np.asarray(actual), expected, atol=1e-12, strict=True)


@pytest.mark.parametrize("dtype", ["int32", "float16", "float32"])
def test_narrow_dtypes_are_transformed_in_single_precision(dtype):
    x = ow.arange(6, dtype=dtype)
    assert (ow.fft.fft(x).dtype, ow.fft.rfft(x).dtype, ow.fft.hfft(x).dtype) == (ow.complex64, ow.complex64, ow.float32)
    np.testing.assert_allclose(ow.fft.irfft(ow.fft.rfft(x)), range(6), atol=1e-5)


@pytest.mark.parametrize("n", [1, 6, 7])
def test_frequencies_and_shifts(n):
    for name in ("fftfreq", "rfftfreq"):
        np.testing.assert_allclose(getattr(ow.fft, name)(n, d=0.3, dtype=ow.float64), getattr(np.fft, name)(n, 0.3))
    for name in ("fftshift", "ifftshift"):
        for axes in (None, 1, (0, -1)):
            array = COMPLEX[:, :n]
            np.testing.assert_array_equal(getattr(ow.fft, name)(array, axes=axes), getattr(np.fft, name)(array, axes))


def test_a_convolution_under_jit():
    convolve = ow.jit(lambda x, y: ow.fft.irfft(ow.fft.rfft(x, 11) * ow.fft.rfft(y, 11), 11))
    for x, y in REAL[:2, :2]:
        with counted() as growth:
            np.testing.assert_allclose(convolve(x, y), np.convolve(x, y))
        assert growth["external_calls"] == 3


def test_meta():
    assert ow.fft.rfftn(ow.ones((1 << 20, 1 << 20), device="meta")).shape == (1 << 20, (1 << 19) + 1)


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: ow.fft.rfft(x), TypeError, "rfft.*complex128"),
        (lambda x: ow.fft.fft(x, n=0), ValueError, "fft: .*at least one point"),
        (lambda x: ow.fft.irfft(x[..., :1]), ValueError, "at least one point"),
        (lambda x: ow.fft.fft(x, norm="unit"), ValueError, "norm must be"),
        (lambda x: ow.fft.fftn(x, axes=(0, 0)), ValueError, "twice"),
        (lambda x: ow.fft.fftn(x, s=(2,), axes=(0, 1)), ValueError, "differ in length"),
        (lambda x: ow.fft.fft(x[0, 0, 0]), IndexError, "out of range"),
    ],
)
def test_errors(function, error, message):
    with pytest.raises(error, match=message):
        function(ow.asarray(COMPLEX))

"""Functions of complex numbers, against the C library's in a wider dtype."""

import numpy as np
import pytest

import opweave as ow

FUNCTIONS = ["sqrt", "exp", "expm1", "log", "log1p", "log2", "log10"]
FUNCTIONS += [f"{a}{name}{h}" for name in ("sin", "cos", "tan") for a in ("", "a") for h in ("", "h")]
WIDER = {"complex64": np.complex128, "complex128": np.clongdouble}
each_dtype = pytest.mark.parametrize("dtype", WIDER)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def joined(re, im, dtype):
    z = np.empty(np.broadcast(re, im).shape, dtype)
    z.real, z.imag = re, im
    return z.ravel()


def over_the_range(dtype, seed=0):
    """Few enough points for the generic kernels, so that no function is compiled."""
    info, rng = np.finfo(dtype), np.random.default_rng(seed)
    if np.finfo(WIDER[dtype]).bits == info.bits:
        pytest.skip("there is no wider dtype here")
    edge = np.log(info.max)
    marks = [0.5, 1, 1 - info.eps, 1 + info.eps, np.pi / 2, edge + 0.2, edge + 30, info.max, info.smallest_subnormal]
    sizes = np.array([*marks, *2 ** rng.uniform(info.minexp - 10, info.maxexp, 10), *np.exp(rng.normal(0, 3, 12))])
    values = rng.permutation(np.concatenate([sizes, -sizes]))
    return joined(values[:, None], values, dtype)


def assert_close(tensor, exact, ulps):
    """Relative to the size of the result. A part that overflows must be that infinity."""
    actual = np.asarray(tensor)
    info, rounded = np.finfo(actual.dtype), exact.astype(actual.dtype)
    for part in (np.real, np.imag):
        allowed = ulps * (info.eps * abs(exact) + info.smallest_subnormal)
        is_right = (part(actual) == part(rounded)) | (abs(part(actual) - part(exact)) <= allowed)
        assert is_right.all(), (np.flatnonzero(~is_right), actual[~is_right], rounded[~is_right])


def exactly(name, z):
    if name == "log1p":
        # NumPy's own rounds 1 + z.
        return np.where(abs(z) < 0.5, 2 * np.atanh(z / (2 + z)), np.log(1 + z))
    return getattr(np, name)(z)


@each_dtype
@pytest.mark.parametrize("name", [*FUNCTIONS, "abs", "sign", "reciprocal", "angle"])
def test_functions_are_accurate_over_the_whole_range(name, dtype):
    z = over_the_range(dtype)
    if name in ("exp", "expm1", "sinh", "cosh", "sin", "cos"):
        z = z[abs(z.imag if name in ("sin", "cos") else z.real) < 1.9 * np.log(np.finfo(dtype).max)]
    assert_close(getattr(ow, name)(ow.asarray(z)), exactly(name, z.astype(WIDER[dtype])), ulps=4)


@each_dtype
def test_division_does_not_overflow_on_the_way(dtype):
    z, w = over_the_range(dtype), over_the_range(dtype, seed=1)
    assert_close(ow.asarray(z) / ow.asarray(w), z.astype(WIDER[dtype]) / w, ulps=4)


@pytest.mark.parametrize("name", [*(it for it in FUNCTIONS if it != "expm1"), "abs"])
def test_infinities_nans_and_the_signs_of_zeros(name):
    values = np.array([0.0, -0.0, 0.5, -0.5, 1, -1, 4, -4, np.inf, -np.inf, np.nan])
    z = joined(values[:, None], values, "complex128")
    actual, expected = np.asarray(getattr(ow, name)(ow.asarray(z))), getattr(np, name)(z)
    # C leaves the signs open beside a NaN or an angle that is infinite. For tanh it differs from the Array API.
    is_periodic = name in ("exp", "sin", "cos", "tan", "sinh", "cosh", "tanh")
    is_signed = np.isfinite(z) if is_periodic else ~np.isnan(z)
    for part in (np.real, np.imag):
        ours, theirs = part(actual), part(expected)
        if name in ("tan", "tanh"):
            # Older C libraries lose the zero of tanh(0 + inf j).
            theirs = np.where((part(z) == 0) & np.isnan(theirs), 0, theirs)
        np.testing.assert_allclose(abs(ours), abs(theirs), rtol=1e-14)
        chosen = is_signed & ~np.isnan(theirs) & ~((name == "log1p") & (theirs == 0))
        np.testing.assert_array_equal(np.signbit(ours[chosen]), np.signbit(theirs[chosen]))


@pytest.mark.parametrize("exponent", [0, 1, 2, 7.0, -3, 0.5, -1.25, 2 - 1j, np.array([0, 2.5, 1j])[:, None]])
def test_powers(exponent):
    z = np.array([1 + 2j, -3 - 0.5j, -2, 1e-3j])
    np.testing.assert_allclose(ow.asarray(z) ** exponent, z**exponent, rtol=1e-14)
    np.testing.assert_allclose(exponent ** ow.asarray(z[:1]), exponent ** z[:1], rtol=1e-14)


def test_zeros_and_infinities_in_arithmetic():
    zero, far = ow.asarray(0j), ow.asarray(complex(np.inf, 1))
    assert [complex(z) for z in (zero**2.5, zero**zero, ow.sign(zero), 1 / far, (1 + 1j + zero) ** 2)] == [
        0,
        1,
        0,
        0,
        2j,
    ]
    assert [complex(z) for z in (far * 2, far / 2, (1 - 1j) / zero)] == [
        complex(np.inf, im) for im in (2, 0.5, -np.inf)
    ]
    assert complex(ow.expm1(-far)) == complex(ow.sign(-far)) == -1


def test_fused_kernels_give_the_same_bits():
    z = ow.asarray(over_the_range("complex64"))
    with ow.context(fuse="always"):
        fused = np.asarray(ow.tanh(z))
    np.testing.assert_array_equal(fused.view("float32"), np.asarray(ow.tanh(z)).view("float32"))

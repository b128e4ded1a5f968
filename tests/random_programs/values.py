"""The dtypes of random programs, and their inputs."""

import ml_dtypes
import numpy as np

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
HALVES = ["float16", "bfloat16"]
DTYPES = ["bool", *INTEGERS, *HALVES * 2, *["float32"] * 9, *["float64"] * 4, "complex64", "complex128"]
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)


class Unsuitable(Exception):
    """The line has no single right answer, or is too much work."""


def require(condition):
    if not condition:
        raise Unsuitable


def kind_of(dtype):
    return "f" if dtype == BFLOAT16 else dtype.kind


def widened(x):
    return x.astype(np.float32) if x.dtype in (np.float16, BFLOAT16) else x


def magnitude(x):
    """The largest absolute value that is not NaN."""
    x = widened(x) if kind_of(x.dtype) in "fc" else x.astype(np.float64)
    return float(np.fmax.reduce(abs(x), axis=None, initial=0))


def is_whole(x):
    return kind_of(x.dtype) not in "fc" or not (abs((x := widened(x)) - np.round(x)) > 0).any()


def data(seed, shape, dtype):
    """Small whole numbers, unless the seed is a multiple of 4."""
    rng = np.random.default_rng(seed)
    if dtype == "bool":
        return np.asarray(rng.random(shape) < (0.5, 0.02, 0.98)[seed % 3])
    if dtype.startswith("complex"):
        return np.asarray(rng.integers(-3, 4, shape) + 1j * rng.integers(-3, 4, shape), dtype)
    if seed % 4 == 0 and dtype in INTEGERS:
        return np.asarray(rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True))
    if seed % 8 == 0:
        return np.asarray(np.where(rng.random(shape) < 0.02, np.nan, rng.standard_normal(shape)), dtype)
    if seed % 4 == 0:
        return np.asarray(rng.standard_normal(shape), dtype)
    return np.asarray(rng.integers(0 if dtype[0] == "u" else -5, 6, shape, np.int8)).astype(dtype)


def positions(seed, shape, extent):
    require(extent > 0)
    return np.asarray(np.random.default_rng(seed).integers(-extent * (seed % 2), extent, shape))

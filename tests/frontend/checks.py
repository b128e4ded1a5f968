"""What the tests of the front end and the runtime share."""

import contextlib

import numpy as np

import opweave as ow

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
FLOATS = ["float32", "float64"]
DTYPES = ["bool", *INTEGERS, *FLOATS]


def assert_same(tensor, expected, label=""):
    """The same dtype, shape and bits, but for which NaN it is."""
    actual, expected = np.asarray(tensor), np.asarray(expected)
    np.testing.assert_array_equal(actual, expected, err_msg=label, strict=True)
    if expected.dtype.kind == "f":
        np.testing.assert_array_equal(*(np.signbit(x) & (x == 0) for x in (actual, expected)), err_msg=label)


def special_values(dtype):
    if dtype == "bool":
        return np.array([False, True])
    if dtype in INTEGERS:
        info = np.iinfo(dtype)
        values = [0, 1, 2, 3, 7, 64, 100, -1, -2, -7, info.min, info.min + 1, info.max - 1, info.max]
        return np.array([value for value in values if value >= info.min], dtype)
    info = np.finfo(dtype)
    values = [0, 0.1, 0.5, 1, 1.5, 2.5, 3, 7, 1e9, info.max, info.tiny, info.smallest_subnormal, np.inf]
    return np.array([*values, *(-float(value) for value in values), np.nan], dtype)


def stored(array):
    tensor = ow.asarray(array)
    ow.evaluate(tensor)
    return tensor


@contextlib.contextmanager
def counted():
    """Gives a dict that holds, after the block, how much each counter grew."""
    before, growth = ow.stats(), {}
    yield growth
    growth.update({name: value - before[name] for name, value in ow.stats().items()})

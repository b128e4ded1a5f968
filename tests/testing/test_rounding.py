"""Every rounding mode, against exact fractions."""

import itertools
import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from ptx_harness import edge_values, kernel_of, run, same_bits

COUNT = 384
FLOATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}
DTYPES = {**FLOATS, "s16": np.int16, "u32": np.uint32, "s64": np.int64, "u64": np.uint64}
TO_INTEGER = {"rn": round, "rz": math.trunc, "rm": math.floor, "rp": math.ceil}
OPERATIONS = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "fma": lambda a, b, c: a * b + c,
    "div": lambda a, b: a / b,
    "rcp": lambda a: 1 / a,
}


def apply(mnemonic, result_dtype, inputs):
    """Runs one instruction on each column of the inputs."""
    slots = np.zeros((COUNT, 4), np.uint64)
    slots[:, 1 : 1 + len(inputs)] = inputs.view(f"uint{8 * inputs.itemsize}").T
    in_bits, out_bits = 8 * inputs.itemsize, 8 * np.dtype(result_dtype).itemsize
    sources = [f"%x{index}" for index in range(len(inputs))]
    body = f""".reg .b{in_bits} %x<3>; .reg .b{out_bits} %y;
        mad.wide.u32 %d0, %t, 32, %base;
        {" ".join(f"ld.global.b{in_bits} {name}, [%d0+{8 + 8 * index}];" for index, name in enumerate(sources))}
        {mnemonic} %y, {", ".join(sources)};
        st.global.b{out_bits} [%d0], %y;"""
    run(kernel_of(body), slots, block=COUNT)
    return slots[:, 0].astype(f"uint{out_bits}").view(result_dtype)


def rounded(exact, dtype, mode):
    limits, sign = ml_dtypes.finfo(dtype), 1 if exact > 0 else -1
    exponent = exact.numerator.bit_length() - exact.denominator.bit_length()
    exponent -= abs(exact) < Fraction(2) ** exponent
    unit = Fraction(2) ** (max(exponent, limits.minexp) - limits.nmant)
    magnitude = abs(TO_INTEGER[mode](exact / unit) * unit)
    if magnitude > float(limits.max):
        magnitude = math.inf if mode in ("rn", "rp" if sign > 0 else "rm") else limits.max
    return sign * float(magnitude)


def expected_result(function, operands, dtype, mode):
    with np.errstate(all="ignore"):
        nearest = function(*np.array(operands, np.float64))
    try:
        exact = function(*map(Fraction, operands))
    except (ValueError, OverflowError, ZeroDivisionError):
        # A fused product that would overflow by itself does not disturb an infinite addend.
        return operands[2] if len(operands) == 3 and all(map(math.isfinite, operands[:2])) else nearest
    if exact == 0:
        return nearest
    return rounded(exact, dtype, mode)


def columns(inputs):
    with np.errstate(invalid="ignore"):
        return (inputs if inputs.dtype.kind in "iu" else inputs.astype(np.float64)).T.tolist()


@pytest.mark.parametrize(
    ("operation", "type", "mode"),
    [
        *itertools.product(OPERATIONS, ("f32", "f64"), TO_INTEGER),
        *itertools.product(("add", "mul", "fma"), ("f16", "bf16"), ["rn"]),
    ],
)
def test_arithmetic(operation, type, mode):
    function, dtype = OPERATIONS[operation], np.dtype(DTYPES[type])
    inputs = edge_values(dtype, function.__code__.co_argcount, COUNT)
    expected = [expected_result(function, column, dtype, mode) for column in columns(inputs)]
    if mode == "rm" and operation in ("add", "sub"):
        # A sum that is exactly zero is -0 in this mode, unless both terms are +0.
        expected = [-function(-a, -b) if value == 0 else value for value, (a, b) in zip(expected, columns(inputs))]
    actual = apply(f"{operation}.{mode}.{type}", dtype, inputs)
    assert same_bits(actual, np.array(expected).astype(dtype))


@pytest.mark.parametrize("type", ["f32", "f64"])
def test_directed_square_roots_enclose_the_root(type):
    inputs = abs(edge_values(np.dtype(DTYPES[type]), 1, COUNT))
    inputs[~np.isfinite(inputs)] = 4
    below, above = (apply(f"sqrt.{mode}.{type}", inputs.dtype, inputs) for mode in ("rm", "rp"))
    for x, low, high in zip(*(map(Fraction, array.tolist()) for array in (inputs[0], below, above))):
        assert low**2 < x < high**2 or low**2 == x == high**2
    assert (above <= np.nextafter(below, np.inf)).all()


@pytest.mark.parametrize("mode", TO_INTEGER)
@pytest.mark.parametrize("result", FLOATS)
def test_conversions_to_floats(result, mode):
    dtype = np.dtype(DTYPES[result])
    for source in DTYPES:
        inputs = edge_values(np.dtype(DTYPES[source]), 1, COUNT)
        if source not in FLOATS or inputs.itemsize > dtype.itemsize:
            expected = [expected_result(lambda a: a, column, dtype, mode) for column in columns(inputs)]
            assert same_bits(apply(f"cvt.{mode}.{result}.{source}", dtype, inputs), np.array(expected).astype(dtype))


@pytest.mark.parametrize("mode", TO_INTEGER)
@pytest.mark.parametrize("source", FLOATS)
def test_conversions_to_integers_saturate(source, mode):
    inputs = edge_values(np.dtype(DTYPES[source]), 1, COUNT)
    for result in DTYPES.keys() - FLOATS:
        limits = np.iinfo(DTYPES[result])
        from_nan = (limits.min or limits.max // 2 + 1) if "64" in source + result else 0
        expected = [
            from_nan if math.isnan(x) else TO_INTEGER[mode](min(max(x, limits.min), limits.max))
            for (x,) in columns(inputs)
        ]
        assert apply(f"cvt.{mode}i.{result}.{source}", DTYPES[result], inputs).tolist() == expected

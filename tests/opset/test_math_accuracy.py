"""The math functions against NumPy and mpmath, through compiled kernels."""

import math
import runpy
from pathlib import Path
from types import SimpleNamespace

import mpmath
import numpy as np
import pytest

from opweave.opset.instruction_set import FUNCTIONS
from opweave.opset.rules.math import EXPANSIONS

measure = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "tools" / "measure_ulp.py")))

MAX_ULP = 4
TIGHTER_ULP = {"exp": 2, "log": 2, "pow": 1}

each_dtype = pytest.mark.parametrize("dtype", measure.DTYPES)
each_function = pytest.mark.parametrize("name", FUNCTIONS)


def evaluate(name, dtype, *arguments):
    return measure.evaluate(name, *(np.array(argument, dtype) for argument in arguments))


def special_values(dtype):
    info = np.finfo(dtype)
    overflow = math.log(info.max)
    magnitudes = [0, info.smallest_subnormal, info.tiny, 0.5, 1 - info.epsneg, 1, 1 + info.eps, 2, 2.5, 3, 1e9]
    # exp overflows near the first of these, and sinh and cosh between the other two.
    magnitudes += [overflow - 0.01, overflow + 0.69, overflow + 0.7]
    magnitudes += [2**info.nmant + 1, info.max, np.inf, np.nan]
    values = np.array(magnitudes, dtype)
    return np.concatenate([values, -values])


def test_every_function_has_an_expansion():
    assert EXPANSIONS.keys() == FUNCTIONS.keys()


@each_dtype
@each_function
def test_error_is_bounded_over_the_whole_range(name, dtype):
    assert measure.worst_error(name, dtype, count=2000, exact_count=300) <= TIGHTER_ULP.get(name, MAX_ULP)


@each_dtype
@each_function
def test_special_values_match_numpy(name, dtype):
    arguments = [grid.ravel() for grid in np.meshgrid(*[special_values(dtype)] * FUNCTIONS[name].arity)]
    actual, expected = measure.evaluate(name, *arguments), measure.reference(name, *arguments)
    assert measure.ulp_errors(actual, expected).max() <= MAX_ULP
    np.testing.assert_array_equal(actual[expected == 0], 0)
    is_number = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(actual[is_number]), np.signbit(expected[is_number]))


@each_dtype
@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("exp", [0, -1e9, -np.inf], [1, 0, 0]),
        ("expm1", [-50, -np.inf], [-1, -1]),
        ("cos", [0, 1e-20, math.pi], [1, 1, -1]),
        ("sin", [math.pi / 2], [1]),
        ("cosh", [0], [1]),
        ("tanh", [20, -1e9, np.inf], [1, -1, 1]),
        ("erf", [6, -1e9, np.inf], [1, -1, 1]),
    ],
)
def test_landmarks_are_exact(name, arguments, expected, dtype):
    np.testing.assert_array_equal(evaluate(name, dtype, arguments), expected)


@each_dtype
def test_powers_of_the_base_are_exact(dtype):
    info = np.finfo(dtype)
    twos = np.arange(info.minexp - info.nmant, info.maxexp)
    np.testing.assert_array_equal(evaluate("log2", dtype, np.ldexp(1.0, twos)), twos)
    np.testing.assert_array_equal(evaluate("pow", dtype, np.full(twos.size, 2), twos), np.ldexp(1.0, twos))
    tens = [k for k in range(30) if 5**k < 2 ** (info.nmant + 1)]
    np.testing.assert_array_equal(evaluate("log10", dtype, [float(10**k) for k in tens]), tens)


@each_dtype
def test_representable_integer_powers_are_exact(dtype):
    limit = 2 ** (np.finfo(dtype).nmant + 1)
    cases = [(x, y, x**y) for x in range(-300, 301) for y in range(40) if abs(x**y) <= limit]
    x, y, expected = zip(*cases)
    np.testing.assert_array_equal(evaluate("pow", dtype, x, y), expected)


@each_dtype
def test_first_power_is_the_base(dtype):
    (x,) = measure.sample("exp", dtype, 2000)
    np.testing.assert_array_equal(measure.evaluate("pow", x, np.ones_like(x)), x)


@each_dtype
@pytest.mark.parametrize(("name", "peak"), [("sin", math.pi / 2), ("cos", 0.0), ("tanh", None), ("erf", None)])
def test_magnitude_never_exceeds_one(name, peak, dtype):
    sweep = np.linspace(-1, 1, 100_001)
    x = 25 * sweep if peak is None else peak + 2 * math.sqrt(np.finfo(dtype).eps) * sweep
    assert abs(evaluate(name, dtype, x)).max() == 1


@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
@pytest.mark.parametrize(("dtype", "x"), [("float32", 16367173 * 2.0**72), ("float64", 6381956970095103 * 2.0**797)])
def test_the_angles_closest_to_a_quarter_turn_survive_reduction(name, dtype, x):
    expected = float(getattr(mpmath, name)(x))
    assert measure.ulp_errors(evaluate(name, dtype, [x]), np.array([expected])).max() <= MAX_ULP


@each_dtype
@pytest.mark.parametrize("name", ["log", "log1p", "pow", "sin", "hypot"])
def test_a_rare_neighbour_does_not_change_a_result(name, dtype):
    x = np.linspace(0.1, 9, 256, dtype=dtype)
    mixed = x.copy()
    mixed[1::2] = np.inf
    alone, together = (measure.evaluate(name, *[values] * FUNCTIONS[name].arity) for values in (x, mixed))
    np.testing.assert_array_equal(alone[::2], together[::2])

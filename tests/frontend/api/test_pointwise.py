"""Every pointwise function against NumPy, on every pair of special values."""

import math
import operator

import numpy as np
import pytest
from frontend.checks import DTYPES, FLOATS, INTEGERS, assert_same, special_values

import opweave as ow

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

ANY = """add multiply maximum minimum equal not_equal less less_equal greater greater_equal logical_and logical_or
    logical_xor logical_not abs isnan isinf isfinite signbit floor ceil trunc"""
NUMBERS = "subtract floor_divide remainder fmod negative positive sign square round"
BITS = "bitwise_and bitwise_or bitwise_xor bitwise_invert"
ONLY_INTEGERS = "bitwise_left_shift bitwise_right_shift"
ONLY_FLOATS = "divide sqrt reciprocal copysign"
MATH = "exp expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh atan2 hypot"


def pairs(dtype):
    return [grid.ravel() for grid in np.meshgrid(*[special_values(dtype)] * 2)]


def apply(library, name, operands):
    return getattr(library, name)(*operands[: getattr(getattr(np, name), "nin", 1)])


@pytest.mark.parametrize("dtype", DTYPES)
def test_exact_functions_give_numpys_bits(each_path, dtype):
    groups = (
        [BITS] if dtype == "bool" else [NUMBERS, ONLY_FLOATS] if dtype in FLOATS else [NUMBERS, BITS, ONLY_INTEGERS]
    )
    a, b = arrays = pairs(dtype)
    x, y = tensors = [ow.asarray(array) for array in arrays]
    results = {name: apply(ow, name, tensors) for name in " ".join([ANY, *groups]).split()}
    chosen, clipped = ow.where(x < y, y, x), ow.clip(x, y, x)
    ow.evaluate(results, chosen, clipped)
    for name, result in results.items():
        if name in ("maximum", "minimum"):  # which of two zeros NumPy gives depends on the CPU
            np.testing.assert_array_equal(result, apply(np, name, arrays), err_msg=name)
        else:
            assert_same(result, apply(np, name, arrays), name)
    assert_same(chosen, np.where(a < b, b, a))
    np.testing.assert_array_equal(clipped, np.minimum(np.maximum(a, b), a))


def check_math(dtype):
    result_dtype = dtype if dtype in FLOATS else "float32"
    a, _ = arrays = [array.astype(result_dtype).astype("float64") for array in pairs(dtype)]
    x, _ = tensors = [ow.asarray(array) for array in pairs(dtype)]
    names = [*MATH.split(), *ONLY_FLOATS.split(), "logaddexp", *["pow"] * (dtype in FLOATS)]
    results = {name: (apply(ow, name, tensors), apply(np, name, arrays)) for name in names}
    results["erf"] = ow.erf(x), np.vectorize(math.erf)(a)
    results["rsqrt"] = ow.rsqrt(x), 1 / np.sqrt(a)
    results["sigmoid"] = x.sigmoid(), 1 / (1 + np.exp(-a))
    ow.evaluate([result for result, _ in results.values()])
    info = np.finfo(result_dtype)
    for name, (result, expected) in results.items():
        # Near its zeros logaddexp is a difference, here as in NumPy, so its error there is absolute.
        floor = info.eps / 2 if name == "logaddexp" else info.tiny
        np.testing.assert_allclose(
            np.asarray(result), expected.astype(result_dtype), 4 * info.eps, floor, err_msg=name, strict=True
        )


@pytest.mark.parametrize("dtype", FLOATS)
def test_math_functions(each_path, dtype):
    check_math(dtype)


@pytest.mark.parametrize("dtype", ["bool", *INTEGERS])
def test_math_functions_take_integers_to_the_default_float(dtype):
    check_math(dtype)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_powers_wrap(dtype):
    a, b = pairs(dtype)
    b = np.maximum(b, 0)
    with ow.context(fuse="always"):
        assert_same(ow.asarray(a) ** ow.asarray(b), a**b)


def test_special_exponents_agree_with_pow(each_path):
    a = special_values("float32")
    results = {exponent: ow.asarray(a) ** exponent for exponent in (0, 1, 2, 3, -1, 0.5, -0.5, 2.0, 1.5)}
    ow.evaluate(results)
    for exponent, result in results.items():
        expected = np.array([np.float64(x) ** np.float64(exponent) for x in a]).astype("float32")
        np.testing.assert_allclose(result, expected, rtol=3e-7, err_msg=str(exponent))


def test_casts_in_range_give_numpys_bits(each_path):
    cases = {}
    for source in DTYPES:
        values = special_values(source)
        for target in DTYPES if each_path != "unfused" else ["bool", "int16", "float32"]:
            a = values
            if source in FLOATS and target in INTEGERS:
                a = np.where((values >= np.iinfo(target).min) & (values <= np.iinfo(target).max), values, 0)
            cases[f"{source} to {target}"] = ow.asarray(a).astype(target), a.astype(target)
    ow.evaluate([result for result, _ in cases.values()])
    for label, (result, expected) in cases.items():
        assert_same(result, expected, label)


@pytest.mark.parametrize(("dtype", "number"), [("float32", 0.1), ("int8", -7), ("uint64", 2**63 + 1)])
def test_operators_take_a_number_on_either_side(each_path, dtype, number):
    a = special_values(dtype)
    x = ow.asarray(a)
    functions = [getattr(operator, name) for name in ("add", "sub", "mul", "floordiv", "mod", "lt", "ge", "eq")]
    # Twice, since a repeated call takes another path.
    for _ in range(2):
        results = [(f(x, number), f(number, x)) for f in functions]
        ow.evaluate(results)
        for f, (forward, reflected) in zip(functions, results):
            assert_same(forward, f(a, number), f.__name__)
            assert_same(reflected, f(number, a), f.__name__)


def test_a_chain_is_neither_contracted_nor_reassociated(each_path):
    def chain(xp, a, b, c):
        return (a * b + c - a) / 3 + xp.sqrt(abs(b)) + 1e4 - 1e4

    arrays = np.random.default_rng(0).standard_normal((3, 100_003), "float32")
    assert_same(chain(ow, *map(ow.asarray, arrays)), chain(np, *arrays))


def test_activations(each_path):
    a = np.linspace(-4, 4, 17)
    x = ow.asarray(a)
    exact = a * (1 + np.vectorize(math.erf)(a / math.sqrt(2))) / 2
    assert_same(x.relu(), np.maximum(a, 0))
    np.testing.assert_allclose(ow.ops.aten.gelu(x), exact, atol=1e-14)
    np.testing.assert_allclose(ow.ops.aten.gelu(x, approximate="tanh"), exact, atol=1e-3)


def test_a_number_is_true_unless_it_is_zero(each_path):
    x = ow.asarray([True, False])
    assert [ow.logical_and(x, number).tolist() for number in (256, 0.5, 0)] == [[True, False]] * 2 + [[False] * 2]

"""Small stored arrays, on which the native entry calls NumPy's inner loops itself. It must have NumPy's every bit."""

import itertools
import operator
import random
import sys
import warnings

import numpy
import pytest

import opweave.numpy as np

DTYPES = ["f8"] * 6 + ["f4", "f4", "i8", "i8", "i4", "u1", "?", "c16", "f2", ">f8", "q", "u8"]
NUMBERS = [2, -1, 0, 300, 2**63, 2**70, 0.5, 1e300, True, 1j, *(numpy.dtype(it).type(3) for it in ("f8", "f4", "i8"))]
ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "and_", "or_", "xor", "lshift"]
UFUNCS = ["maximum", "minimum", "copysign", "logical_and", "fmod", "less", "subtract", "gcd", "ldexp", "heaviside"]
UFUNCS += ["sqrt", "absolute", "isnan", "floor", "sign", "conjugate", "reciprocal", "logical_not", "square", "cbrt"]
TRIALS = 3000


def memory(draw, dtype):
    values = numpy.random.default_rng(draw.getrandbits(32)).standard_normal(40_000) * 9
    if numpy.dtype(dtype).kind == "f" and draw.random() < 0.2:
        values[::7] = draw.choice([0.0, -0.0, numpy.inf, numpy.nan])
    return (values.round().astype("i8") if numpy.dtype(dtype).kind in "iub" else values).astype(dtype)


def viewer(draw, shape):
    """A function that gives a view of that shape of a long vector."""
    steps = [draw.choice([1, 1, 1, 1, 2, -1]) for _ in shape]
    order = draw.sample(range(len(shape)), len(shape)) if draw.random() < 0.15 else list(range(len(shape)))
    whole = [shape[axis] * abs(step) + draw.choice([0, 0, 1]) for axis, step in zip(order, steps)]
    key = (*(slice(None, None, step) for step in steps), ...)
    start = draw.choice([0, 0, 1, 5])

    def view(vector):
        stepped = vector[start : start + int(numpy.prod(whole))].reshape(whole)[key]
        return stepped[(*(slice(shape[axis]) for axis in order), ...)].transpose(numpy.argsort(order).tolist())

    return view


def some_shape(draw):
    rank = draw.choice([0, 1, 1, 2, 2, 2, 3, 4])
    return [
        draw.choice([0, *[1, 2, 3, 4] * 5, *[7, 9, 13] * 5 * (rank < 4), *[90] * 5 * (rank < 3)]) for _ in range(rank)
    ]


def partner(draw, shape):
    return [it if draw.random() < 0.75 else draw.choice([1, 1, 1, 1, 2]) for it in shape[draw.choice([0, 0, 1]) :]]


def outcome(xp, call, vectors):
    """Everything that a program could see of a call."""
    vectors = [xp.array(it) for it in vectors]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = call(xp, *vectors)
        except (TypeError, ValueError, OverflowError, IndexError, FloatingPointError) as error:
            return type(error)
    if (array := numpy.asarray(result)).dtype == object:
        return array.tolist()
    steps = [step for step, extent in zip(array.strides, array.shape) if extent > 1 and array.size]
    # Which of two NaNs comes out depends on the length of the loop, in NumPy too.
    bits = [
        numpy.where(numpy.isnan(it), it.dtype.type(0), it).tobytes() for it in (array, *map(numpy.asarray, vectors))
    ]
    # Our own loops for these give no warning.
    messages = [str(it.message).split(" encountered in ") for it in caught]
    kinds = {it[0] for it in messages if it[-1] not in ("remainder", "floor_divide", "fmod") or array.dtype.kind != "f"}
    return isinstance(result, xp.ndarray), array.dtype, array.shape, steps, kinds, numpy.isnan(array).tobytes(), bits


def elementwise(draw):
    shape, dtype = some_shape(draw), draw.choice(DTYPES)
    first, second, third = viewer(draw, shape), viewer(draw, partner(draw, shape)), viewer(draw, shape)
    number, is_aliased = draw.choice(NUMBERS) if draw.random() < 0.35 else None, draw.random() < 0.3
    form, is_swapped = draw.choice(["operator", "in place", "ufunc", "out", "power"]), draw.random() < 0.3
    name = draw.choice(UFUNCS if form in ("ufunc", "out") else ARITHMETIC + ["lt", "eq", "neg"] * (form == "operator"))
    exponent, errors = draw.choice([0, 1, 2, 0.5, 1.5]), draw.choice(["warn", "warn", "raise"])

    def call(xp, u, v):
        a, b = first(u), second(u if is_aliased else v) if number is None else number
        operands = [b, a] if is_swapped and form != "in place" and name != "neg" else [a, b]
        with xp.errstate(all=errors):
            if form == "power":
                return a**exponent
            if form in ("ufunc", "out"):
                function = getattr(xp, name)
                return function(*operands[: function.nin], **{"out": third(u)} if form == "out" else {})
            function = getattr(operator, f"i{name.strip('_')}" if form == "in place" else name)
            return function(*operands[: 2 - (name == "neg")])

    return (form, name, number), call, [memory(draw, it) for it in (dtype, draw.choice([dtype] * 40 + DTYPES))]


def reduction(draw):
    view, name = viewer(draw, some_shape(draw)), draw.choice(["sum", "sum", "mean", "prod", "max", "min", "any", "all"])
    axis, options = draw.choice([None, None, 0, 0, 1, -1, -2, 2, 2**70]), draw.choice([{}, {}, {"keepdims": True}])
    args, options = ((axis,), options) if draw.random() < 0.5 else ((), options | {"axis": axis})
    is_method = draw.random() < 0.5

    def call(xp, u):
        result = getattr(view(u), name)(*args, **options) if is_method else getattr(xp, name)(view(u), *args, **options)
        return result + 0 if name in ("max", "min") else result  # Either zero may win.

    return (name, axis, options), call, [memory(draw, draw.choice(DTYPES))]


def product(draw):
    m, k, n = (draw.choice([0, 1, 1, 2, 3, 3, 4, 9, 20]) for _ in range(3))
    first, second = (
        viewer(draw, [m, k][draw.random() < 0.3 :]),
        viewer(draw, [k + (draw.random() < 0.05), n][: draw.choice([1, 2, 2])]),
    )
    dtype = draw.choice(DTYPES)
    return (m, k, n), lambda xp, u, v: first(u) @ second(v), [memory(draw, dtype), memory(draw, dtype)]


def usual_case(draw):
    shape = draw.choice([[3], [3], [1, 1], [4, 4], [draw.randrange(20)], some_shape(draw)])
    first, second, shift, axis = viewer(draw, shape), viewer(draw, shape), draw.randrange(-9, 9), draw.randrange(-2, 3)
    calls = ["linalg.norm(a)", "linalg.norm(a, axis=axis)", "cross(a, b)", "diff(a)", "diff(a, axis=axis)"]
    calls += ["linalg.inv(a)", "linalg.inv(a * 0)", "linalg.solve(a, b[0])", "array([a, a])"]
    text = draw.choice([*calls, "outer(a, b)", "roll(a, shift)", "roll(a, shift, axis)", "roll(a, shift, axis=axis)"])

    def call(xp, u, v):
        return eval(f"xp.{text}", {"xp": xp, "a": first(u), "b": second(v)[..., :9], "shift": shift, "axis": axis})

    return text, call, [memory(draw, draw.choice(DTYPES)) for _ in range(2)]


@pytest.mark.parametrize("kind", [elementwise, reduction, product, usual_case])
def test_a_drawn_call_is_numpys(kind):
    results = 0
    for seed in range(TRIALS):
        label, call, vectors = kind(random.Random(seed))
        expected = outcome(numpy, call, vectors)
        is_same = outcome(np, call, vectors) == expected
        assert is_same, (seed, label)
        results += type(expected) is tuple
    assert results > TRIALS // 2


@pytest.mark.filterwarnings("ignore")
def test_every_ufunc_of_numbers_is_numpys():
    numbers = [3, 0.5, True, 1j, numpy.int8(2), numpy.float32(2)]
    for function in {it for it in vars(numpy).values() if isinstance(it, numpy.ufunc) and it.nout == 1}:
        for operands in itertools.product(numbers, repeat=function.nin):
            try:
                expected = function(*operands)
            except (TypeError, ValueError) as error:
                with pytest.raises(type(error)):
                    getattr(np, function.__name__)(*operands)
                continue
            found = getattr(np, function.__name__)(*operands)
            assert type(found) is type(expected), (function, operands)
            numpy.testing.assert_allclose(found, expected, 4 * numpy.finfo(numpy.result_type(found, 1.0)).eps)


def test_numpys_unary_loops_are_not_given_a_strided_result():
    """With one, `negative` and `isfinite` are wrong in NumPy 2.2 to 2.4."""
    values = numpy.arange(800.0).reshape(100, 8)
    x = np.array(values)
    assert (-x[:, :3]).tolist() == (0 - values[:, :3]).tolist() and np.isfinite(x[:, :3]).all()


def test_no_python_runs_and_no_reference_leaks():
    x, number, frames = np.ones((5, 9)), 1234.5, []

    def work():
        y = x[:, 1:] * number + np.exp(x[:, :-1]) ** 3
        y += number
        np.maximum(y, number, out=y)
        return (y @ y[0]).sum() + np.mean(y, axis=0).max() + (y < number).any()

    work(), work()
    watched = [x, number, x.dtype, numpy.dtype(bool)]
    before = list(map(sys.getrefcount, watched))
    sys.setprofile(lambda frame, event, _: event == "call" and frames.append(frame.f_code.co_name))
    try:
        for _ in range(100):
            work()
    finally:
        sys.setprofile(None)
    assert set(frames) == {"work"}
    assert list(map(sys.getrefcount, watched)) == before

import itertools
import math
import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opweave.opset.types import expr, indexing
from opweave.opset.types.expr import evaluate, symbol

NAMES = "ijn"
i, j, n = map(symbol, NAMES)
repeatable = settings(derandomize=True, deadline=None, database=None)

# A tree is a number, a name, or a function and two trees.
_SYMBOLIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "min": expr.minimum}
_SYMBOLIC |= {"floor": expr.floor_div, "ceil": expr.ceil_div}
_CONCRETE = _SYMBOLIC | {"min": min, "floor": operator.floordiv, "ceil": lambda a, b: -(-a // b)}
_positive = st.integers(1, 6) | st.sampled_from(NAMES)
_divisors = _positive | st.tuples(st.sampled_from("+*"), _positive, _positive)
trees = st.recursive(
    st.integers(-4, 6) | st.sampled_from(NAMES),
    lambda inner: (
        st.tuples(st.sampled_from(["+", "-", "*", "min"]), inner, inner)
        | st.tuples(st.sampled_from(["floor", "ceil"]), inner, _divisors)
    ),
    max_leaves=8,
)
points = st.fixed_dictionaries({name: st.integers(1, 9) for name in NAMES})


def fold(tree, functions, values):
    if isinstance(tree, tuple):
        return functions[tree[0]](*(fold(operand, functions, values) for operand in tree[1:]))
    return values.get(tree, tree)


def built(tree):
    return fold(tree, _SYMBOLIC, {name: symbol(name) for name in NAMES})


@repeatable
@given(trees, points)
def test_arithmetic_agrees_with_integers(tree, point):
    assert evaluate(built(tree), point) == fold(tree, _CONCRETE, point)
    assert expr.substitute(built(tree), point) == fold(tree, _CONCRETE, point)


@repeatable
@given(trees, _divisors, points)
def test_substitution_is_simultaneous(tree, other, point):
    swapped = expr.substitute(built(tree), {"i": built(other), "j": i})
    moved = point | {"i": fold(other, _CONCRETE, point), "j": point["i"]}
    assert evaluate(swapped, point) == fold(tree, _CONCRETE, moved)


@repeatable
@given(trees)
def test_text_reads_back(tree):
    size = built(tree)
    assert expr.parse(str(size)) == size
    assert hash(expr.parse(str(size))) == hash(size)


@repeatable
@given(trees, points)
def test_coefficient_is_the_step(tree, point):
    size = built(tree)
    step = expr.coefficient(size, "i")
    if step is None:
        assert "i" in expr.symbols_of(size)
    else:
        assert "i" not in expr.symbols_of(step)
        assert evaluate(size, point | {"i": point["i"] + 1}) - evaluate(size, point) == evaluate(step, point)


@repeatable
@given(trees, points)
def test_upper_bound_holds(tree, point):
    bound = expr.upper_bound(built(tree))
    assert bound is None or fold(tree, _CONCRETE, point) <= bound


def test_constant_results_are_plain_integers():
    results = [i - i, (i + 1) * (i - 1) - i * i, expr.floor_div(6 * n, 3 * n), expr.minimum(i + 2, i) - i]
    assert results == [0, -1, 2, 0]
    assert {type(result) for result in results} == {int}


def test_nesting():
    assert [expr.nesting(expr.parse(text)) for text in ("3", "i*j", "div(i, 2)", "1 + min(n, div(i, 2))")] == [
        0,
        0,
        1,
        2,
    ]


def test_exact_division():
    assert expr.exact_div(4 * i * n + 2 * n, 2 * n) == 2 * i + 1
    assert [expr.exact_div(4 * i + 1, 2), expr.exact_div(i, n), expr.exact_div(i, 0)] == [None] * 3


@pytest.mark.parametrize("text", ["", "i +", "i j", "div(i)", "div(i, 0)", "(i)", "1.5", "min(i, " * 99])
def test_bad_text_is_refused(text):
    with pytest.raises(ValueError, match=r"expression|divisor"):
        expr.parse(text)


def shapes_of(count):
    extents = [extent for extent in range(1, count + 1) if count % extent == 0]
    shapes = (shape for rank in range(4) for shape in itertools.product(extents, repeat=rank))
    return [shape for shape in shapes if math.prod(shape) == count]


def picked(index, shape, sizes):
    """The source index for each element of a view, in row-major order."""
    names = indexing.dim_names(len(shape))
    return [tuple(evaluate(part, sizes | dict(zip(names, at))) for part in index) for at in np.ndindex(shape)]


@pytest.mark.parametrize("count", [1, 7, 12])
def test_reshape_keeps_row_major_order(count):
    for source, target in itertools.product(shapes_of(count), repeat=2):
        assert picked(indexing.reshape(source, target), target, {}) == list(np.ndindex(source)), (source, target)


def test_symbolic_reshape_keeps_row_major_order():
    sizes = {"i": 2, "j": 3, "n": 6}
    shapes = [(i, j, 4), (n, 4), (4, n), (i, 1, 4 * j), (j, i, 2, 2), (24,), (i, n, i), (2, j, 4)]
    for pair in itertools.product(shapes, repeat=2):
        source, target = (tuple(evaluate(extent, sizes) for extent in shape) for shape in pair)
        assert picked(indexing.reshape(*pair), target, sizes) == list(np.ndindex(source)), pair


def test_reshape_divides_only_where_it_merges():
    d0, d1, d2 = map(indexing.dim, range(3))
    assert indexing.reshape((n, 6), (n, 2, 3)) == (d0, 3 * d1 + d2)
    assert indexing.reshape((2, 3, n), (6, n))[2] == d1


@pytest.mark.parametrize("shape", [(n,), (3, 4), (n, 1, j), (2, n, 5, j)])
def test_flatten_cancels_unflatten(shape):
    assert indexing.flatten(indexing.unflatten(i, shape), shape) == i


@pytest.mark.parametrize("source", [(), (1,), (4,), (3, 1), (2, 1, 4), (2, 3, 4)])
def test_broadcast_agrees_with_numpy(source):
    x, target = np.arange(math.prod(source)).reshape(source), (2, 3, 4)
    elements = [x[at] for at in picked(indexing.broadcast(source, target), target, {})]
    assert elements == np.broadcast_to(x, target).ravel().tolist()


def _random_view(rng, x):
    """A view of the array `x`, and its index map."""
    whole, axis = indexing.identity(x.shape), int(rng.integers(x.ndim))
    match rng.integers(3):
        case 0:
            shapes = [shape for shape in shapes_of(x.size) if shape]
            target = shapes[rng.integers(len(shapes))]
            return x.reshape(target), indexing.reshape(x.shape, target)
        case 1:
            order = rng.permutation(x.ndim).tolist()
            return x.transpose(order), tuple(indexing.dim(order.index(axis)) for axis in range(x.ndim))
        case _:
            start, step = int(rng.integers(x.shape[axis])), int(rng.choice([1, 1, 2, -1]))
            view = x[(*[slice(None)] * axis, slice(start, None, step))]
            return view, (*whole[:axis], start + step * indexing.dim(axis), *whole[axis + 1 :])


@pytest.mark.parametrize("shape", [(24,), (4, 6), (3, 4, 2)])
def test_a_chain_of_views_composes_to_the_right_positions(shape):
    rng = np.random.default_rng(len(shape))
    for _ in range(40):
        x, position = np.arange(24).reshape(shape), indexing.flatten(indexing.identity(shape), shape)
        for _ in range(4):
            x, index = _random_view(rng, x)
            [position] = indexing.apply([position], index)
            assert picked([position], x.shape, {}) == [(it,) for it in x.ravel()], position

import collections
import dataclasses
import math

import numpy as np
import pytest
from frontend.checks import assert_same, counted

import opweave as ow


def recorded(function):
    """The jitted function, and a list that grows each time that its Python runs."""
    runs = []
    return ow.jit(lambda *args, **kwargs: (runs.append(1), function(*args, **kwargs))[1]), runs


def test_it_records_once_for_each_signature():
    f, runs = recorded(lambda x, n=1: x * n)
    x = ow.ones((2, 2))
    for _ in range(2):
        results = [f(x), f(x.T), f(ow.ones(3)), f(x.astype("int32")), f(x, 2), f(x, 3), f(x, True), f(x, n=2)]
        with ow.context(deterministic=True):
            f(x)
    assert len(runs) == 9
    assert [float(y.max()) for y in results] == [1, 1, 1, 1, 2, 3, 1, 2]
    assert results[1].stride() == (1, 2)


def test_floats_are_inputs(each_path):
    f, runs = recorded(lambda x, rate: (x * (1 - rate) + ow.asarray([rate, -rate]), rate / 2))
    x = ow.ones(2)
    f(x, 0.125)
    with counted() as grown:
        results = [f(x, rate) for rate in (0.25, 2.0, 3.0)]
    assert [(y.tolist(), half) for y, half in results] == [([1, 0.5], 0.125), ([1, -3], 1), ([1, -5], 1.5)]
    assert (len(runs), grown["graphs_compiled"], grown["kernels_compiled"]) == (1, 0, 0)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, t: x + 1 if t > 1 else x - 1,
        lambda x, t: x * math.sqrt(t) + int(t) + round(t, 1),
        lambda x, t: x**t,
        lambda x, t: x * max(t, 1.0),
        lambda x, t: x * np.sqrt(t),
        lambda x, t: x * (t * np.float32(3)) + np.float64(2) * t,
        lambda x, t: x + np.ones(2) * t + t * np.ones(2),
        lambda x, t: x + np.array([t, 1.0]),
        lambda x, t: x + divmod(t, 2)[1] + divmod(7, t)[0],
        lambda x, t: x * (t > np.float32(1)),
        lambda x, t: ow.clip(x, max=t),
        lambda x, t: ow.arange(0, 4, t),
        lambda x, t: ow.linspace(0, t, 3),
        lambda x, t: ow.asarray([x[0], t]),
        lambda x, t: x.astype(ow.result_type(ow.float32, t)),
        lambda x, t: x.clone().fill_(t),
        lambda x, t: x * float(f"{t:.1f}") + float(str(t)),
    ],
)
@pytest.mark.parametrize("kind", [float, np.float32])
def test_whatever_is_done_with_a_float_changes_no_result(function, kind):
    f, x = ow.jit(function), ow.asarray(np.array([1.5, 3.0]))
    for t in map(kind, (0.5, 2.0, 0.7, 2.3, 0.5)):
        assert_same(f(x, t), function(x, t))


def test_a_numpy_float_keeps_its_own_arithmetic():
    def function(x, t):
        return x * (t / 3), ow.asarray(t)

    x = ow.ones(1, dtype=ow.float64)
    f = ow.jit(function)
    for t in (0.1, np.float32(0.1), np.float64(0.1), np.float32(0.7)):
        for result, expected in zip(f(x, t), function(x, t)):
            assert_same(result, expected)


def test_captured_tensors_are_read_and_written_on_each_call(each_path):
    weight, count = ow.ones(3), ow.zeros(())
    tail = weight[1:]
    f, runs = recorded(lambda x: x * tail + count.add_(1))
    first = f(ow.ones(2))
    weight *= 10
    assert (f(ow.ones(2)).tolist(), first.tolist(), float(count), len(runs)) == ([12, 12], [2, 2], 2, 1)


@pytest.mark.parametrize("size", [4, 100_000])
def test_writes_replay_and_spare_earlier_readers(each_path, size):
    f = ow.jit(lambda x: x[1:].add_(1).sum())
    x = ow.asarray(np.zeros(size))
    f(x)
    reader = x + 0
    f(x)
    snapshot, part = np.asarray(x), x[:2] * 1
    assert float(f(x)) == 3 * (size - 1)
    assert (float(reader[1]), snapshot[1], part.tolist(), x[:2].tolist()) == (1, 2, [0, 2], [0, 3])


def bump(a, b):
    a += 1
    return a + b


def test_aliasing_is_part_of_the_signature(each_path):
    def calls(f):
        x, y = ow.arange(6), ow.arange(6)
        results = f(x, y), f(x, x), f(x[:3], x[3:]), f(x[1:4], x[2:5]), f(x[:3], y[:3]), f(x[::-1], x), f(y, x)
        return [result.tolist() for result in (*results, x, y)]

    assert calls(ow.jit(bump)) == calls(bump)


def test_an_argument_may_also_be_captured():
    def calls(wrap, order):
        tensors = ow.arange(2), ow.arange(2)
        f = wrap(lambda x: bump(x, tensors[0]))
        return [f(tensors[which]).tolist() for which in order]

    for order in ([0, 1, 0, 1], [1, 0, 1, 0]):
        assert calls(ow.jit, order) == calls(lambda f: f, order)


def test_the_offset_of_a_view_is_an_input(each_path):
    f, runs = recorded(lambda row: row.add_(1)[1:])
    x = ow.arange(9).reshape(3, 3)
    tails = [f(x[i]) for i in range(3)]
    x *= 10
    assert (
        [(tail * 1).tolist() for tail in tails] == [tail.tolist() for tail in tails] == [[20, 30], [50, 60], [80, 90]]
    )
    assert len(runs) == 1


def test_results_alias_as_they_would_without_it(each_path):
    f = ow.jit(lambda x: (x, x[1:], y := x * 1, y[::-1], x * 1, ow.asarray([1, 2])))
    for _ in range(2):
        x = ow.arange(2)
        same, tail, y, backwards, twin, constant = f(x)
        tail += 10
        backwards[0] = 5
        constant += 1
        assert same is x
        assert [t.tolist() for t in (x, y, twin, constant)] == [[0, 11], [0, 5], [0, 1], [2, 3]]


def test_shared_memory_is_up_to_date_on_return():
    a = np.zeros(2)
    f, x = ow.jit(bump), ow.asarray(a, copy=False)
    results = f(x, x), f(x, x)
    assert a.tolist() == [2, 2]
    a[:] = 9
    assert [y.tolist() for y in results] == [[2, 2], [4, 4]]


def test_results_do_not_live_in_large_shared_memory():
    def function(x, y):
        doubled = x * 2
        x[...] = y
        y[...] = doubled
        x[0] = 5
        return doubled + 1, x[...].clone()

    a, y = np.ones(200_000), ow.zeros(200_000, dtype=ow.float64)
    results = ow.jit(function)(ow.asarray(a, copy=False), y)
    assert a[:2].tolist() == [5, 0]
    a[:] = 9
    assert [t[:2].tolist() for t in (y, *results)] == [[2, 2], [3, 3], [5, 0]]


def test_two_tensors_on_the_same_foreign_memory():
    def calls(f):
        a, b = np.arange(4.0), np.arange(4.0)
        shared = [[ow.asarray(part, copy=False) for part in parts] for parts in ((a[1:], b[1:]), (a[1:], a[:-1]))]
        return [f(*operands).tolist() for operands in shared], a.tolist()

    assert calls(ow.jit(bump)) == calls(bump)


def test_containers():
    Pair = collections.namedtuple("Pair", "x scale")
    State = dataclasses.make_dataclass("State", ["pairs", "name"], frozen=True)
    f, runs = recorded(lambda s: {"out": State([Pair(x * k, k) for x, k in s.pairs], s.name), "none": None})
    for scale in (2.0, 3.0):
        result = f(State([Pair(ow.ones(1), scale), Pair(np.ones(1), 5.0)], "s"))
        assert [(float(pair.x), pair.scale) for pair in result["out"].pairs] == [(scale, scale), (5, 5)]
    assert (result["out"].name, result["none"], len(runs)) == ("s", None, 1)


def test_nested():
    inner = ow.jit(bump)
    outer, x = ow.jit(lambda x: inner(x, x) + inner(x, 0.5)), ow.zeros(())
    assert [float(outer(x)), float(outer(x)), float(inner(x, x))] == [4.5, 10.5, 10]


def test_methods():
    class Counter:
        def __init__(self):
            self.total = ow.zeros(())

        @ow.jit
        def add(self, amount):
            self.total += amount

    first, second = Counter(), Counter()
    for counter in (first, second, first):
        counter.add(1.5)
    assert (float(first.total), float(second.total), Counter.add.__name__) == (3, 1.5, "add")


def test_settings_inside_the_function():
    @ow.jit
    def f(x):
        with ow.context(default_dtype=ow.float64, fuse="always"):
            y = x / 2
        return y + 1

    assert_same(f(ow.arange(2)), [1, 1.5])


@pytest.mark.parametrize("read", [float, bool, np.asarray, np.from_dlpack, ow.Tensor.tolist])
def test_reading_a_value_raises(read):
    with pytest.raises(RuntimeError, match=r"inside ow\.jit"):
        ow.jit(lambda x: read(x + 1))(ow.ones(()))


def test_an_exception_leaves_nothing_behind():
    f, x = ow.jit(lambda x, t: bump(x, 1 / t)), ow.zeros(())
    with pytest.raises(ZeroDivisionError):
        f(x, 0.0)
    assert float(f(x, 2.0)) == 1.5
    with pytest.raises(ZeroDivisionError):
        f(x, 0.0)
    assert float(x + 1) == 2


def test_a_tensor_that_escapes_has_no_value():
    escaped = []
    ow.jit(lambda x: escaped.append(x + 1))(ow.ones(2))
    with pytest.raises(RuntimeError, match="not returned"):
        escaped[0].tolist()


def test_a_float_that_escapes_is_just_its_value():
    escaped, x = [], ow.ones(())
    ow.jit(lambda t: escaped.append(t * 2))(1.5)
    [three] = escaped
    f = ow.jit(lambda x, t: x * three + (t + three) * (three - t))
    assert [float(y) for y in (x * three, f(x, 1.0), f(x, 2.0))] == [3, 11, 8]


def test_a_slice_is_part_of_the_signature():
    f, x = ow.jit(lambda x, key: x[key] + 1), ow.arange(3)
    assert [f(x, key).tolist() for key in np.s_[1:, :1]] == [[2, 3], [1]]


def test_an_unhashable_argument_is_refused():
    with pytest.raises(TypeError, match="hashable"):
        ow.jit(len)({1})


def test_a_function_of_plain_tensors_replays_on_any_of_them():
    function = ow.jit(lambda a, b: (a - b, b * 2))
    x, y = ow.asarray([1.0, 2.0]), ow.asarray([5.0, 3.0])
    for a, b in [(x, x), (x, y), (y, x), (y, y), (x + 1, y), (x[::-1], y)]:
        difference, double = function(a, b)
        difference += 0
        assert (difference.tolist(), double.tolist()) == ((a - b).tolist(), (b * 2).tolist())
    assert (x.tolist(), y.tolist()) == ([1, 2], [5, 3])

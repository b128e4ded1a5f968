"""Overloads and packets, keys, modes, the flop counter, and settings across threads."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from frontend.checks import assert_same, stored

import opweave as ow
from opweave.dispatch import FlopCounter, Key, Mode, fallthrough, redispatch

A = np.arange(12, dtype=np.float32).reshape(3, 4)
aten = ow.ops.aten


class Log(Mode):
    def __init__(self, seen=None, label=None):
        self.seen, self.label = [] if seen is None else seen, label

    def handle(self, op, *args, **kwargs):
        self.seen.append(self.label or op)
        return op(*args, **kwargs)


@pytest.mark.parametrize(
    ("name", "args", "kwargs", "overload"),
    [
        ("add", (A, A), {}, "Tensor"),
        ("add", (A, 2), {}, "Scalar"),
        ("div", (A, A), {"rounding_mode": "floor"}, "Tensor_mode"),
        ("pow", (2.0, A), {}, "Scalar"),
        ("pow", (A, 2.0), {}, "Tensor_Scalar"),
        ("sum", (A, [1]), {}, "dim_IntList"),
        ("max", (A, 1), {}, "dim"),
        ("squeeze", (A, 0), {}, "dim"),
        ("squeeze", (A, [0]), {}, "dims"),
        ("where", (A > 1, A, 0.0), {}, "self"),
    ],
)
def test_a_packet_picks_the_overload_that_fits(name, args, kwargs, overload):
    args = [ow.asarray(it) if isinstance(it, np.ndarray) else it for it in args]
    with Log() as log:
        getattr(aten, name)(*args, **kwargs)
    with Log() as direct:
        getattr(getattr(aten, name), overload)(*args, **kwargs)
    assert log.seen == direct.seen != []


def test_a_packet_lists_its_schemas_when_none_fits():
    with pytest.raises(TypeError, match=r"(?s)no overload of aten\.add takes \(Tensor, str\).*aten::add\.Tensor"):
        aten.add(ow.asarray(A), "one")
    with pytest.raises(AttributeError, match=r"no operator aten\.add\.Nope; its overloads are .*Tensor"):
        _ = aten.add.Nope


def test_an_overload_promotes_as_aten_does_also_when_it_is_repeated():
    x, wide = stored(A), stored(np.float64(2))
    for _ in range(3):
        assert (aten.add.Tensor(x, wide).dtype, (x + wide).dtype) == (ow.float32, ow.float64)


def test_a_mode_sees_each_overload_and_changes_no_result():
    x = stored(A)
    ow.exp(x + x)
    with Log() as log:
        y = aten.mm(ow.exp(x + x).T, x)
        x[0] = 1
    assert log.seen[:4] == [aten.add.Tensor, aten.exp.default, aten.permute.default, aten.mm.default]
    assert log.seen[-1] is aten.copy_.default
    np.testing.assert_allclose(y, np.exp(2 * A).T @ A, rtol=1e-5)


def test_a_mode_replaces_calls_also_inside_jit():
    class Swap(Mode):
        def handle(self, op, *args, **kwargs):
            return (aten.sub.Tensor if op == aten.add.Tensor else op)(*args, **kwargs)

    function, x = ow.jit(lambda x: x * 3 + x), stored(A)
    assert_same(function(x), 4 * A)
    with Swap():
        assert_same(function(x), 2 * A)
    assert_same(function(x), 4 * A)


def test_modes_nest_and_end_with_their_block():
    seen, x = [], stored(A)
    with Log(seen, "outer"):
        with pytest.raises(ValueError, match=r"aten\.add"), Log(seen, "inner"):
            x + x[:, :3]
        ow.exp(x)
    ow.exp(x)
    assert seen == ["inner", "outer"] * 2 + ["outer"]


@pytest.mark.parametrize(("dissolves", "name"), [(False, "mine.twice"), (True, "aten.add.Tensor")])
def test_a_composite_is_seen_unless_it_dissolves(dissolves, name):
    with ow.Library("mine") as lib, Log() as log:
        lib.define("twice(Tensor x) -> Tensor", composite=lambda x: x + x, dissolves=dissolves)(stored(A))
    assert list(map(str, log.seen)) == [name]


def test_keys_run_by_priority_with_kernels_fallbacks_and_fallthrough():
    seen, x, high, low = [], stored(A), Key("high", 2), Key("low", 1)

    def noting(key):
        return lambda op, *args, **kwargs: seen.append(f"{key.name} {op}") or redispatch(key, op, *args, **kwargs)

    with ow.Library("mine") as lib, high, low:
        with pytest.raises(NotImplementedError, match=r"aten\.neg has no kernel for the dispatch key 'high'"):
            ow.negative(x)
        lib.fallback(high, noting(high))
        lib.fallback(low, noting(low))
        lib.impl("aten::abs", high, fallthrough)
        lib.impl("aten::exp", high, lambda x: redispatch(high, aten.neg.default, x))
        assert_same(ow.exp(abs(-x)), -A)
    assert seen == ["high aten.neg", "low aten.neg", "low aten.abs", "low aten.neg"]


def test_flops_are_counted_without_data():
    x, weight, image = (ow.ones(shape, device="meta") for shape in ((64, 32), (32, 16), (2, 6, 9, 9)))
    kernel = ow.ones((8, 3, 3, 3), device="meta")
    with FlopCounter() as counter:
        ow.exp(x @ weight).T.sum()
        aten.convolution(image, kernel, None, [1, 1], [0, 0], [1, 1], False, [0, 0], 2)
    assert counter.by_operator == {
        "aten.matmul": 2 * 64 * 32 * 16,
        "aten.exp": 64 * 16,
        "aten.sum.dim_IntList": 64 * 16,
        "aten.convolution": 2 * (2 * 8 * 7 * 7) * 27,
    }


def test_a_composite_counts_as_its_parts_and_a_missing_rule_is_named():
    with ow.Library("mine") as lib, FlopCounter() as counter:
        lib.define("norm(Tensor x) -> Tensor", composite=lambda x: (x * x).sum())(stored(A))
        with pytest.raises(NotImplementedError, match=r"mine\.opaque has no flops rule"):
            lib.define("opaque(Tensor x) -> Tensor", dispatch={"cpu": abs})(stored(A))
    assert counter.total == 24


def test_modes_and_settings_belong_to_their_thread():
    dtypes, shared = [ow.float16, ow.float32, ow.float64, ow.bfloat16], ow.context(fuse="never")
    barrier, x = threading.Barrier(len(dtypes), timeout=60), stored(np.arange(3))

    def work(dtype):
        with shared, ow.context(default_dtype=dtype), Log() as log:
            barrier.wait()
            seen = {(x / 2).dtype for _ in range(50)}
            barrier.wait()
        with ow.context(default_dtype=dtype):
            barrier.wait()
            seen |= {(x / 2).dtype for _ in range(500)}
            barrier.wait()
        return seen, len(log.seen), (x / 2).dtype

    with ThreadPoolExecutor(len(dtypes)) as pool:
        assert list(pool.map(work, dtypes)) == [({dtype}, 50, ow.float32) for dtype in dtypes]

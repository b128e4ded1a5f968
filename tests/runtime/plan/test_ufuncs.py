import ctypes
import subprocess
import sys
import threading

import guard_pages
import numpy as np
import pytest

import opweave as ow
from opweave.backends.cpu.target import runs_here, target_named
from opweave.backends.cpu.ufuncs import write_adaptor
from opweave.opset import prims, registry
from opweave.opset.builder import Out
from opweave.opset.types import dtypes
from opweave.runtime.plan.ufuncs import compiled_ufunc
from opweave.runtime.settings import active

pytestmark = pytest.mark.filterwarnings("error")

OPERATORS = {
    "exp": "aten.exp",
    "pow": "aten.pow.Tensor_Tensor",
    "floor_divide": "aten.floor_divide",
    "where": "aten.where.self",
}


def of_rule(name, operands, result, rule):
    operands, result = tuple(map(dtypes.as_dtype, operands)), dtypes.as_dtype(result)
    return compiled_ufunc(name, operands, result, rule, active.get().settings.execution)


def of_operator(name, operands):
    def rule(builder, *values):
        out = Out(builder, values[-1].dtype, values[0].shape)
        return registry.OPERATORS[OPERATORS[name]].decompose(out, values, lambda _: False)

    return of_rule(name, operands, operands[-1], rule)


def twice_less(dtype="int64"):
    return of_rule("2a - b", [dtype, dtype], dtype, lambda _, a, b: a + a - b)


def sample(rng, dtype, size):
    if dtype == "bool":
        return rng.random(size) < 0.5
    values = (rng.standard_normal(size) * 9).astype(dtype)
    if values.dtype.kind == "f":
        values[rng.integers(size, size=60)] = np.resize([np.nan, np.inf, -np.inf, 0, -0.0, 6e4], 60)
    return values


def same_bits(got, expected):
    return (got.dtype, got.shape, got.tobytes()) == (expected.dtype, expected.shape, expected.tobytes())


@pytest.mark.parametrize(
    ("name", "operands"),
    [
        ("exp", ["float16"]),
        ("exp", ["float32"]),
        ("exp", ["float64"]),
        ("pow", ["float32", "float32"]),
        ("pow", ["float64", "float64"]),
        ("floor_divide", ["float64", "float64"]),
        ("floor_divide", ["int8", "int8"]),
        ("where", ["bool", "float16", "float16"]),
    ],
)
def test_has_the_bits_of_fused_code_in_any_layout(name, operands):
    rng, ufunc = np.random.default_rng(0), of_operator(name, operands)
    arrays = [sample(rng, dtype, 1200) for dtype in operands]

    def fused(*given):
        with ow.context(fuse="always"):
            flat = [ow.asarray(np.resize(x, 1200)) for x in np.broadcast_arrays(*given)]
            return np.asarray(getattr(ow, name)(*flat))

    whole = fused(*arrays)
    for part in (np.s_[:], np.s_[:0], np.s_[5:6], np.s_[3:20], np.s_[::-1], np.s_[1::3], np.s_[7]):
        assert same_bits(ufunc(*(x[part] for x in arrays)), whole[part])
    *others, last = arrays
    assert same_bits(ufunc(*others, np.broadcast_to(last[3], 1200)), fused(*others, np.full(1200, last[3])))
    if others:
        assert same_bits(ufunc(*others, last[3]), fused(*others, last[3]))
        crossed = [*(x[:30, None] for x in others), last[:40]]
        assert same_bits(ufunc(*crossed).ravel(), fused(*crossed))
    assert ufunc(*arrays, out=last) is last
    assert same_bits(last, whole)


@pytest.mark.parametrize("dtype", [dtype for dtype in dtypes.ALL if dtype is not dtypes.bfloat16], ids=str)
def test_four_operands_of_which_one_is_unused(dtype):
    ufunc = of_rule("pick", [dtype, "int16", "bool", dtype], dtype, lambda _, a, b, c, d: prims.where(c, d, a))
    a, c = np.arange(600).astype(dtype.numpy), np.arange(300) % 3 == 0
    assert same_bits(ufunc(a[::2], np.int16(1), c, a[:299:-1]), np.where(c, a[:299:-1], a[::2]))


@pytest.mark.parametrize(
    ("a", "b", "out"),
    [
        (np.s_[1:701], np.s_[:700], np.s_[:700]),
        (np.s_[:700], np.s_[700:], np.s_[1:701]),
        (np.s_[::2], np.s_[1::2], np.s_[1::2]),
        (np.s_[::-1], np.s_[::-1], np.s_[::-1]),
        (np.s_[::2], np.s_[9:10], np.s_[:700]),
    ],
)
def test_an_output_may_overlap_the_inputs(a, b, out):
    x, expected = np.arange(1400) ** 2, np.arange(1400) ** 2
    expected[out] = 2 * x[a] - x[b]
    twice_less()(x[a], x[b], out=x[out])
    assert same_bits(x, expected)


def test_reduce_and_accumulate_see_their_own_results():
    x = np.arange(1800).reshape(3, 600) ** 2
    ufunc = of_rule("a - b", ["int64", "int64"], "int64", lambda _, a, b: a - b)
    for axis in (0, 1):
        assert same_bits(ufunc.reduce(x, axis), np.subtract.reduce(x, axis))
        for out in (None, np.empty_like(x)[::-1, ::-1]):
            assert same_bits(ufunc.accumulate(x, axis, out=out), np.subtract.accumulate(x, axis))


@pytest.mark.parametrize("target", [name for name in ("host", "avx2") if runs_here(name)])
@pytest.mark.parametrize("side", guard_pages.SIDES)
def test_touches_nothing_outside_its_operands(side, target):
    with guard_pages.guarded(side), ow.context(target=target):
        for dtype in map(np.dtype, ("int8", "float32")):
            for size in (*range(1, 70), 255, 257, 513):
                memory = [guard_pages.Guarded(size * dtype.itemsize) for _ in range(3)]
                a, b, out = (
                    np.frombuffer((ctypes.c_char * it.nbytes).from_address(it.address), dtype) for it in memory
                )
                a[:], b[:] = 5, 3
                for step in (1, -1):
                    out[:] = 0
                    twice_less(dtype)(a, b[::step], out=out[::step])
                    assert (out == 7).all()


def test_threads_with_small_stacks_share_a_ufunc():
    ufunc, x, right = of_operator("pow", ["float64", "float64"]), np.linspace(1, 2, 40_000), []

    def work(power):
        right.append(all(np.allclose(ufunc(x[::2], power), x[::2] ** power) for _ in range(20)))

    before = threading.stack_size(128 << 10)
    threads = [threading.Thread(target=work, args=(n + 0.5,)) for n in range(4)]
    for thread in threads:
        thread.start()
    threading.stack_size(before)
    for thread in threads:
        thread.join()
    assert right == [True] * 4


def test_is_made_once_for_each_set_of_options():
    with ow.context(fuse="never", threads=1):
        first = twice_less("float64")
    with ow.context(fast_math=True):
        assert twice_less("float64") is not first
    assert twice_less("float64") is first


def test_a_disk_hit_needs_neither_the_compiler_nor_the_pool():
    twice_less("uint16")
    script = """
import sys, numpy as np, opweave as ow
from opweave.backends.cpu import device
from opweave.runtime.plan.ufuncs import compiled_ufunc
from opweave.runtime.settings import active
ufunc = compiled_ufunc("2a - b", (ow.uint16, ow.uint16), ow.uint16, None, active.get().settings.execution)
assert ufunc(np.uint16(5), np.uint16(3)) == 7 and "xdsl" not in sys.modules and not device._pools
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_refuses_what_is_not_one_elementwise_kernel():
    with pytest.raises(ValueError, match="one elementwise launch"):
        of_rule("centred", ["int32"], "int32", lambda _, a: a - prims.broadcast(prims.reduce("add", a, [0]), a.shape))
    with pytest.raises(TypeError, match="the rule gives int32"):
        of_rule("neg", ["int32"], "int64", lambda _, a: -a)
    with pytest.raises(TypeError, match="no bfloat16"):
        of_rule("neg", ["bfloat16"], "bfloat16", lambda _, a: -a)


def test_the_adaptor_compiles_for_arm():
    target = target_named("neon")
    write_adaptor(module := target.new_module())
    assert b"fpsr" in target.generate(str(module), assembly=True).lower()

"""The reference back end on every stage of the IR."""

import math
from fractions import Fraction

import numpy as np
import pytest

import opweave as ow
from opweave.ir.graph import build_module
from opweave.ir.stages import InvalidIR
from opweave.opset.rules.external.fma import fma
from opweave.passes.pipeline import cpu_passes, shared_passes
from opweave.passes.running import run_passes
from opweave.plugins import ReferenceBackend, parse_module, print_module
from opweave.tools.observing import on_first_run


def softmax(xp, x):
    e = xp.exp(x - xp.max(x, axis=1, keepdims=True))
    return e / xp.sum(e, axis=1, keepdims=True)


# Each with its input's shape, and a mark of the loops that it is here for.
PROGRAMS = {
    "softmax": (softmax, (37, 301), "loop.scratch"),
    "transpose": (lambda xp, x: xp.reshape(x, (131, 70)) + x.T, (70, 131), "loop.shuffle"),
    "long sum": (lambda xp, x: xp.sum(x * x), (150_001,), "_run in range"),
    "columns": (lambda xp, x: xp.sum(xp.abs(x), axis=0), (300, 45), "active"),
    "huge angles": (lambda xp, x: xp.sin(xp.where(x > 1, x * 1e20, x)), (203,), "loop.rarely"),
    "concat": (lambda xp, x: xp.concat([x + 1, x[:3] * 3]), (9, 21), "updates"),
    "few rows": (lambda xp, x: x[:, ::2] - x[:, :1], (3, 1001), "loop.let"),
}


def run(text, *arguments, **symbols):
    return ReferenceBackend().run(parse_module(text), arguments, symbols)


@pytest.mark.parametrize("name", PROGRAMS)
def test_gives_numpys_result_after_every_pass(name):
    program, shape, mark = PROGRAMS[name]
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    runs = []
    with ow.context(fuse="always"), on_first_run(lambda run: runs.append(run._replace(buffers=[]))):
        on_cpu = np.asarray(program(ow, ow.asarray(x)))
    [first] = runs
    graph, results = first.planned.graph, []
    module, numbers = build_module(graph), first.numbers[: len(graph.inputs) - 1]

    def interpret(_, module):
        results.extend(ReferenceBackend().run(module, [x, *numbers], first.symbols))
        np.testing.assert_allclose(results[-1], program(np, x), rtol=2e-6, strict=True)

    interpret(None, module)
    run_passes(module, shared_passes() + cpu_passes(256, 16), after_each=interpret)
    assert mark in print_module(module)
    np.testing.assert_allclose(results[-1], on_cpu, rtol=2e-6)


def kernel(body):
    return f"""
    ow.func @main(%x: f32[8]) {{
      %y = loop.launch @k(%x) : f32[8]
      ow.yield %y
    }}
    loop.kernel @k(%x: f32[8], %y: f32[8]) {{ {body} }}
    """


X = np.arange(1, 9, dtype=np.float32)


def test_carries_through_loops_of_different_lengths():
    body = """loop.parallel i in range(8) {
      %zero = prims.constant (value = 0.0) : f32
      %sum = loop.for j in range(i) carry %so_far: f32 = %zero : f32 {
        %term = loop.load %x[j] : f32
        %next = prims.add %so_far, %term : f32
        ow.yield %next
      }
      loop.store %sum, %y[i]
    }"""
    np.testing.assert_array_equal(run(kernel(body), X)[0], np.cumsum(X) - X)


def test_an_empty_fold_gives_its_identity():
    body = """loop.parallel i in range(8) {
      %most = loop.fold j in range(i) (kinds = ["max"]) : f32 { %term = loop.load %x[j] : f32  ow.yield %term }
      loop.store %most, %y[i]
    }"""
    np.testing.assert_array_equal(run(kernel(body), X)[0], [-np.inf, *X[:-1]])


def test_two_loops_can_use_one_scratch_buffer():
    half = """loop.parallel i in range({}) {{
      %a = loop.load %x[i] : f32
      loop.store %a, %kept[0]
      %b = loop.load %kept[0] : f32
      loop.store %b, %y[i]
    }}"""
    body = "%kept = loop.scratch : f32[1]" + half.format("4") + half.format("4, 8")
    np.testing.assert_array_equal(run(kernel(body), X)[0], X)


def test_inactive_lanes_touch_nothing():
    body = "%v = loop.load %x[lane + 5] (active = 3) : f32x8  loop.store %v, %y[lane + 6] (active = 2)"
    np.testing.assert_array_equal(run(kernel(body), X)[0], [0, 0, 0, 0, 0, 0, 6, 7])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("%v = loop.load %x[i + 1] : f32  loop.store %v, %y[i]", r"from 1 to 8 among 8 .* %x\[i \+ 1\] in @k"),
        ("%v = loop.load %x[i] : f32  loop.store %v, %y[i - 1]", "loop.store: reaches from -1 to 6"),
        ("%v = loop.load %x[lane + 5] (active = 4) : f32x4  loop.store %v, %y[lane]", "from 5 to 8"),
        ("%s = loop.scratch : f32[4]  %v = loop.load %s[i] : f32  loop.store %v, %y[i]", "0 to 7 among 4"),
        ("%v = loop.load %x[i] : f32  loop.store %v, %x[i]", "writes to an input of @k"),
        ("%v = loop.load %x[div(7, i)] : f32  loop.store %v, %y[i]", "divides by zero"),
    ],
)
def test_refuses_a_stray_access(body, message):
    with pytest.raises(InvalidIR, match=message):
        run(kernel(f"loop.parallel i in range(8) {{ {body} }}"), X)


def rounded_once(x, y, z):
    """The nearest to the exact result among the neighbours of a close one, and of two the even one."""
    exact, kind = Fraction(float(x)) * Fraction(float(y)) + Fraction(float(z)), type(x)
    near = kind(float(exact))
    choices = [near, np.nextafter(near, kind(math.inf)), np.nextafter(near, kind(-math.inf))]
    return min(choices, key=lambda it: (abs(Fraction(float(it)) - exact), int(it.view(f"i{it.itemsize}")) & 1))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_fma_rounds_once(dtype):
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    x, y, z = rng.standard_normal((3, 1500)).astype(dtype)
    z[:300] = -x[:300] * y[:300]
    # Products that are ties, and an addend that is too small to survive a first rounding.
    x[300:600], y[300:600] = 1 + (2 * np.arange(300) + 1) * limits.eps, 1.5
    z[300:600] *= limits.eps**3
    x[600:900] *= limits.tiny
    z[600:900] *= limits.tiny
    np.testing.assert_array_equal(fma(x, y, z), list(map(rounded_once, x, y, z)))

    special = [(limits.max, 2, -limits.max), (limits.max, 2, -np.inf), (np.inf, 0, 1), (limits.max, 2, 1)]
    np.testing.assert_array_equal(fma(*np.array(special, dtype).T), [limits.max, -np.inf, np.nan, np.inf])

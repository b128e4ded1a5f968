"""int8 products give the same integers with each dot-product instruction, and without one."""

import numpy as np
import pytest

import opweave as ow
from opweave.backends.cpu.target import Target, target_named
from opweave.backends.llvm.kernel import write_kernel
from opweave.backends.reference.module import interpret
from opweave.ir.loops import kernels
from opweave.ir.text import parse_module
from opweave.passes.pipeline import cpu_passes, shared_passes
from opweave.passes.running import run_passes

PRODUCT = """
ow.func @main(%a: i8[48,128], %b: i8[128,64]) {
  %0 = prims.convert %a : i32[48,128]
  %1 = prims.convert %b : i32[128,64]
  %2 = prims.view %0 (index = [d0, d1]) : i32[48,128,64]
  %3 = prims.view %1 (index = [d1, d2]) : i32[48,128,64]
  %4 = prims.mul %2, %3 : i32[48,128,64]
  %5 = prims.reduce %4 (kind = "add", axes = [1]) : i32[48,1,64]
  ow.yield %5
}
"""


def factors(rows, steps, columns):
    rng = np.random.default_rng(steps)
    a, b = (rng.integers(-128, 128, shape, dtype=np.int8) for shape in ((rows, steps), (columns, steps)))
    a[0], a[1], b[0], b[1] = -128, 127, -128, 127
    return a, b


def test_the_host_is_exact_for_constant_and_symbolic_sizes():
    # The last is narrower than one word.
    for sizes in [(50, 600, 70), (17, 37, 33), (20, 3, 18)]:
        a, b = factors(*sizes)
        with ow.context(fuse="always"):
            result = np.asarray(ow.ops.aten._int_mm(ow.asarray(a), ow.asarray(b).T))
        np.testing.assert_array_equal(result, a.astype(np.int32) @ b.T.astype(np.int32), strict=True)


@pytest.mark.parametrize(
    ("target", "instruction"),
    [
        (Target("x86_64-unknown-linux-gnu", "x86-64-v4", "+avx512vnni,+avx512vl", 512, 32), "vpdpbusd"),
        (Target("x86_64-unknown-linux-gnu", "x86-64-v3", "+avxvnni", 256, 16), "vpdpbusd"),
        (target_named("neon")._replace(features="+dotprod"), "sdot"),
    ],
)
def test_the_instruction_is_used_and_the_loops_mean_the_same(target, instruction):
    module = parse_module(PRODUCT)
    passes = shared_passes(byte_dot=target.byte_dot) + cpu_passes(target.vector_bits, target.registers)
    run_passes(module, passes)
    written = target.new_module()
    for kernel in kernels(module):
        write_kernel(written, kernel, kernel.symbol)
    assert target.generate(str(written), assembly=True).decode().count(instruction) >= target.registers * 3 // 4
    a, b = factors(48, 128, 64)
    [result] = interpret(module, [a, b.T.copy()], {})
    np.testing.assert_array_equal(result[:, 0], a.astype(np.int32) @ b.T.astype(np.int32), strict=True)

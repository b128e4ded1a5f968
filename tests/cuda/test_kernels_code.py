"""What the PTX looks like, at sizes that are too large to simulate."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from cuda_tools import missing

import opweave as ow
from opweave.backends.cuda import codegen
from opweave.backends.cuda.codegen import ptxas
from opweave.backends.cuda.codegen.target import target_for
from opweave.backends.interface import Options
from opweave.backends.llvm.builder import I32, Type, constant
from opweave.cli import main
from opweave.passes.running import run_passes
from opweave.runtime.plan import families
from opweave.tools.observing import on_first_run

WORKLOADS = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/workloads.py"))
SIDE = 8192
SHAPES = {
    "bias_gelu": ("float32", [(SIDE, SIDE), (SIDE,)]),
    "softmax": ("float32", [(4 * SIDE, SIDE // 4)]),
    "layer_norm": ("float32", [(8 * SIDE, SIDE // 8), (SIDE // 8,), (SIDE // 8,)]),
    "adam": ("float32", [(SIDE * SIDE // 2,)] * 4),
    "squared_error": ("float32", [(SIDE * SIDE,)] * 2),
    "symmetrize": ("float32", [(SIDE, SIDE)]),
    "laplacian": ("float64", [(SIDE, SIDE // 2)]),
    "standardize_columns": ("float32", [(SIDE * SIDE // 32, 32)]),
    "black_scholes": ("float64", [(SIDE * SIDE // 4,)] * 3),
    "nbody": ("float32", [(1500, 3), (1500,)]),
}


class Stopped(BaseException):
    pass


def launches(function, dtype, *shapes):
    """The PTX and the blocks of each launch. Nothing runs, and the arrays' memory is never touched."""

    def stop(run):
        raise Stopped(run.module())

    families._families.clear()  # so that the sizes are compiled as constants
    arrays = [ow.asarray(np.empty(shape, dtype), copy=False) for shape in shapes]
    with pytest.raises(Stopped) as stopped, ow.context(fuse="always"), on_first_run(stop):
        ow.jit(lambda *arrays: function(ow, *arrays))(*arrays)
    [module] = stopped.value.args
    run_passes(module, codegen.passes(Options(), 90), verify_each=True)
    program, builders = codegen.compile(module, 90)
    return [(builders[launch.kernel]().decode(), launch.work) for launch in program.launches]


def usage(text):
    return ptxas.usage_of(text.encode(), 90)["kernel"] if ptxas.find_ptxas() else missing("ptxas")


def accesses(text):
    return re.findall(r"\b(ld|st)\.global(?:\.nc)?((?:\.v\d)?\.\w+)", text)


def bytes_moved(text, direction):
    sizes = (
        re.fullmatch(r"(?:\.v(\d))?\.[a-z](\d+)", kind).groups(1) for way, kind in accesses(text) if way == direction
    )
    return sum(int(count) * int(bits) // 8 for count, bits in sizes)


@pytest.mark.parametrize("name", SHAPES)
def test_the_benchmarks_kernels_fill_the_card_and_do_not_spill(name):
    dtype, shapes = SHAPES[name]
    kernels = launches(WORKLOADS[name], dtype, *shapes)
    assert all(usage(text).spilled_bytes == 0 and ".local" not in text for text, _ in kernels)
    assert kernels[0][1] >= 4 * 132  # an H100 has 132 multiprocessors


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "float64"])
def test_a_pointwise_kernel_moves_128_bits_at_a_time_with_32_bit_indexes(dtype):
    text, _ = launches(lambda xp, x, y: x * y + x, dtype, (3000, 4000), (4000,))[-1]
    assert {kind for _, kind in accesses(text)} <= {".v4.b32", ".v2.b64"}
    assert not re.search(r"\b(mul\.lo|mul\.hi|div|min)\.[su]64", text)
    assert "fma." not in text


def test_indexes_that_may_not_fit_have_64_bits():
    [(text, blocks)] = launches(lambda xp, x, y: x[:, None] ^ y, "int8", (70001,), (70001,))
    assert blocks > 2**20
    assert re.search(r"mul\.hi\.u64", text)


@pytest.mark.parametrize("length", [40, 768, 5000, 16384])
@pytest.mark.parametrize("name", ["softmax", "layer_norm"])
def test_a_row_that_fits_is_read_once(name, length):
    shapes = [(4096, length), *[(length,)] * 2 * (name == "layer_norm")]
    [(text, _)] = launches(WORKLOADS[name], "float32", *shapes)
    assert bytes_moved(text, "ld") == len(shapes) * bytes_moved(text, "st")
    assert usage(text).spilled_bytes == 0


def test_an_intrinsic_that_would_end_the_process_is_refused():
    module = target_for(90).new_module()
    module.function("kernel", [I32]).intrinsic("exp", constant(Type("float"), 1.0))
    with pytest.raises(ValueError, match=r"llvm\.exp\.f32 cannot be compiled"):
        target_for(90).checked_text(module)


def command(capfd, *arguments):
    with pytest.raises(SystemExit) as stopped:
        main(list(arguments))
    return stopped.value.code, *capfd.readouterr()


@pytest.mark.parametrize("target", ["sm_80", "sm_90"])
def test_dump_shows_ptx_and_its_registers(capfd, target):
    code, out, _ = command(capfd, "dump", "sum(exp(x), axis=1)", "--stage", "ptx", "--target", target, "--check")
    assert code == 0
    assert f".target {target}\n" in out
    assert re.search(
        r"kernel0: 256 threads, \d+ registers, 0 bytes spilled" if ptxas.find_ptxas() else "not known", out
    )


@pytest.mark.parametrize(("target", "problem"), [("sm_75", "sm_80 or later"), ("avx2", "needs a target such as")])
def test_dump_refuses_a_target_without_ptx(capfd, target, problem):
    code, _, err = command(capfd, "dump", "x + 1", "--stage", "ptx", "--target", target)
    assert code != 0
    assert problem in err


def causal_attention(xp, q, k, v):
    return xp.nn.scaled_dot_product_attention(q, k, v, is_causal=True)


@pytest.mark.parametrize(
    ("function", "dtype", "shapes"),
    [
        (lambda xp, a, b: a @ b, "float32", [(4096, 4096)] * 2),
        (lambda xp, a, b: a @ b, "bfloat16", [(4096, 4096)] * 2),
        (lambda xp, a, b: xp.nn.gelu(a @ b.T), "bfloat16", [(4000, 1000), (4040, 1000)]),
        (causal_attention, "bfloat16", [(2, 8, 2048, 64)] * 3),
    ],
)
def test_tiled_kernels_fill_the_card_and_do_not_spill(function, dtype, shapes):
    [(text, blocks)] = launches(function, dtype, *shapes)
    assert blocks >= 256
    assert ("mma" in text and "cp.async.cg" in text) == (dtype == "bfloat16")
    assert usage(text).spilled_bytes == 0

"""Memory, streams, graphs and errors on the device cuda."""

import gc
import os
import pickle
import shutil
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from cuda_tools import bindings, missing, simulated_only
from frontend.checks import DTYPES, assert_same, counted, special_values

import opweave as ow
from opweave.backends import devices, memory_of
from opweave.backends.cuda.device import driver
from opweave.backends.cuda.device.loader import Kernel
from opweave.frontend.core.dispatcher import call
from opweave.opset.entries import operator_from
from opweave.opset.registry import OPERATORS
from opweave.opset.types.tensors import Inferred
from opweave.runtime.memory import buffers as memory
from opweave.testing.ptx import driver as sim

A = np.arange(12, dtype=np.float32).reshape(3, 4)
TESTS = Path(__file__).parents[1]


def on_card(array):
    return ow.asarray(array, device="cuda")


@pytest.fixture
def calls(monkeypatch):
    """The names of the driver's functions, as they are called."""
    names, api = [], driver.api()

    def noting(name, function):
        return lambda *arguments: names.append(name) or function(*arguments)

    for name in vars(sim):
        if name.startswith("cu"):
            monkeypatch.setattr(api, name, noting(name, getattr(api, name)))
    return names


def run_python(source, **environment):
    command = [sys.executable, "-c", textwrap.dedent(source)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0 and "Exception ignored" not in done.stderr, done.stderr
    return done.stdout


@pytest.mark.parametrize("dtype", DTYPES)
def test_values_survive_the_trip(dtype):
    values = special_values(dtype)
    for view in (lambda x: x, lambda x: x[::-2], lambda x: x[1:2], lambda x: x[:0], lambda x: x[-1]):
        assert_same(on_card(view(values)), view(values))
        assert_same(view(on_card(values)).to_device("cpu"), view(values))


def test_reading_a_part_copies_only_that():
    x = on_card(np.arange(100_000))
    with counted() as grown:
        assert x[70_000:70_002].tolist() == [70_000, 70_001]
    assert grown["bytes_from_device"] == 16


def test_a_tensor_shows_and_keeps_its_device():
    x = ow.asarray([1, 2], device="cuda:0")
    assert repr(x) == "Tensor([1, 2], dtype=int64, device='cuda')" and ow.asarray(x, device="cuda:0", copy=False) is x
    assert pickle.loads(pickle.dumps(x)).device == "cuda" and "cuda" in ow.__array_namespace_info__().devices()


def test_a_loop_neither_allocates_nor_waits(calls):
    step, x = ow.jit(lambda x: x + x), on_card(A)
    for _ in range(3):
        x = step(x)
    calls.clear()
    for _ in range(10):
        x = step(x)
    assert set(calls) == {"cuCtxPushCurrent", "cuLaunchKernel", "cuCtxPopCurrent"}
    ow.evaluate(x)
    assert "cuStreamSynchronize" in calls
    assert_same(x, A * 2**13)


def test_a_repeated_plan_becomes_a_graph_and_still_sees_new_numbers(calls):
    def chain(x, scale):
        return (x * scale + x) * x + x

    x, step = on_card(A), ow.jit(chain)
    for scale in [2.0] * 12 + [3.0, 2.0]:
        calls.clear()
        assert_same(step(x, scale), chain(A, scale))
        assert scale != 3 or "cuGraphLaunch" not in calls
    assert "cuGraphLaunch" in calls and "cuLaunchKernel" not in calls
    x += 1
    assert_same(step(x, 2.0), chain(A + 1, 2.0))


@simulated_only
def test_a_capture_that_another_library_breaks_loses_no_work(monkeypatch):
    begin, broken = sim.cuStreamBeginCapture, []
    monkeypatch.setattr(sim, "cuStreamBeginCapture", lambda *it: (begin(*it), broken.append(sim.cuCtxSynchronize()))[0])
    x, step = on_card(A), ow.jit(lambda x: (x * x + x) * x)
    for _ in range(12):
        assert_same(step(x), (A * A + A) * A)
    assert broken


def test_threads_share_the_card_and_leave_no_context_current():
    def work(number):
        result = np.asarray(on_card(A + number) + on_card(A))
        return result, int(driver.call("cuCtxGetCurrent"))

    with ThreadPoolExecutor(4) as pool:
        for number, (result, context) in enumerate(pool.map(work, range(24))):
            assert_same(result, 2 * A + number)
            assert context == 0


def test_each_card_has_its_own_memory_and_code():
    if "cuda:1" not in devices():
        pytest.skip("needs two cards")
    x = on_card(A)
    y = x.to_device("cuda:1")
    assert_same(y + y, np.asarray(x + x))
    with pytest.raises(ValueError, match="different devices, cuda and cuda:1"):
        x + y


def test_nothing_moves_unasked():
    x = on_card(A)
    for mistake in (lambda: x + ow.asarray(A), lambda: x.copy_(ow.asarray(A))):
        with pytest.raises(ValueError, match="to_device"):
            mistake()
    with pytest.raises(ValueError, match="copy=False"):
        ow.asarray(A, device="cuda", copy=False)
    with pytest.raises(RuntimeError, match="no device 'cuda:99'"):
        ow.asarray(A, device="cuda:99")
    for name in ("cuda:", "cuda:-1", "cuda:x", "cpu:1"):
        with pytest.raises(ValueError, match="unknown device"):
            ow.asarray(A, device=name)


def test_running_out_of_memory_is_survived():
    x = on_card(np.ones(1 << 21, np.float32))
    with pytest.raises(MemoryError, match=r"cannot allocate .* on cuda:0 .* are free; opweave's tensors there take"):
        ow.evaluate(x[:, None] + x)
    assert_same(x[:3] + x[:3], np.full(3, 2, np.float32))


@simulated_only
def test_the_cache_gives_way_but_not_before_its_blocks_are_idle(monkeypatch):
    double = ow.jit(lambda x: x + x)
    gc.collect()
    memory.heap_of("cuda").release_cache()
    on_other_cards = ow.stats()["device_bytes_cached"]
    with memory_of("cuda").context:
        _, free, total = sim.cuMemGetInfo()
    monkeypatch.setattr(sim, "MEMORY_BYTES", total - free + 100_000)
    result = double(on_card(np.ones(8192, np.float32)))
    large = on_card(np.zeros(60_000, np.uint8))
    assert large.nbytes == 60_000 and ow.stats()["device_bytes_cached"] - on_other_cards < 60_000
    assert_same(result, np.full(8192, 2, np.float32))


def test_bad_ptx_is_reported_with_the_compilers_log():
    code = b"// threads=1 shared=0\n.version 8.0\n.target sm_80\n.address_size 64\n.entry kernel() { frobnicate; }"
    with pytest.raises(driver.CudaError, match=r"(?s)INVALID_PTX.*frobnicate"):
        Kernel(code).function_in(memory_of("cuda").context)


def test_a_module_is_unloaded_after_its_last_launch(calls):
    card = memory_of("cuda")
    card.synchronize()
    code = b"// threads=1 shared=65536\n.version 8.0\n.target sm_80\n.address_size 64\n.entry kernel() { ret; }"
    function = Kernel(code).function_in(card.context)
    with card.context:
        driver.call("cuLaunchKernel", function, 1, 1, 1, 1, 1, 1, 65536, card.context.stream, 0, 0)
    card.synchronize()
    assert calls[-3:-1] == ["cuStreamSynchronize", "cuModuleUnload"]


def test_an_external_kernel_goes_through_the_host_and_says_so():
    entry = {"shape": lambda op, defaults, x: Inferred(x), "external": lambda x: np.sort(-x)}
    OPERATORS.register(operator_from({"schema": "cuda_tests::ranked(Tensor self) -> Tensor", **entry}))
    with ow.profile() as profile:
        result = call("cuda_tests.ranked", on_card(A))
    assert result.device == "cuda" and "copies 48 bytes from cuda to the host, and 48 bytes back" in str(profile)
    assert_same(result, np.sort(-A))


@pytest.mark.parametrize(
    ("setup", "message"),
    [
        ("sys.modules['cuda.bindings.driver'] = None", "pip install 'opweave[cuda]'"),
        ("", "found no card|needs an NVIDIA driver"),
        ("os.environ['OPWEAVE_CUDA'] = 'sim'; sim.CAPABILITIES = ()", "found no card (CUDA_VISIBLE_DEVICES is '')"),
        ("os.environ['OPWEAVE_CUDA'] = 'sim'; sim.CAPABILITIES = (75,)", "is sm_75, and opweave needs sm_80"),
        ("os.environ['OPWEAVE_CUDA'] = 'simulator'", "expected driver or sim"),
    ],
)
def test_what_is_missing_is_named(setup, message):
    bindings()
    source = f"""
        import os, sys, opweave as ow
        from opweave.testing.ptx import driver as sim
        {setup}
        try:
            ow.asarray([1.0], device="cuda")
        except (RuntimeError, ValueError) as error:
            print(error)
    """
    printed = run_python(source, OPWEAVE_CUDA="driver", CUDA_VISIBLE_DEVICES="")
    assert any(choice in printed for choice in message.split("|"))


def test_a_forked_child_is_refused_cuda_and_keeps_the_cpu():
    source = """
        import os, opweave as ow
        x, y = ow.asarray([1.0], device="cuda"), ow.asarray([2.0])
        if os.fork() == 0:
            for use in (x.tolist, lambda: ow.asarray([1.0], device="cuda")):
                try:
                    use()
                except RuntimeError as error:
                    print("spawn" in str(error))
            del x, use
            ow.evaluate(y)
            print(y.tolist(), ow.stats()["bytes_to_device"], "cuda" in ow.__array_namespace_info__().devices())
        else:
            os.wait()
            print(x.tolist())
    """
    assert run_python(source).splitlines() == ["True", "True", "[2.0] 4 False", "[1.0]"]


@simulated_only
def test_the_real_bindings_carry_every_call(tmp_path):
    bindings()
    if not shutil.which("cc"):
        missing("cc")
    source = f"""
        import pathlib, sys, pytest
        sys.path.append({str(TESTS)!r})
        import fake_libcuda
        fake_libcuda.install(pathlib.Path({str(tmp_path)!r}))
        chosen = "loop or graph or each_card or memory_is_survived or bad_ptx or unloaded or threads or stream"
        sys.exit(pytest.main([{__file__!r}, {__file__.replace(".py", "_dlpack.py")!r}, "-qk", chosen]))
    """
    assert " passed" in run_python(source, OPWEAVE_CUDA="driver")


def test_cached_memory_can_be_given_back():
    kept = ow.asarray(np.arange(1000.0), device="cuda")
    ow.evaluate(kept * 2)
    assert ow.stats()["device_bytes_cached"] > 0
    ow.empty_cache()
    assert ow.stats()["device_bytes_cached"] == ow.stats()["bytes_cached"] == 0
    assert_same(kept, np.arange(1000.0))


def test_a_small_graph_is_fused_once_its_launches_have_paid(monkeypatch):
    monkeypatch.setattr("opweave.runtime.plan.budget._TO_RUN_A_STEP", 2_000_000)
    x, launches = ow.asarray(np.arange(9.0), device="cuda"), []
    for step in range(12):
        with counted() as grown:
            assert_same(abs(x[step % 2 :][:7] - 3) * 2 + 5, abs(np.arange(9.0)[step % 2 :][:7] - 3) * 2 + 5)
        launches.append(grown["kernels_launched"])
    assert launches[0] >= 4 and launches[-4:] == [1] * 4

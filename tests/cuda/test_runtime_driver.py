"""The stand-in driver: it looks like cuda-bindings, and it catches the mistakes that it is there to catch."""

import enum
import inspect
import re
from pathlib import Path

import numpy as np
import pytest
from cuda_tools import bindings

import opweave.backends.cuda
from opweave.testing.ptx import driver as cu

FUNCTIONS = sorted(name for name in vars(cu) if re.match("cu[A-Z]", name))
RELAXED = cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
GLOBAL = cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL
STORE = b"""
.version 8.0
.target sm_80
.address_size 64
.visible .entry store(.param .u64 target, .param .u64 value) {
    .reg .b64 %rd<2>;
    ld.param.u64 %rd0, [target];
    ld.param.u64 %rd1, [value];
    st.global.u64 [%rd0], %rd1;
    ret;
}\0"""


def ok(results):
    assert results[0] == 0, cu.cuGetErrorString(results[0])
    return results[-1]


def refusal(results):
    return results[0].name.removeprefix("CUDA_ERROR_")


class Bench:
    """One word of memory, which starts as 0, and a kernel that stores to it."""

    def __init__(self):
        self.word = ok(cu.cuMemAlloc(8))
        self.module = ok(cu.cuModuleLoadDataEx(STORE, 0, [], []))
        self.function = ok(cu.cuModuleGetFunction(self.module, b"store"))
        ok(self.store(0, 1))
        ok(cu.cuCtxSynchronize())

    def store(self, value, stream, grid=(1, 1, 1), block=(1, 1, 1), shared=0):
        words = np.array([int(self.word), value], np.uint64)
        pointers = np.array([words.ctypes.data, words.ctypes.data + 8], np.uint64)
        return cu.cuLaunchKernel(self.function, *grid, *block, shared, stream, pointers.ctypes.data, 0)

    def read(self, stream):
        value = np.full(1, -1)
        ok(cu.cuMemcpyDtoHAsync(value.ctypes.data, self.word, 8, stream))
        assert value[0] == -1
        ok(cu.cuStreamSynchronize(stream))
        return value[0]


@pytest.fixture
def bench():
    ok(cu.cuInit(0))
    ok(cu.cuCtxPushCurrent(ok(cu.cuDevicePrimaryCtxRetain(0))))
    yield Bench()
    cu.cuCtxSynchronize()
    ok(cu.cuCtxPopCurrent())


def test_its_functions_take_and_give_what_the_bindings_do():
    for name in FUNCTIONS:
        ours, theirs = getattr(cu, name), getattr(bindings(), name)
        assert list(inspect.signature(ours).parameters) == list(inspect.signature(theirs).parameters), name
        documented = re.search(r"Returns\s+-------(.*?)(See Also|Notes|$)", theirs.__doc__, re.S)[1]
        results = inspect.getclosurevars(ours).nonlocals.get("results", 1)
        assert results == len(re.findall(r"^ *\w+ : ", documented, re.M)), name


def test_its_enums_have_the_bindings_values():
    enums = [it for it in vars(cu).values() if isinstance(it, enum.EnumType)]
    assert len(enums) >= 7
    for member in (member for each in enums for member in each):
        assert getattr(getattr(bindings(), type(member).__name__), member.name) == member.value


def test_it_has_every_function_that_the_runtime_names():
    sources = Path(opweave.backends.cuda.__file__).with_name("device").glob("*.py")
    named = {name for path in sources for name in re.findall(r"\bcu[A-Z][a-z]\w+", path.read_text())}
    assert len(named) > 25 and named <= set(FUNCTIONS)


def test_a_call_needs_the_right_context(bench):
    ok(cu.cuCtxPushCurrent(ok(cu.cuDevicePrimaryCtxRetain(1))))
    assert refusal(bench.store(1, 1)) == "INVALID_HANDLE"
    assert refusal(cu.cuMemFree(bench.word)) == "INVALID_VALUE"
    ok(cu.cuCtxPopCurrent())
    context = ok(cu.cuCtxPopCurrent())
    assert refusal(cu.cuMemAlloc(8)) == "INVALID_CONTEXT"
    ok(cu.cuCtxPushCurrent(context))


def test_a_missing_wait_gives_a_stale_value(bench):
    writer, reader, event = ok(cu.cuStreamCreate(1)), ok(cu.cuStreamCreate(1)), ok(cu.cuEventCreate(0))
    ok(bench.store(7, writer))
    ok(cu.cuEventRecord(event, writer))
    ok(bench.store(8, writer))
    assert bench.read(reader) == bench.read(1) == 0
    assert refusal(cu.cuEventElapsedTime(event, event)) == "NOT_READY"
    ok(cu.cuStreamWaitEvent(reader, event, 0))
    assert bench.read(reader) == 7


def test_blocking_streams_are_in_order_with_the_legacy_one_only(bench):
    first, second = ok(cu.cuStreamCreate(0)), ok(cu.cuStreamCreate(0))
    ok(bench.store(1, first))
    assert (bench.read(second), bench.read(1)) == (0, 1)
    ok(bench.store(2, 1))
    assert bench.read(second) == 2


@pytest.mark.parametrize("mistake", [lambda it: cu.cuMemFree(it.word), lambda it: cu.cuModuleUnload(it.module)])
def test_destroying_what_queued_work_needs_poisons_the_context(bench, mistake):
    ok(bench.store(1, 1))
    ok(mistake(bench))
    assert refusal(cu.cuStreamSynchronize(1)) == refusal(cu.cuMemAlloc(8)) == "LAUNCH_FAILED"


@pytest.mark.parametrize(
    "launch",
    [{"grid": (0, 1, 1)}, {"grid": (2**31, 1, 1)}, {"grid": (1, 65536, 1)}, {"block": (64, 32, 1)}, {"shared": 49153}],
)
def test_launch_limits(bench, launch):
    assert refusal(bench.store(1, 1, **launch)) == "INVALID_VALUE"


def test_capture_rules(bench):
    assert refusal(cu.cuStreamBeginCapture(1, RELAXED)) == "STREAM_CAPTURE_UNSUPPORTED"
    stream = ok(cu.cuStreamCreate(0))
    for mode, forbidden in [
        (RELAXED, lambda: cu.cuStreamSynchronize(stream)),
        (RELAXED, lambda: bench.store(1, 1)),
        (RELAXED, cu.cuCtxSynchronize),
        (GLOBAL, lambda: cu.cuMemAlloc(8)),
    ]:
        ok(cu.cuStreamBeginCapture(stream, mode))
        assert refusal(forbidden()) == "STREAM_CAPTURE_UNSUPPORTED"
        assert refusal(cu.cuStreamEndCapture(stream)) == "STREAM_CAPTURE_INVALIDATED"

    ok(cu.cuStreamBeginCapture(stream, RELAXED))
    ok(bench.store(5, stream))
    graph = ok(cu.cuStreamEndCapture(stream))
    assert bench.read(stream) == 0 and refusal(cu.cuGraphLaunch(graph, stream)) == "INVALID_VALUE"
    ok(cu.cuGraphLaunch(ok(cu.cuGraphInstantiate(graph, 0)), stream))
    assert bench.read(stream) == 5

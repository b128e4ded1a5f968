"""A strict stand-in for `cuda.bindings.driver`, above the PTX simulator. `OPWEAVE_CUDA=sim` chooses it.

Its functions take and give what the bindings' do: a tuple of a result code and the results. It refuses what the
driver's documentation forbids or leaves open, even where a card would usually let it pass.
"""

from __future__ import annotations

import ctypes
import functools
import itertools
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from opweave.testing.ptx import Kernel, SimulationError, launch, parse_module
from opweave.testing.ptx.driver.streams import Action, Capture, Context, Stream, Work
from opweave.testing.ptx.driver.types import (
    CUdevice_attribute,
    CUevent_flags,
    CUfunction_attribute,
    CUjit_option,
    CUresult,
    CUstream,
    CUstream_flags,
    CUstreamCaptureMode,
    Handle,
    Refusal,
    require,
)

__all__ = ["CUstream"]

# The machine: two cards, of the architectures that kernels are written for.
CAPABILITIES = (90, 80)
MEMORY_BYTES = 1 << 30
_MOST_GRID, _MOST_BLOCK, _MOST_THREADS = (2**31 - 1, 65535, 65535), (1024, 1024, 64), 1024
_MOST_PARAMETER_BYTES = 4096
# With the function's attribute, for each architecture, and without it.
_MOST_SHARED_BYTES, _DEFAULT_SHARED_BYTES = {90: 227 << 10, 80: 163 << 10}, 48 << 10

Kind = TypeVar("Kind")


@dataclass(eq=False)
class _Module:
    context: Context
    kernels: dict[str, Kernel]
    is_loaded: bool = True


@dataclass(eq=False)
class _Function:
    context: Context
    module: _Module
    kernel: Kernel
    most_dynamic_shared: int


@dataclass(eq=False)
class _Event:
    context: Context
    has_timing: bool
    work: list[Work] = field(default_factory=list)


@dataclass(eq=False)
class _Graph:
    context: Context
    actions: list[Action]
    is_executable: bool = False


class _Thread(threading.local):
    def __init__(self) -> None:
        self.contexts: list[Handle] = []
        self.reason = ""


_lock = threading.RLock()
_thread = _Thread()
_numbers = itertools.count(0x1000, 0x10)
_objects: dict[int, Any] = {}
_primary: list[Handle] = []


def _entry(results: int = 0) -> Callable[[Callable[..., Any]], Callable[..., tuple[Any, ...]]]:
    def decorate(function: Callable[..., Any]) -> Callable[..., tuple[Any, ...]]:
        @functools.wraps(function)
        def checked(*arguments: Any) -> tuple[Any, ...]:
            with _lock:
                try:
                    require(_primary or function.__name__ == "cuInit", "NOT_INITIALIZED", "cuInit was not called")
                    given = function(*arguments)
                except Refusal as refusal:
                    _thread.reason = str(refusal)
                    return refusal.status, *[None] * results
            return CUresult.CUDA_SUCCESS, *(given if results > 1 else [given] * results)

        return checked

    return decorate


def _new(thing: object) -> Handle:
    _objects[number := next(_numbers)] = thing
    return Handle(number)


def _current() -> Context:
    require(_thread.contexts, "INVALID_CONTEXT", "no context is current in this thread")
    context = _objects[int(_thread.contexts[-1])]
    require(context.fault is None, "LAUNCH_FAILED", context.fault)
    return context


def _own(handle: Any, kind: type[Kind]) -> Kind:
    thing: Any = _objects.get(int(handle))
    name = kind.__name__.strip("_").lower()
    require(isinstance(thing, kind), "INVALID_HANDLE", f"{int(handle):#x} is no live {name}")
    require(thing.context is _current(), "INVALID_HANDLE", f"the {name} is not of the current context")
    return thing


def _stream(handle: Any) -> Stream:
    if int(handle) in (0, 1, 2):
        return _current().per_thread if int(handle) == 2 else _current().legacy
    return _own(handle, Stream)


def _card(device: Any) -> int:
    require(0 <= int(device) < len(_primary), "INVALID_DEVICE", f"there is no device {int(device)}")
    return int(device)


def cuGetErrorString(error: CUresult) -> tuple[CUresult, bytes]:
    return CUresult.CUDA_SUCCESS, _thread.reason.encode()


@_entry()
def cuInit(Flags: int) -> None:
    require(Flags == 0, "INVALID_VALUE", "the flags must be 0")
    require(CAPABILITIES, "NO_DEVICE", "there is no card")
    _primary[:] = _primary or [_new(Context(capability)) for capability in CAPABILITIES]


@_entry(1)
def cuDriverGetVersion() -> int:
    return 12000


@_entry(1)
def cuDeviceGetCount() -> int:
    return len(_primary)


@_entry(1)
def cuDeviceGet(ordinal: int) -> Handle:
    return Handle(_card(ordinal))


@_entry(1)
def cuDeviceGetName(length: int, dev: Any) -> bytes:
    return f"simulated sm_{CAPABILITIES[_card(dev)]}\0".encode().ljust(length)[:length]


@_entry(1)
def cuDeviceGetAttribute(attrib: CUdevice_attribute, dev: Any) -> int:
    major, minor = divmod(CAPABILITIES[_card(dev)], 10)
    return major if CUdevice_attribute(attrib.value).name.endswith("MAJOR") else minor


@_entry(1)
def cuDevicePrimaryCtxRetain(dev: Any) -> Handle:
    return _primary[_card(dev)]


@_entry()
def cuCtxPushCurrent(ctx: Any) -> None:
    require(Handle(int(ctx)) in _primary, "INVALID_CONTEXT", f"{int(ctx):#x} is no context")
    _thread.contexts.append(Handle(int(ctx)))


@_entry(1)
def cuCtxPopCurrent() -> Handle:
    require(_thread.contexts, "INVALID_CONTEXT", "no context is current in this thread")
    return _thread.contexts.pop()


@_entry(1)
def cuCtxGetCurrent() -> Handle:
    return _thread.contexts[-1] if _thread.contexts else Handle(0)


@_entry()
def cuCtxSynchronize() -> None:
    context = _current()
    for stream in context.streams:
        stream.refuse_in_capture("synchronising the context")
    context.finish([work for stream in context.streams for work in stream.last])


@_entry(1)
def cuStreamCreate(Flags: int) -> Handle:
    return _new(_current().new_stream(CUstream_flags(Flags) == CUstream_flags.CU_STREAM_DEFAULT))


@_entry()
def cuStreamSynchronize(hStream: Any) -> None:
    _current().finish(_stream(hStream).queue(None))


@_entry()
def cuStreamWaitEvent(hStream: Any, hEvent: Any, Flags: int) -> None:
    require(Flags == 0, "INVALID_VALUE", "the flags must be 0")
    _stream(hStream).queue(None, _own(hEvent, _Event).work)


@_entry(1)
def cuEventCreate(Flags: int) -> Handle:
    return _new(_Event(_current(), CUevent_flags(Flags) == CUevent_flags.CU_EVENT_DEFAULT))


@_entry()
def cuEventRecord(hEvent: Any, hStream: Any) -> None:
    _own(hEvent, _Event).work = _stream(hStream).queue(None)


@_entry()
def cuEventSynchronize(hEvent: Any) -> None:
    _current().finish(_own(hEvent, _Event).work)


@_entry(1)
def cuEventElapsedTime(hStart: Any, hEnd: Any) -> float:
    times: list[Any] = []
    for event in (_own(hStart, _Event), _own(hEnd, _Event)):
        require(event.has_timing and event.work, "INVALID_HANDLE", "the event has no timing, or was never recorded")
        times.append(event.work[0].finished_at)
    require(None not in times, "NOT_READY", "the event has not been reached")
    return (times[1] - times[0]) * 1e3


@_entry()
def cuEventDestroy(hEvent: Any) -> None:
    _own(hEvent, _Event)
    del _objects[int(hEvent)]


def _free_bytes() -> int:
    return MEMORY_BYTES - sum(_current().allocations.values())


@_entry(2)
def cuMemGetInfo() -> tuple[int, int]:
    return _free_bytes(), MEMORY_BYTES


@_entry(1)
def cuMemAlloc(bytesize: int) -> Handle:
    context = _current()
    context.refuse_in_strict_capture("allocating")
    require(bytesize > 0, "INVALID_VALUE", "cannot allocate 0 bytes")
    require(bytesize <= _free_bytes(), "OUT_OF_MEMORY", "out of memory")
    context.allocations[address := context.memory.allocate(bytesize)] = bytesize
    return Handle(address)


@_entry()
def cuMemFree(dptr: Any) -> None:
    """It does not wait for work that uses the memory: the driver only "may"."""
    context = _current()
    context.refuse_in_strict_capture("freeing")
    require(context.allocations.pop(int(dptr), None), "INVALID_VALUE", f"{int(dptr):#x} was not allocated here")
    context.memory.free(int(dptr))


# All host memory counts as pinned, so a copy touches it only when its turn comes.
@_entry()
def cuMemcpyHtoDAsync(dstDevice: Any, srcHost: int, ByteCount: int, hStream: Any) -> None:
    memory = _current().memory
    _stream(hStream).queue_or_capture(lambda: memory.write(int(dstDevice), ctypes.string_at(srcHost, ByteCount)))


@_entry()
def cuMemcpyDtoHAsync(dstHost: int, srcDevice: Any, ByteCount: int, hStream: Any) -> None:
    memory = _current().memory
    _stream(hStream).queue_or_capture(
        lambda: ctypes.memmove(dstHost, memory.read(int(srcDevice), ByteCount), ByteCount)
    )


@_entry()
def cuMemcpyDtoDAsync(dstDevice: Any, srcDevice: Any, ByteCount: int, hStream: Any) -> None:
    target, source = int(dstDevice), int(srcDevice)
    require(abs(target - source) >= ByteCount, "INVALID_VALUE", "the source and the destination overlap")
    _stream(hStream).queue_or_capture(functools.partial(_current().memory.copy, target, source, ByteCount))


@_entry(1)
def cuModuleLoadDataEx(image: bytes, numOptions: int, options: list[CUjit_option], optionValues: list[Any]) -> Handle:
    context, given = _current(), dict(zip(options[:numOptions], optionValues))
    require(b"\0" in image, "INVALID_VALUE", "PTX must end in a NUL")
    text = image.partition(b"\0")[0].decode()
    try:
        if (target := re.search(r"\.target\s+sm_(\d+)", text)) and int(target[1]) > context.capability:
            raise SimulationError(f"PTX for sm_{target[1]} cannot run on sm_{context.capability}")
        return _new(_Module(context, parse_module(text).kernels))
    except SimulationError as error:
        if room := given.get(CUjit_option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES):
            log = str(error).encode()[: room - 1] + b"\0"
            given[CUjit_option.CU_JIT_ERROR_LOG_BUFFER][: len(log)] = log
        raise Refusal("INVALID_PTX", "a PTX JIT compilation failed") from error


@_entry()
def cuModuleUnload(hmod: Any) -> None:
    _own(hmod, _Module).is_loaded = False
    for number in [number for number, it in _objects.items() if isinstance(it, _Function) and not it.module.is_loaded]:
        del _objects[number]
    del _objects[int(hmod)]


@_entry(1)
def cuModuleGetFunction(hmod: Any, name: bytes) -> Handle:
    module = _own(hmod, _Module)
    require(name.decode() in module.kernels, "NOT_FOUND", f"the module has no kernel {name.decode()}")
    kernel = module.kernels[name.decode()]
    return _new(_Function(module.context, module, kernel, _DEFAULT_SHARED_BYTES - kernel.static_shared_size))


@_entry()
def cuFuncSetAttribute(hfunc: Any, attrib: CUfunction_attribute, value: int) -> None:
    function = _own(hfunc, _Function)
    fits = 0 <= value <= _MOST_SHARED_BYTES[function.context.capability] - function.kernel.static_shared_size
    require(fits, "INVALID_VALUE", f"{CUfunction_attribute(attrib.value).name} cannot be {value}")
    function.most_dynamic_shared = value


@_entry()
def cuLaunchKernel(
    f: Any,
    gridDimX: int,
    gridDimY: int,
    gridDimZ: int,
    blockDimX: int,
    blockDimY: int,
    blockDimZ: int,
    sharedMemBytes: int,
    hStream: Any,
    kernelParams: int,
    extra: int,
) -> None:
    function = _own(f, _Function)
    grid, block = (gridDimX, gridDimY, gridDimZ), (blockDimX, blockDimY, blockDimZ)
    sizes = function.kernel.parameter_sizes
    fits = all(1 <= extent <= most for extent, most in zip(grid + block, _MOST_GRID + _MOST_BLOCK))
    fits &= blockDimX * blockDimY * blockDimZ <= _MOST_THREADS
    require(fits, "INVALID_VALUE", f"cannot launch a grid of {grid} blocks of {block}")
    require(sharedMemBytes <= function.most_dynamic_shared, "INVALID_VALUE", "too much dynamic shared memory")
    require(sum(sizes) <= _MOST_PARAMETER_BYTES, "INVALID_VALUE", "the parameters take more than 4 KB")
    require(not extra and (kernelParams or not sizes), "INVALID_VALUE", "the parameters go in kernelParams")
    pointers = (ctypes.c_size_t * len(sizes)).from_address(kernelParams)[:] if sizes else []
    parameters = [ctypes.string_at(pointer, size) for pointer, size in zip(pointers, sizes)]

    def run() -> None:
        if not function.module.is_loaded:
            raise SimulationError("a kernel's module was unloaded before it ran")
        launch(function.kernel, grid, block, sharedMemBytes, parameters, function.context.memory)

    _stream(hStream).queue_or_capture(run)


@_entry()
def cuStreamBeginCapture(hStream: Any, mode: CUstreamCaptureMode) -> None:
    stream = _stream(hStream)
    require(stream is not stream.context.legacy, "STREAM_CAPTURE_UNSUPPORTED", "the legacy stream cannot be captured")
    require(stream.capture is None, "ILLEGAL_STATE", "the stream is being captured already")
    stream.capture = Capture(mode.value == CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)


@_entry(1)
def cuStreamEndCapture(hStream: Any) -> Handle:
    stream = _stream(hStream)
    if (capture := stream.capture) is None:
        raise Refusal("ILLEGAL_STATE", "the stream is not being captured")
    is_ours = capture.is_relaxed or capture.thread == threading.get_ident()
    require(is_ours, "STREAM_CAPTURE_WRONG_THREAD", "another thread began this capture")
    stream.capture = None
    require(capture.is_valid, "STREAM_CAPTURE_INVALIDATED", "an earlier call broke this capture")
    return _new(_Graph(stream.context, capture.actions))


def _graph(handle: Any, is_executable: bool) -> _Graph:
    graph = _own(handle, _Graph)
    require(graph.is_executable == is_executable, "INVALID_VALUE", "a graph and an executable graph were mixed up")
    return graph


@_entry(1)
def cuGraphInstantiate(hGraph: Any, flags: int) -> Handle:
    return _new(_Graph(_current(), _graph(hGraph, False).actions, is_executable=True))


@_entry()
def cuGraphLaunch(hGraphExec: Any, hStream: Any) -> None:
    for action in _graph(hGraphExec, True).actions:
        _stream(hStream).queue(action)


@_entry()
def cuGraphDestroy(hGraph: Any) -> None:
    _graph(hGraph, False)
    del _objects[int(hGraph)]


@_entry()
def cuGraphExecDestroy(hGraphExec: Any) -> None:
    _graph(hGraphExec, True)
    del _objects[int(hGraphExec)]

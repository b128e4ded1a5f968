"""Queues a plan's launches: one by one, or as a CUDA graph once the same frame has come back."""

from __future__ import annotations

import threading
import weakref
from array import array
from collections.abc import Sequence
from typing import Any, NamedTuple

from opweave.backends.cuda.codegen import MOST_BLOCKS
from opweave.backends.cuda.device.context import Context
from opweave.backends.cuda.device.driver import CudaError, call, failure
from opweave.backends.interface import BoundLaunch, Word

# In place of a kernel: the driver's own copy.
COPY = object()

# A graph holds its arguments by value, so it serves one frame. The allocator tends to hand a loop the same addresses.
_LEAST_LAUNCHES_IN_A_GRAPH = 3
_RUNS_BEFORE_CAPTURE = 2
_MOST_GRAPHS = 8
_MOST_FRAMES_COUNTED = 32


class _Step(NamedTuple):
    launch: tuple[Any, ...] | None  # cuLaunchKernel's arguments before the stream, or None for a copy
    places: list[int]  # of its words
    parameters: int  # the address of the pointers to those


class Launcher:
    """The driver takes a pointer to each argument. Those never change: a run only fills in the words behind them."""

    def __init__(self, context: Context, launches: Sequence[BoundLaunch]) -> None:
        self._context = context
        self._lock = threading.RLock()  # for the words and the graphs
        self._kernels = [launch.kernel for launch in launches]
        self._graphs: dict[bytes, Any] = {}
        self._runs: dict[bytes, int] = {}
        # A captured copy belongs to its allocations, and an address can come back as part of another.
        self._suits_a_graph = len(launches) >= _LEAST_LAUNCHES_IN_A_GRAPH and COPY not in self._kernels

        places: dict[Word, int] = {}
        used = [[places.setdefault(word, len(places)) for word in launch.arguments] for launch in launches]
        self._words = array("q", [word.constant for word in places])
        self._varying = [(place, *word) for word, place in places.items() if word.terms]
        self._pointers = [array("Q", [_address(self._words) + 8 * place for place in each]) for each in used]
        self._steps = [
            _Step(self._configuration(launch), each, _address(pointers))
            for launch, each, pointers in zip(launches, used, self._pointers)
        ]

    def _configuration(self, launch: BoundLaunch) -> tuple[Any, ...] | None:
        if (kernel := launch.kernel) is COPY:
            return None
        blocks = min(max(launch.work, 1), MOST_BLOCKS)
        return kernel.function_in(self._context), blocks, 1, 1, kernel.threads, 1, 1, kernel.shared_bytes

    def __call__(self, frame: bytes) -> None:
        context = self._context
        with self._lock, context:
            if frame not in self._graphs and self._deserves_a_graph(frame):
                self._capture(frame)
            if (graph := self._graphs.get(frame)) is None:
                self._queue(frame, context.stream)
            elif status := context.cu.cuGraphLaunch(graph, context.stream)[0]:
                raise failure("cuGraphLaunch", status)

    def _queue(self, frame: bytes, stream: Any) -> None:
        words, slots = self._words, memoryview(frame).cast("q")
        for place, value, terms in self._varying:
            for slot, factor in terms:
                value += slots[slot] * factor
            words[place] = value
        launch_kernel = self._context.cu.cuLaunchKernel
        for launch, places, parameters in self._steps:
            if launch is None:
                source, target, nbytes = map(words.__getitem__, places)
                call("cuMemcpyDtoDAsync", target, source, nbytes, stream)
            elif status := launch_kernel(*launch, stream, parameters, 0)[0]:
                raise failure("cuLaunchKernel", status)

    def _deserves_a_graph(self, frame: bytes) -> bool:
        # Making a graph costs as much as dozens of launches, so a plan whose frames wander stops making them.
        if not self._suits_a_graph or len(self._graphs) >= _MOST_GRAPHS:
            return False
        self._runs[frame] = runs = self._runs.pop(frame, 0) + 1
        if len(self._runs) > _MOST_FRAMES_COUNTED:
            del self._runs[next(iter(self._runs))]
        return runs > _RUNS_BEFORE_CAPTURE

    def _capture(self, frame: bytes) -> None:
        context, cu = self._context, self._context.cu
        with context.capture_lock:
            # Relaxed, because the garbage collector may run another library's finalizer, and that may free memory.
            call("cuStreamBeginCapture", context.capture_stream, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
            try:
                try:
                    self._queue(frame, context.capture_stream)
                finally:
                    graph = call("cuStreamEndCapture", context.capture_stream)
            except CudaError as error:
                if error.code == "STREAM_CAPTURE_INVALIDATED":
                    return  # Another library synchronised the whole card meanwhile. Nothing has run.
                raise
        try:
            self._graphs[frame] = executable = call("cuGraphInstantiate", graph, 0)
        finally:
            call("cuGraphDestroy", graph)
        weakref.finalize(self, context.retire, "cuGraphExecDestroy", executable)


def _address(words: array[int]) -> int:
    return words.buffer_info()[0]

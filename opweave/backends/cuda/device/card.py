"""A card's memory, as the runtime sees it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence

from opweave.backends.cuda.device.context import Context
from opweave.backends.cuda.device.driver import CudaError, call
from opweave.backends.interface import DeviceMemory

# DLPack's `stream`. Any other number is the driver's own handle, as LEGACY and 2, the per-thread stream, are too.
_UNORDERED, _LEGACY = -1, 1


class Card(DeviceMemory):
    def __init__(self, ordinal: int) -> None:
        self.ordinal = ordinal
        self._context: Context | None = None
        self._opening = threading.Lock()

    @property
    def context(self) -> Context:
        """The driver starts on first use. Two contexts would mean two streams, with no order between them."""
        if self._context is None:
            with self._opening:
                self._context = self._context or Context(self.ordinal)
        return self._context

    def allocate(self, nbytes: int) -> int:
        with self.context:
            try:
                return int(call("cuMemAlloc", nbytes))
            except CudaError as error:
                if error.code != "OUT_OF_MEMORY":
                    raise
            _, free, total = self.context.cu.cuMemGetInfo()
        raise MemoryError(
            f"cannot allocate {nbytes:,} bytes on cuda:{self.ordinal} ({self.context.name}), "
            f"where {free:,} of {total:,} are free"
        )

    def free(self, addresses: Sequence[int]) -> None:
        self.synchronize()
        with self.context, self.context.capture_lock:
            for address in addresses:
                call("cuMemFree", address)

    def upload(self, target: int, source: int, nbytes: int) -> None:
        # If the source is pinned, the card reads it only when the copy's turn comes.
        self._queue_copy("cuMemcpyHtoDAsync", target, source, nbytes)
        self.synchronize()

    def download(self, target: int, source: int, nbytes: int) -> None:
        self._queue_copy("cuMemcpyDtoHAsync", target, source, nbytes)
        self.synchronize()

    def copy(self, target: int, source: int, nbytes: int) -> None:
        self._queue_copy("cuMemcpyDtoDAsync", target, source, nbytes)

    def _queue_copy(self, function: str, target: int, source: int, nbytes: int) -> None:
        with self.context:
            if nbytes:
                call(function, target, source, nbytes, self.context.stream)

    def synchronize(self) -> None:
        self.context.synchronize()

    @property
    def stream(self) -> int:
        return int(self.context.stream)

    def current(self) -> Context:
        return self.context

    def lend(self, stream: int | None) -> Callable[[], None]:
        if stream is not None and (type(stream) is not int or stream < _UNORDERED):
            raise TypeError(f"__dlpack__: stream must be None, -1 or a CUDA stream as an integer, not {stream!r}")
        context, stream = self.context, stream or _LEGACY
        if stream in (_LEGACY, self.stream):
            return lambda: None  # The driver keeps these in order with ours.
        if stream != _UNORDERED:
            with context:
                event = call("cuEventCreate", int(context.cu.CUevent_flags.CU_EVENT_DISABLE_TIMING))
                try:
                    call("cuEventRecord", event, context.stream)
                    call("cuStreamWaitEvent", context.cu.CUstream(stream), event, 0)
                finally:
                    call("cuEventDestroy", event)
        # The borrower may let go while its work is still queued, on a stream that by then is destroyed.
        return context.synchronize_all_streams

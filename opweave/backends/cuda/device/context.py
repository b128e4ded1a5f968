"""A card's primary context, which PyTorch and CuPy use too, and the one stream that all our work on it goes to."""

from __future__ import annotations

import threading
from collections import deque
from typing import Any

from opweave.backends.cuda.device import driver
from opweave.backends.cuda.device.driver import Unavailable, call

_LEAST_CAPABILITY = 80


class Context:
    """Driver calls go inside `with context:`, which leaves the thread's current device as other libraries had it."""

    def __init__(self, ordinal: int) -> None:
        if ordinal >= (count := driver.card_count()):
            raise Unavailable(f"there is no device 'cuda:{ordinal}': the NVIDIA driver found {count} card(s)")
        self.cu = cu = driver.api()
        device = call("cuDeviceGet", ordinal)
        self.name = call("cuDeviceGetName", 256, device).partition(b"\0")[0].decode()
        major = call("cuDeviceGetAttribute", cu.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device)
        minor = call("cuDeviceGetAttribute", cu.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device)
        self.capability = 10 * major + minor
        if self.capability < _LEAST_CAPABILITY:
            raise Unavailable(f"the {self.name} is sm_{self.capability}, and opweave needs sm_80 or later")
        self.handle = call("cuDevicePrimaryCtxRetain", device)
        with self:
            # The driver orders a blocking stream with the legacy default stream, where PyTorch and CuPy work. So memory
            # that is shared with them stays coherent after the hand-over too.
            self.stream = call("cuStreamCreate", int(cu.CUstream_flags.CU_STREAM_DEFAULT))
            # Nothing runs on this one. Capturing a blocking stream would make the legacy one fail in other threads.
            self.capture_stream = call("cuStreamCreate", int(cu.CUstream_flags.CU_STREAM_NON_BLOCKING))
        # Held during a capture, and by calls that would break one.
        self.capture_lock = threading.RLock()
        self._retired: deque[tuple[str, Any]] = deque()

    def __enter__(self) -> None:
        driver.refuse_after_fork()
        if status := self.cu.cuCtxPushCurrent(self.handle)[0]:
            raise driver.failure("cuCtxPushCurrent", status)

    def __exit__(self, *exception: object) -> None:
        self.cu.cuCtxPopCurrent()

    def retire(self, destructor: str, handle: Any) -> None:
        """Have a handle destroyed once the work that is queued now has run. A finalizer may call this."""
        self._retired.append((destructor, handle))

    def synchronize(self) -> None:
        with self, self.capture_lock:
            due = [self._retired.popleft() for _ in range(len(self._retired))]
            call("cuStreamSynchronize", self.stream)
            for destructor, handle in due:
                call(destructor, handle)

    def synchronize_all_streams(self) -> None:
        with self, self.capture_lock:
            call("cuCtxSynchronize")

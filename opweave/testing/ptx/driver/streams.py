"""The stand-in driver's contexts and streams.

Work runs as late as CUDA allows: only when a synchronising call depends on it. A missing wait therefore gives stale
values every time, where a card would give them now and then.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from opweave.testing.ptx import Memory, SimulationError
from opweave.testing.ptx.driver.types import Refusal, require

Action = Callable[[], object]


@dataclass(eq=False)
class Work:
    action: Action | None
    after: list[Work]
    finished_at: float | None = None


@dataclass
class Capture:
    is_relaxed: bool
    thread: int = field(default_factory=threading.get_ident)
    actions: list[Action] = field(default_factory=list)
    is_valid: bool = True


@dataclass(eq=False)
class Stream:
    context: Context
    is_blocking: bool
    last: list[Work] = field(default_factory=list)  # empty at first
    capture: Capture | None = None

    def queue(self, action: Action | None, after: Iterable[Work] = ()) -> list[Work]:
        legacy = self.context.legacy
        blocking = [stream for stream in self.context.streams if stream.is_blocking]
        others = blocking if self is legacy else [legacy] * self.is_blocking
        for stream in (self, *others):
            stream.refuse_in_capture("an event, or work on the legacy stream")
        self.last = [Work(action, [*self.last, *after, *(work for stream in others for work in stream.last)])]
        return self.last

    def queue_or_capture(self, action: Action) -> None:
        if self.capture is None:
            self.queue(action)
        else:
            require(self.capture.is_valid, "STREAM_CAPTURE_INVALIDATED", "an earlier call broke this capture")
            self.capture.actions.append(action)

    def refuse_in_capture(self, what: str) -> None:
        if self.capture:
            self.capture.is_valid = False
            raise Refusal("STREAM_CAPTURE_UNSUPPORTED", f"{what} is not allowed during a capture")


class Context:
    def __init__(self, capability: int) -> None:
        self.capability = capability
        self.memory = Memory()
        self.allocations: dict[int, int] = {}
        self.streams: list[Stream] = []
        self.legacy = self.new_stream(is_blocking=True)
        self.per_thread = self.new_stream(is_blocking=True)
        # As on a card, the first fault fails every later call.
        self.fault: str | None = None

    def new_stream(self, is_blocking: bool) -> Stream:
        self.streams.append(Stream(self, is_blocking))
        return self.streams[-1]

    def refuse_in_strict_capture(self, what: str) -> None:
        for stream in self.streams:
            if stream.capture and not stream.capture.is_relaxed:
                stream.refuse_in_capture(what)

    def finish(self, wanted: Iterable[Work]) -> None:
        """Run this work and all that it waits for. After a fault, the rest is dropped."""
        stack = list(wanted)
        try:
            while stack:
                work = stack[-1]
                if work.after:
                    stack.append(work.after.pop())
                elif stack.pop().finished_at is None:
                    action, work.action = work.action, None
                    work.finished_at = time.perf_counter()
                    if action:
                        action()
        except BaseException as error:
            self.fault = str(error) or repr(error)
            for stream in self.streams:
                stream.last = []
            if isinstance(error, SimulationError):
                raise Refusal("LAUNCH_FAILED", self.fault) from error
            raise

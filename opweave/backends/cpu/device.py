"""Loads CPU kernels and runs them on the thread pool."""

from __future__ import annotations

import ctypes
import itertools
import math
import mmap
import os
from array import array
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from opweave.backends.cpu import scheduler
from opweave.backends.cpu.target import target_named
from opweave.backends.interface import BoundLaunch, CodeCache
from opweave.backends.llvm import machine

ENTRY = "kernel"

# In the units of a kernel's `work`. A part should take several microseconds, to be worth handing to another thread.
_LEAST_WORK_PER_PART = 16384
_PARTS_PER_THREAD = 8
_WORK_PER_SETUP = 100
# Kernels keep rows and tiles on the stack, and some systems give a thread only 128 KB.
_STACK_BYTES = 8 << 20
_LIBRARIES_PER_LINKER = 32

_libc = ctypes.CDLL(None)
_libc.calloc.restype = ctypes.c_void_p
_library_numbers = itertools.count()
# llvmlite takes this lock for each call, and a thread that holds it does not come along into a forked child.
os.register_at_fork(after_in_child=llvm.ffi.lib._lock._lock._at_fork_reinit)


class Kernel(NamedTuple):
    address: int
    library: Any  # unloads the code when it dies


@lru_cache(maxsize=1)
def _linker(generation: int) -> llvm.LLJIT:
    """A linker keeps tens of kilobytes of each library that it ever had. It dies with the last of them."""
    machine.initialise()
    return llvm.create_lljit_compiler(suppress_errors=True)


def link(code: bytes, exports: Sequence[str]) -> Any:
    """The library, which keeps its linker alive."""
    builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
    for name in exports:
        builder.export_symbol(name)
    number = next(_library_numbers)
    return builder.link(_linker(number // _LIBRARIES_PER_LINKER), f"opweave{number}")


def load(code: bytes) -> Kernel:
    library = link(code, [ENTRY])
    return Kernel(library[ENTRY], library)


def usable_cpus() -> int:
    """The CPUs that this process may run on, and no more than its container has the time for."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(count, _cpu_quota() or count)


@cache
def _cpu_quota() -> int | None:
    try:
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
    except (OSError, ValueError):
        return None
    return math.ceil(quota / period)


def _words(count: int) -> Any:
    """Zeroed memory on a cache line that is never freed, since a worker may read it until the process is gone."""
    address = _libc.calloc(count + 8, 8)
    return (ctypes.c_int64 * count).from_address(address + -address % 64)


def keep_forever(owner: object) -> None:
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(owner))


def _new_stack() -> int:
    """The top of a stack that is never freed. Only the pages that are used take memory, and the lowest one faults."""
    memory = mmap.mmap(-1, _STACK_BYTES, mmap.MAP_PRIVATE)
    keep_forever(memory)
    bottom = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    _libc.mprotect(ctypes.c_void_p(bottom), ctypes.c_size_t(mmap.PAGESIZE), 0)
    return bottom + _STACK_BYTES - mmap.PAGESIZE


class Pool:
    def __init__(self, code: bytes) -> None:
        library = link(code, scheduler.EXPORTS)
        # Workers are still inside this code while the interpreter shuts down.
        keep_forever(library)
        self.copy = Kernel(library["copy"], library)
        self._work = ctypes.c_void_p(library["work"])
        self._run = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_char_p)(library["run"])
        self._state = _words(scheduler.POOL_WORDS)
        self._stack = _new_stack()
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        """Start with no workers, which is also what a forked child has."""
        self._threads = 1
        ctypes.memset(self._state, 0, ctypes.sizeof(self._state))
        self._state[scheduler.STACK] = self._stack
        for mutex in (scheduler.MUTEX, scheduler.CALLER):
            _libc.pthread_mutex_init(ctypes.byref(self._state, 8 * mutex), None)
        _libc.pthread_cond_init(ctypes.byref(self._state, 8 * scheduler.CONDITION), None)

    def _grow(self, threads: int) -> None:
        while self._threads < threads:
            argument = _words(2)
            argument[:] = ctypes.addressof(self._state), self._threads
            attributes = _words(16)
            _libc.pthread_attr_init(attributes)
            _libc.pthread_attr_setstacksize(attributes, ctypes.c_size_t(_STACK_BYTES))
            error = _libc.pthread_create(ctypes.byref(ctypes.c_void_p()), attributes, self._work, argument)
            if error:
                raise OSError(error, f"cannot start thread {self._threads + 1} of {threads}; lower OPWEAVE_NUM_THREADS")
            self._threads += 1

    def launcher(self, launches: Sequence[BoundLaunch], threads: int | None) -> Callable[[bytes], None]:
        """Lay out the table that `scheduler.run` reads: a header, arguments, their constants, and two lists."""
        threads = threads or usable_cpus()
        header = 7
        constants: list[int] = []
        patches: list[int] = []
        calls: list[int] = []
        for launch in launches:
            calls += launch.kernel.address, header + len(constants), _parts(launch, threads)
            for constant, terms in launch.arguments:
                for slot, factor in terms:
                    patches += header + len(constants), slot, factor
                constants.append(constant)
        starts = itertools.accumulate(map(len, (constants, constants, patches, calls)), initial=header)
        table = array("q", [ctypes.addressof(self._state), threads, *starts, *constants, *constants, *patches, *calls])

        run: Any = partial(self._run, ctypes.c_void_p(table.buffer_info()[0]))
        run.keeps_alive = table, [launch.kernel for launch in launches]
        needed = min(threads, max(calls[2::3], default=1))
        # Now, so that a failure spoils no tensor that the plan overwrites. A run starts them again after a fork.
        self._grow(needed)

        def run_with_workers(frame: bytes) -> None:
            self._grow(needed)
            run(frame)

        return run if needed == 1 else run_with_workers


def _parts(launch: BoundLaunch, threads: int) -> int:
    affordable = max(threads, launch.work // (_WORK_PER_SETUP * launch.setup + 1))
    parts = min(launch.work // _LEAST_WORK_PER_PART, threads * _PARTS_PER_THREAD, affordable) if threads > 1 else 1
    return max(1, parts if parts < threads else parts - parts % threads)


def start_pool(cache: CodeCache) -> Pool:
    host = target_named("host")

    def build() -> bytes:
        module = host.new_module()
        scheduler.write_scheduler(module)
        return host.generate(str(module), optimise=False)

    return Pool(cache(f"scheduler {host} LLVM {machine.VERSION}", build))

"""Compiled programs and their kernels: from memory, else from disk, else from the compiler."""

from __future__ import annotations

import gc
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from opweave.backends.interface import KernelBackend
from opweave.backends.program import Program
from opweave.runtime.cache import disk_cache
from opweave.runtime.cache.bounded import BoundedCache
from opweave.runtime.plan.progress import Progress
from opweave.runtime.settings import Execution
from opweave.runtime.stats import counters

# How many collections of the middle generation lie between two full ones.
_USUAL_COLLECTIONS = gc.get_threshold()[2]
_RAREST_COLLECTIONS = max(300, _USUAL_COLLECTIONS)
_kernels: BoundedCache[str, Any] = BoundedCache(4096)


class Loaded(NamedTuple):
    program: Program
    kernels: dict[str, Any]
    is_from_disk: bool = False


def cached_code(key: str, build: Callable[[], bytes]) -> bytes:
    code = disk_cache.read(key)
    if code is None:
        disk_cache.write(key, code := build())
    return code


def _kernel(backend: KernelBackend, key: str, build: Callable[[], bytes] | None = None) -> Any | None:
    kernel = _kernels.get(key)
    if kernel is None:
        code = disk_cache.read(key)
        if code is None:
            if build is None:
                return None
            disk_cache.write(key, code := build())
            counters.kernels_compiled += 1
        kernel = _kernels.remember(key, backend.load(code))
    return kernel


@contextmanager
def _sparing_other_threads() -> Iterator[None]:
    """The IR's many objects would set off full garbage collections, each of which stops every thread for 0.1 s."""
    if is_shared := threading.active_count() > 1:
        gc.set_threshold(*gc.get_threshold()[:2], _RAREST_COLLECTIONS)
    try:
        yield
    finally:
        if is_shared:
            gc.set_threshold(*gc.get_threshold()[:2], min(gc.get_count()[2] + _USUAL_COLLECTIONS, _RAREST_COLLECTIONS))


def load_program(description: str, backend: KernelBackend, execution: Execution, build: Callable[[Any], Any]) -> Loaded:
    """`description` must say all about the module that `build(compiler)` makes, since it is the key on disk."""
    digests = [plugin.digest for plugin in execution.plugins]
    key = (
        f"{backend.identity(execution.options)} {execution.options} {execution.fuse == 'never'} {digests} {description}"
    )
    is_storable = None not in digests
    if is_storable and (stored := disk_cache.read(key)) is not None:
        program = Program.from_bytes(stored)
        kernels = {launch.kernel: _kernel(backend, launch.kernel) for launch in program.launches}
        if None not in kernels.values():
            return Loaded(program, kernels, is_from_disk=True)

    with _sparing_other_threads(), Progress() as progress:
        from opweave.runtime.plan import compiler

        module = compiler.lower(build(compiler), backend, execution, progress.show)
        program, builders = backend.compile(module, execution.options)
        kernels = {}
        for number, (name, builder) in enumerate(builders.items(), 1):
            progress.show(f"kernel {number} of {len(builders)}")
            kernels[name] = _kernel(backend, name, builder)
    if is_storable:
        disk_cache.write(key, program.to_bytes())
    return Loaded(program, kernels)

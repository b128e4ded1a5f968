"""Compiled programs and their kernels: from memory, else from disk, else from the compiler."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from opweave.backends.interface import KernelBackend
from opweave.backends.program import Program
from opweave.runtime.cache import disk_cache
from opweave.runtime.cache.bounded import BoundedCache
from opweave.runtime.plan.progress import Progress
from opweave.runtime.settings import Execution
from opweave.runtime.stats import counters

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

    from opweave.runtime.plan import compiler

    with Progress() as progress:
        module = compiler.lower(build(compiler), backend, execution, progress.show)
        program, builders = backend.compile(module, execution.options)
        kernels = {}
        for number, (name, builder) in enumerate(builders.items(), 1):
            progress.show(f"kernel {number} of {len(builders)}")
            kernels[name] = _kernel(backend, name, builder)
    if is_storable:
        disk_cache.write(key, program.to_bytes())
    return Loaded(program, kernels)

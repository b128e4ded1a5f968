"""NVIDIA's tools, for the tests that need them. In CI a missing one is a failure, and elsewhere a skip."""

import contextlib
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from importlib import import_module
from pathlib import Path

import pytest

from opweave.backends.cuda import codegen
from opweave.opset.types.dtypes import float64
from opweave.runtime.memory.device_heap import DeviceHeap
from opweave.testing.ptx import driver as sim

ARCHITECTURES = (80, 90)
IS_SIMULATED = os.environ["OPWEAVE_CUDA"] == "sim"
simulated_only = pytest.mark.skipif(not IS_SIMULATED, reason="it looks into the stand-in driver")
on_a_card_only = pytest.mark.skipif(IS_SIMULATED, reason="it needs NVIDIA's own libraries, and so a real card")

_assembled = set()
_assembler = ThreadPoolExecutor(os.cpu_count())


def missing(what):
    (pytest.fail if os.environ.get("CI") and sys.platform == "linux" else pytest.skip)(f"needs {what}")


def bindings():
    try:
        return import_module("cuda.bindings.driver")
    except ImportError:
        missing("cuda-bindings")


@cache
def _ptxas():
    from_wheels = (path for folder in sys.path for path in Path(folder).glob("nvidia/*/bin/ptxas"))
    return next(from_wheels, None) or shutil.which("ptxas")


def assemble(code, architecture):
    """What ptxas says of the kernel's registers and spills."""
    architecture = "sm_90a" if b".target sm_90a" in code else architecture
    command = [_ptxas() or missing("ptxas"), "-v", f"-arch={architecture}", "-o", os.devnull, "-"]
    finished = subprocess.run(command, input=code, capture_output=True, check=False)
    assert finished.returncode == 0, f"ptxas -arch={architecture}:\n{finished.stderr.decode()}{code.decode()}"
    return finished.stderr.decode()


@contextlib.contextmanager
def assembling_every_kernel(monkeypatch):
    """Whatever is compiled for one architecture is generated for each, and assembled while the test goes on."""
    compile_module, jobs = codegen.compile, []

    def compile_and_note(module, capability):
        program, builders = compile_module(module, capability)
        builders = {key: cache(build) for key, build in builders.items()}
        is_hoppers = any(op.name == "gpu.wgmma" or getattr(op, "factors", None) is float64 for op in module.walk())
        for each in [capability] if is_hoppers else ARCHITECTURES:
            for key, build in (builders if each == capability else compile_module(module, each)[1]).items():
                if key not in _assembled:
                    _assembled.add(key)
                    jobs.append(_assembler.submit(assemble, build(), f"sm_{each}"))
        return program, builders

    if IS_SIMULATED:  # A real driver assembles them itself.
        monkeypatch.setattr(codegen, "compile", compile_and_note)
    yield
    for job in jobs:
        job.result()


@contextlib.contextmanager
def strict_simulation(monkeypatch):
    """A block from the cache counts as unwritten, and a fault neither goes unseen nor outlives the test."""
    take = DeviceHeap.take

    def take_and_forget(heap, capacity):
        address, context = take(heap, capacity), heap.memory.context
        with sim._lock:
            stream = sim._objects[int(context.stream)]
            stream.queue(partial(stream.context.memory.forget, address, capacity))
        return address

    if IS_SIMULATED:
        monkeypatch.setattr(DeviceHeap, "take", take_and_forget)
    yield
    contexts = [sim._objects[int(handle)] for handle in sim._primary]
    try:
        for context in contexts:
            context.finish([work for stream in context.streams for work in stream.last])
    finally:
        for context in contexts:
            context.fault = None

"""Times opweave beside torch eager and torch.compile on one GPU, with CUDA events, and writes the figures as JSON.

Several processes compile and check the workloads side by side. Then they take turns to time them, on an idle card.
Every result is checked against PyTorch in float64. With OPWEAVE_CUDA=sim it runs on tiny sizes and PyTorch stays on the
CPU: that checks this script, and its figures mean nothing.
"""

import argparse
import json
import math
import multiprocessing
import os
import statistics
import sys
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import torch
import torch._inductor.config
from gpu_workloads import FULL_SIZE, SECOND_SIZE, WORKLOADS, Indexes
from libraries import TorchNamespace

import opweave as ow
from opweave.backends import memory_of
from opweave.backends.cuda.device.driver import CudaError, call

SIMULATED = os.environ.get("OPWEAVE_CUDA") == "sim"
TORCH_DEVICE, TORCH_BACKEND = ("cpu", "eager") if SIMULATED else ("cuda", "inductor")
SIZES = (128, 256) if SIMULATED else (FULL_SIZE, SECOND_SIZE)
BATCHES, SECONDS_PER_BATCH, MOST_CALLS = (1, 0, 1) if SIMULATED else (5, 0.01, 100)
# Of the largest element. Halves are rounded after each step of a workload, and tf32 has the precision of float16.
TOLERANCES = {"float64": 1e-11, "float32": 2e-4, "tf32": 2e-3, "float16": 2e-3, "bfloat16": 2e-2}
PEERS = ("torch eager", "torch.compile")
# The last is the second size, whose time is scaled to the work of the first.
OURS = ("opweave", "ow.jit", "resized")


class TorchWithLayers(TorchNamespace):
    def __init__(self):
        super().__init__()
        self.nn, self.topk, self.grad = torch.nn.functional, torch.topk, torch.func.grad

    def sort(self, x):
        return torch.sort(x, stable=True).values


def as_tuple(result):
    return result if isinstance(result, tuple) else (result,)


def elapsed(function, calls):
    """The events go on the legacy stream, which the driver keeps in order with both PyTorch's work and ours."""
    context = memory_of("cuda").context
    with context:
        legacy, start, stop = context.cu.CUstream(1), call("cuEventCreate", 0), call("cuEventCreate", 0)
        call("cuEventRecord", start, legacy)
    for _ in range(calls):
        function()
    with context:
        call("cuEventRecord", stop, legacy)
        call("cuEventSynchronize", stop)
        seconds = call("cuEventElapsedTime", start, stop) / 1e3
        call("cuEventDestroy", start)
        call("cuEventDestroy", stop)
    return max(seconds, 1e-9)


def steady(function):
    once = min(elapsed(function, 1) for _ in range(BATCHES))
    calls = min(max(int(SECONDS_PER_BATCH / once), 1), MOST_CALLS)
    return statistics.median(elapsed(function, calls) / calls for _ in range(BATCHES))


def kernel_times(function):
    """The microseconds of each launch of one call, from PyTorch's profiler, which sees the whole process."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        elapsed(function, 1)
    launches = [event for event in profile.events() if event.device_type == torch.autograd.DeviceType.CUDA]
    return [round(event.device_time, 1) for event in sorted(launches, key=lambda event: event.time_range.start)]


def copy_rate():
    """Bytes read and written in a second, by the driver's own copy."""
    memory, nbytes = memory_of("cuda"), 8 * SIZES[0] ** 2
    blocks = [memory.allocate(nbytes) for _ in range(2)]
    seconds = steady(partial(memory.copy, *blocks, nbytes))
    memory.free(blocks)
    return 2 * nbytes / seconds


def drawn(workload, size):
    torch.manual_seed(0)
    return [
        torch.randint(shape.stop, shape.shape, device=TORCH_DEVICE)
        if isinstance(shape, Indexes)
        else (torch.rand(shape, device=TORCH_DEVICE) + workload.least).to(getattr(torch, workload.dtype))
        for shape in workload.shapes(size)
    ]


def to_opweave(x):
    """A copy, because a call on shared memory waits for the card."""
    ow.evaluate(copy := ow.from_dlpack(x, device="cuda", copy=True))
    return copy


def to_torch(x):
    return x if isinstance(x, torch.Tensor) else torch.from_dlpack(x.to_device(TORCH_DEVICE))


def evaluated(function, *tensors):
    ow.evaluate(result := function(*tensors))
    return result


class Contest:
    """One workload. Its inputs are drawn anew for each use, so that many can wait on one card."""

    def __init__(self, name, libraries):
        self.workload = workload = WORKLOADS[name]
        run, xp = workload.run, TorchWithLayers()
        # `ow.jit` queues its work as PyTorch does. Plain opweave waits for each result, so the host's time counts.
        functions = {
            "ow.jit": ow.jit(partial(run, ow)),
            "opweave": partial(evaluated, partial(run, ow)),
            "resized": ow.jit(partial(run, ow)),
            "torch eager": partial(run, xp),
            "torch.compile": partial(torch.compile(run, dynamic=False, backend=TORCH_BACKEND), xp),
        }
        self.functions = {library: function for library, function in functions.items() if library in libraries}
        self.work = {}
        self.figures = {"group": workload.group, "dtype": workload.dtype, "shapes": str(workload.shapes(SIZES[0]))}
        self.figures |= {"seconds": {}, "first_seconds": {}, "kernel_microseconds": {}, "errors": {}}

    @contextmanager
    def _calling(self, library):
        size, settings = SIZES[library == "resized"], self.workload.settings
        inputs = drawn(self.workload, size)
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = settings.get("tf32", False)
        try:
            with ow.context(**settings):
                arguments = list(map(to_opweave, inputs)) if library in OURS else inputs
                yield partial(self.functions[library], *arguments), inputs, size
        except Exception as error:  # One library's failure should not cost the other figures.
            self.figures["errors"][library] = repr(error)[:1000]
            del self.functions[library]

    def _check(self, result, inputs, size):
        workload, results = self.workload, list(map(to_torch, as_tuple(result)))
        exact = as_tuple(workload.run(TorchWithLayers(), *(x.double() if x.is_floating_point() else x for x in inputs)))
        tolerance = TOLERANCES["tf32" if workload.settings.get("tf32") else workload.dtype]
        for got, expected in zip(results, exact, strict=True):
            allowed = tolerance * expected.abs().max() if expected.is_floating_point() else 0
            if got.shape != expected.shape or not (error := (got - expected).abs().max()) <= allowed:
                raise ValueError(f"the result is wrong: {error} > {allowed}")
        nbytes = sum(x.numel() * x.element_size() for x in (*inputs, *results))
        self.work[size] = workload.flops(*workload.shapes(size)) if workload.flops else nbytes

    def compile(self):
        for library in list(self.functions):
            with self._calling(library) as (function, _, _):
                start = time.perf_counter()
                elapsed(function, 1)
                self.figures["first_seconds"][library] = time.perf_counter() - start
                # Plans that settle on their sizes do so now.
                elapsed(function, 1 if SIMULATED else 20)

    def time(self, lists_kernels):
        for library in list(self.functions):
            with self._calling(library) as (function, inputs, size):
                seconds = steady(function)
                if lists_kernels and library != "opweave":
                    self.figures["kernel_microseconds"][library] = kernel_times(function)
                self._check(function(), inputs, size)
                self.figures["seconds"][library] = seconds * self.work[SIZES[0]] / self.work[size]
        self.figures["flops" if self.workload.flops else "bytes"] = self.work.get(SIZES[0], math.nan)
        return self.figures


def release_memory():
    torch.cuda.empty_cache()
    ow.empty_cache()


def work(names, all_compiled, turn, results, options):
    torch.set_grad_enabled(False)
    torch._inductor.config.compile_threads = 1
    contests = {}
    for name in iter(names.get, None):
        contests[name] = Contest(name, options.libraries)
        contests[name].compile()
        print(f"compiled {name}", file=sys.stderr)
        release_memory()
    if options.kernels:
        kernel_times(lambda: None)  # The profiler takes seconds to start.
    all_compiled.wait()
    with turn:
        for name, contest in contests.items():
            results.put((name, contest.time(options.kernels)))
            release_memory()


def measured(options):
    """Each workload's name and figures, as they come."""
    spawn, jobs = multiprocessing.get_context("spawn"), min(options.jobs, len(options.workloads))
    names, results = spawn.Queue(), spawn.Queue()
    for name in [*reversed(options.workloads), *[None] * jobs]:
        names.put(name)
    arguments = names, spawn.Barrier(jobs), spawn.Lock(), results, options
    workers = [spawn.Process(target=work, args=arguments, daemon=True) for _ in range(jobs)]
    for worker in workers:
        worker.start()
    for _ in options.workloads:
        while results.empty():
            if any(worker.exitcode for worker in workers):
                sys.exit("a process of the benchmark failed")
            time.sleep(0.05)
        yield results.get()


def row(name, figures, rate):
    seconds = {library: figures["seconds"].get(library, math.nan) for library in (*PEERS, *OURS)}
    ours = seconds["ow.jit"]
    if "flops" in figures:
        reach = f"{figures['flops'] / ours / 1e12:.0f} TFLOP/s"
    else:
        reach = f"{figures['bytes'] / ours / rate:.0%} of the copy rate"
    times = [f"{value * 1e6:,.0f}" for value in seconds.values()]
    return [name, *times, *(f"{seconds[peer] / ours:.2f}x" for peer in PEERS), reach]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"groups, or any of {', '.join(WORKLOADS)}; all by default")
    parser.add_argument("--libraries", nargs="+", choices=PEERS + OURS, default=PEERS + OURS)
    parser.add_argument("--kernels", action="store_true", help="also save the time of each launch")
    parser.add_argument("--jobs", type=int, default=max(1, os.cpu_count() - 2), help="processes that compile")
    parser.add_argument("--output", type=Path, default=Path("gpu-results.json"))
    options = parser.parse_args()
    if unknown := set(options.workloads) - {*WORKLOADS, *(it.group for it in WORKLOADS.values())}:
        parser.error(f"unknown workload {min(unknown)}")
    wanted = set(options.workloads or WORKLOADS)
    options.workloads = [name for name, it in WORKLOADS.items() if wanted & {name, it.group}]
    try:
        card = memory_of("cuda").context.name
    except CudaError as error:
        sys.exit(str(error))
    if not (SIMULATED or torch.cuda.is_available()):
        sys.exit(f"figures count only beside PyTorch, and torch {torch.__version__} cannot use this card")

    rate, done = copy_rate(), {}
    results = {"card": card, "simulated": SIMULATED, "torch": torch.__version__, "copy_bytes_per_second": rate}
    for name, figures in measured(options):
        done[name] = figures
        results["workloads"] = {name: done[name] for name in options.workloads if name in done}
        options.output.write_text(json.dumps(results, indent=1))

    print(f"{card}: copies at {rate / 1e9:.0f} GB/s. Steady time, microseconds\n")
    print("| Workload |", " | ".join(PEERS + OURS), "| ow.jit against eager | against compile | ow.jit reaches |")
    print("| --- |" + " ---: |" * 8)
    for name, figures in results["workloads"].items():
        print("|", " | ".join(row(name, figures, rate)), "|")
    sys.exit("\n".join(f"{name}: {it['errors']}" for name, it in done.items() if it["errors"]) or None)


if __name__ == "__main__":
    main()

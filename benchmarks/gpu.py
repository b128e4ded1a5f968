"""Times opweave beside torch eager and torch.compile on one GPU, with CUDA events, and writes the figures as JSON.

Every result is checked against PyTorch in float64. With OPWEAVE_CUDA=sim it runs on tiny sizes and PyTorch stays on the
CPU: that checks this script, and its figures mean nothing.
"""

import argparse
import json
import math
import os
import statistics
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
from gpu_workloads import CASES, FULL_SIZE, POSITIVE_INPUTS, function_of
from libraries import TorchNamespace

import opweave as ow
from opweave.backends import memory_of
from opweave.backends.cuda.device.driver import CudaError, call

SIMULATED = os.environ.get("OPWEAVE_CUDA") == "sim"
TORCH_DEVICE = "cpu" if SIMULATED else "cuda"
# No workload starts after this, so that the whole ends within eight minutes.
LAST_START_SECONDS = 400
BATCHES, SECONDS_PER_BATCH, MOST_CALLS = (1, 0, 1) if SIMULATED else (5, 0.05, 200)
# Of the largest element.
TOLERANCES = {"float64": 1e-11, "float32": 2e-4, "bfloat16": 1e-2}
LIBRARIES = ("torch eager", "torch.compile", "opweave", "ow.jit")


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
    calls = min(max(int(SECONDS_PER_BATCH / elapsed(function, 1)), 1), MOST_CALLS)
    return statistics.median(elapsed(function, calls) / calls for _ in range(BATCHES))


def copy_rate(nbytes):
    """Bytes read and written in a second, by the driver's own copy."""
    memory = memory_of("cuda")
    blocks = [memory.allocate(nbytes) for _ in range(2)]
    seconds = steady(partial(memory.copy, *blocks, nbytes))
    memory.free(blocks)
    return 2 * nbytes / seconds


def evaluated(function, *tensors):
    ow.evaluate(result := function(*tensors))
    return result


def contenders(name, inputs, dtype):
    """`ow.jit` queues its work as PyTorch does. Plain opweave waits for each result, so the host's time counts."""
    run = function_of(name)
    ours = [ow.asarray(x.double().cpu().numpy(), dtype=getattr(ow, dtype), device="cuda") for x in inputs]
    compiled = torch.compile(run, dynamic=False, backend="eager" if SIMULATED else "inductor")
    return {
        "ow.jit": partial(ow.jit(partial(run, ow)), *ours),
        "opweave": partial(evaluated, partial(run, ow), *ours),
        "torch eager": partial(run, TorchNamespace(), *inputs),
        "torch.compile": partial(compiled, TorchNamespace(), *inputs),
    }


def check(result, exact, dtype):
    for got, expected in zip(as_tuple(result), exact, strict=True):
        if isinstance(got, ow.Tensor):
            got = torch.from_numpy(np.array(got, np.float64)).to(TORCH_DEVICE)
        if got.shape != expected.shape or not (got - expected).abs().max() <= TOLERANCES[dtype] * expected.abs().max():
            raise ValueError("the result is wrong")


def measure(name, size):
    dtype, shapes = CASES[name]
    torch.manual_seed(0)
    low = 0.5 if name in POSITIVE_INPUTS else -0.5
    inputs = [(torch.rand(shape, device=TORCH_DEVICE) + low).to(getattr(torch, dtype)) for shape in shapes(size)]
    exact = as_tuple(function_of(name)(TorchNamespace(), *(x.double() for x in inputs)))
    figures = {"shapes": shapes(size), "dtype": dtype, "seconds": {}, "first_seconds": {}, "errors": {}}
    figures["bytes"] = sum(x.numel() for x in (*inputs, *exact)) * inputs[0].element_size()
    for library, function in contenders(name, inputs, dtype).items():
        try:
            start = time.perf_counter()
            result = function()
            figures["first_seconds"][library] = time.perf_counter() - start
            check(result, exact, dtype)
            seconds = steady(function)
            check(function(), exact, dtype)
            figures["seconds"][library] = seconds
        except Exception as error:  # One library's failure should not cost the other figures.
            figures["errors"][library] = repr(error)
    return figures


def row(name, figures, rate):
    seconds = {library: figures["seconds"].get(library, math.nan) for library in LIBRARIES}
    ours = seconds["ow.jit"]
    if name.startswith("matmul"):
        share = f"{seconds['torch eager'] / ours:.0%} of cuBLAS"
    else:
        share = f"{figures['bytes'] / ours / rate:.0%} of the copy rate"
    times = [f"{value * 1e3:.3g}" for value in seconds.values()]
    return [name, *times, f"{seconds['torch.compile'] / ours:.2f}x", share]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(CASES)}; all by default")
    parser.add_argument("--output", type=Path, default=Path("gpu-results.json"))
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(CASES):
        parser.error(f"unknown workload {min(unknown)}")
    try:
        card = memory_of("cuda").context.name
    except CudaError as error:
        sys.exit(str(error))
    if not (SIMULATED or torch.cuda.is_available()):
        sys.exit(f"figures count only beside PyTorch, and torch {torch.__version__} cannot use this card")

    torch.set_grad_enabled(False)
    size, deadline = 32 if SIMULATED else FULL_SIZE, time.monotonic() + LAST_START_SECONDS
    rate = copy_rate(8 * size * size)
    results = {"card": card, "simulated": SIMULATED, "torch": torch.__version__, "copy_bytes_per_second": rate}
    results |= {"workloads": {}, "not_run": options.workloads or list(CASES)}
    print(f"{card}: copies at {rate / 1e9:.0f} GB/s. Steady time, ms\n")
    print("| Workload |", " | ".join(LIBRARIES), "| ow.jit against torch.compile | ow.jit reaches |")
    print("| --- |" + " ---: |" * (len(LIBRARIES) + 2))
    while results["not_run"] and time.monotonic() < deadline:
        name = results["not_run"].pop(0)
        results["workloads"][name] = figures = measure(name, size)
        options.output.write_text(json.dumps(results, indent=1))
        print("|", " | ".join(row(name, figures, rate)), "|", flush=True)
    problems = [f"{name}: {it['errors']}" for name, it in results["workloads"].items() if it["errors"]]
    problems += [f"{name}: there was no time left" for name in results["not_run"]]
    sys.exit("\n".join(problems) or None)


if __name__ == "__main__":
    main()

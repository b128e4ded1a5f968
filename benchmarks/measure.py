"""Times workloads on one library, and prints the figures as JSON. `run.py` starts a process of this for each."""

import json
import statistics
import sys
import time

import numpy as np
from libraries import OURS, PEERS
from programs import PROGRAMS, SINGLE_OPS, SWEEP
from workloads import WORKLOADS, Workload

EVERYTHING = WORKLOADS | PROGRAMS | SINGLE_OPS | SWEEP
SECONDS_PER_WORKLOAD = 0.6
STREAMING_LIBRARIES = ("opweave", "torch eager")


def as_tuple(result):
    return result if isinstance(result, tuple) else (result,)


def timed(library, function, arrays):
    start = time.perf_counter()
    result = function(*arrays)
    library.finish(result)
    return time.perf_counter() - start, result


def steady(library, function, arrays):
    times, deadline = [], time.perf_counter() + SECONDS_PER_WORKLOAD
    while len(times) < 7 or time.perf_counter() < deadline:
        times.append(timed(library, function, arrays)[0])
    return statistics.median(times[2:])


def check(name, workload, inputs, result):
    exact = as_tuple(workload.run(np, *(x.astype(np.float64) if x.dtype.kind == "f" else x for x in inputs)))
    for got, expected in zip(map(np.asarray, as_tuple(result)), exact, strict=True):
        tolerance = (2e-4 if inputs[0].dtype == np.float32 else 1e-11) * np.abs(expected).max()
        dtype = inputs[0].dtype if expected.dtype.kind == "f" else expected.dtype
        if got.dtype != dtype or got.shape != expected.shape or not np.abs(got - expected).max() <= tolerance:
            sys.exit(f"{name}: the result is wrong")


def streaming_time(library, read, written):
    """How long the library takes to read and write as many bytes as a workload must, with next to no arithmetic."""
    if written * 16 < read:
        length, run = read // 4, lambda xp, x: xp.sum(x)
    else:
        length, run = (read + written) // 8, lambda xp, x: x + 1
    arrays = [library.to_array(np.ones(length, np.float32))]
    return steady(library, library.prepare(Workload("", run, None)), arrays)


def arithmetic_time(library, workload):
    """How long the workload's flops, as `ow.profile` counts them, take at the measured rate of fused multiply-adds."""
    import opweave as ow

    arrays = list(map(library.to_array, workload.inputs(np.random.default_rng(0))))
    with ow.profile() as profile:
        ow.evaluate(workload.run(ow, *arrays))
    seconds = sum(kernel.flops / kernel.limit.flops_per_second for kernel in profile.kernels if kernel.limit)
    return seconds * arrays[0].dtype.itemsize / 4


def main(library_name, *names):
    library = (OURS | PEERS)[library_name]()
    figures = {}
    for name in names:
        workload = EVERYTHING[name]
        if (function := library.prepare(workload)) is None:
            continue
        inputs = workload.inputs(np.random.default_rng(0))
        arrays = [library.to_array(array) for array in inputs]
        first, result = timed(library, function, arrays)
        check(name, workload, inputs, result)
        read, written = sum(x.nbytes for x in inputs), sum(np.asarray(x).nbytes for x in as_tuple(result))
        del result
        figures[name] = {"first": first, "steady": steady(library, function, arrays), "bytes": [read, written]}
        check(name, workload, inputs, timed(library, function, arrays)[1])
    # Last, so that these kernels warm nothing up for a first call.
    for name, figure in figures.items() if library_name in STREAMING_LIBRARIES else ():
        if EVERYTHING[name].group not in ("fusion", "programs", "matmul"):
            continue
        if sum(figure["bytes"]) > 1 << 20:
            figure["streaming"] = streaming_time(library, *figure["bytes"])
        if library_name == "opweave":
            figure["arithmetic"] = arithmetic_time(library, EVERYTHING[name])
    print(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])

"""How time and memory grow with the size of a graph, and with the age of a process, in process time; and how the
time of a kernel changes with its data and its threads.

python benchmarks/scaling.py shapes --ops 1000 10000
python benchmarks/scaling.py graphs --count 50000 --fused-every 100
python benchmarks/scaling.py kernels --count 50000
python benchmarks/scaling.py data
"""

import argparse
import itertools
import os
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from workloads import WORKLOADS

import opweave as ow


def chain(xp, x, ops):
    # Irregular, so that no part of it has the plan of another.
    for choice in np.random.default_rng(0).integers(3, size=ops):
        x = x * 0.999 if choice == 0 else x + 0.001 if choice == 1 else abs(x)
    return [x]


def fan_out(xp, x, ops):
    shared = x + 1
    return [shared * (k / ops) for k in range(ops)]


def diamonds(xp, x, ops):
    for _ in range(ops // 3):
        x = x * 0.25 + x * 0.75
    return [x]


def stencil(xp, x, ops):
    x = x + 0
    for _ in range(ops // 6):
        x[1:-1] = (x[2:] + x[:-2]) * 0.5
    return [x]


def concat(xp, x, ops):
    return [xp.concat([x * (k / ops) for k in range(ops)])]


def stack(xp, x, ops):
    return [xp.stack([x * (k / ops) for k in range(ops)])]


SHAPES = {shape.__name__: shape for shape in (chain, fan_out, diamonds, stencil, concat, stack)}


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def measure(shape, ops, elements, jit):
    array = np.linspace(0, 1, elements, dtype="float32")
    x, before, start = ow.asarray(array), peak_megabytes(), time.process_time()
    results = (ow.jit if jit else lambda function: function)(lambda x: shape(ow, x, ops))(x)
    ow.evaluate(results)
    seconds, grown = time.process_time() - start, peak_megabytes() - before
    assert all(map(np.array_equal, results, shape(np, array, ops)))
    print(
        f"{shape.__name__:9} {ops:7} ops {seconds:7.2f} s {1e6 * seconds / ops:6.0f} us/op {grown:6.0f} MB", flush=True
    )


def shapes(options):
    with ow.context(fuse="always"):
        ow.evaluate(ow.ones(100) - 1)
    for name, ops in itertools.product(options.only, options.ops):
        # A process and a cache for each, so that none finds the plans or the peak of another.
        with tempfile.TemporaryDirectory() as os.environ["OPWEAVE_CACHE_DIR"]:
            if os.fork() == 0:
                measure(SHAPES[name], ops, options.elements, options.jit)
                os._exit(0)
            os.wait()


def watch(count, step):
    for number in range(1, count + 1):
        step(number)
        if number % (count // 10) == 0:
            maps = Path("/proc/self/maps")
            mappings = len(maps.read_text().splitlines()) if maps.exists() else "?"
            print(f"{number:7} {time.process_time():6.0f} s {peak_megabytes():6.0f} MB {mappings} mappings", flush=True)


def graphs(options):
    steps = [abs, lambda x: -x, lambda x: x + 3, lambda x: x * 2, lambda x: x - 1, lambda x: 5 - x, lambda x: x + x]
    array = np.arange(64, dtype="float32")
    x = ow.asarray(array)

    def step(number):
        result, expected = x, array
        with ow.context(fuse="auto" if number % options.fused_every else "always"):
            for digit in np.base_repr(number, len(steps)):
                result, expected = steps[int(digit)](result), steps[int(digit)](expected)
        assert np.array_equal(result, expected)

    watch(options.count, step)


def kernels(options):
    """As many loads as that many fused graphs would bring, without the hours of compiling."""
    from opweave.backends.cpu import device
    from opweave.backends.cpu.target import target_named

    code = target_named("host").generate("define float @kernel(float %x) { %y = fmul float %x, 3.0 ret float %y }")
    loaded = {}
    watch(options.count, lambda number: loaded.update({number % 4096: device.load(code)}))


def fastest(workload, arrays, threads=None):
    times = []
    with ow.context(threads=threads):
        while len(times) < 5 or sum(times[1:]) < 0.1:
            start = time.perf_counter()
            ow.evaluate(workload.run(ow, *arrays))
            times.append(time.perf_counter() - start)
    return min(times)


def data(options):
    rng = np.random.default_rng(0)
    for name, count in (("black_scholes", 3), ("squared_error", 2)):
        for size in (10**6, 10**7, 10**8):
            arrays = [ow.asarray(rng.random(size, "float32") + 1) for _ in range(count)]
            print(f"{name:14} {size:12,} elements {fastest(WORKLOADS[name], arrays) / size * 1e9:6.2f} ns each")
    for name in ("black_scholes", "nbody", "matmul_f32", "attention"):
        arrays = list(map(ow.asarray, WORKLOADS[name].inputs(rng)))
        one, two = map(min, zip(*([fastest(WORKLOADS[name], arrays, n) for n in (1, 2)] for _ in range(3))))
        print(f"{name:14} two threads are {one / two:.2f}x one")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["shapes", "graphs", "kernels", "data"])
    parser.add_argument("--ops", type=int, nargs="+", default=[1000, 10000])
    parser.add_argument("--only", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--elements", type=int, default=8192, help="enough to be fused")
    parser.add_argument("--jit", action="store_true", help="one graph, which the bound on pending work does not cut")
    parser.add_argument("--count", type=int, default=50000)
    parser.add_argument("--fused-every", type=int, default=100)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as os.environ["OPWEAVE_CACHE_DIR"]:
        globals()[options.what](options)

"""The costs that are not a kernel's: a warm start, small calls, and a long loop that is read at its end."""

import os
import resource
import subprocess
import sys
import tempfile
import time
import timeit
from statistics import median

import numpy as np

import opweave as ow

SOFTMAX = """
import opweave as ow
x = ow.asarray(__import__("numpy").ones((256, 1024), "float32"))
e = ow.exp(x - ow.max(x, axis=-1, keepdims=True))
assert float((e / ow.sum(e, axis=-1, keepdims=True))[0, 0]) == 1 / 1024
"""


def process_time(script, environment):
    program = f"import time; start = time.perf_counter()\n{script}\nprint(time.perf_counter() - start)"
    return float(subprocess.check_output([sys.executable, "-c", program], env=environment))


def warm_start():
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"OPWEAVE_CACHE_DIR": cache}
        cold = process_time(SOFTMAX, environment)
        times = [[process_time(script, environment) for script in (SOFTMAX, "import torch")] for _ in range(5)]
    warm, torch = map(median, zip(*times))
    print(f"import and softmax: {cold:.2f} s cold, {warm:.3f} s warm; import torch: {torch:.2f} s ({warm / torch:.2f})")


def element_write(size):
    x, times = ow.zeros(size), []
    for step in range(2000):
        start = time.perf_counter()
        x[step % size] = step
        ow.evaluate(x)
        times.append(time.perf_counter() - start)
    assert float(x[1999 % size]) == 1999
    print(f"writing one of {size:,} elements: {median(times) * 1e6:.1f} us")


def new_indexes(name, xp):
    """Each call has an index or a length that no other has had. The sums are of 1 to 2,000 elements."""
    x = xp.asarray(np.zeros(102_000))
    calls = {
        "x[i]": lambda i: x[i],
        "x[i] = v": lambda i: x.__setitem__(i, 1.0),
        "x[a:b]": lambda i: x[i // 2 : i],
        "add": lambda i: x[i : i + i % 2000] + 1.0,
        "sum": lambda i: x[i : i + i % 2000].sum(),
    }
    for label, call in calls.items():
        call(0)
        times = [timeit.timeit(lambda: list(map(call, range(i, i + 2000))), number=1) for i in range(0, 100_000, 2000)]  # noqa: B023
        print(
            f"{name}, {label}: {min(times[:3]) * 500:.2f} us at first, {min(times[-3:]) * 500:.2f} near the 100,000th"
        )


def long_loop():
    x, before, start = ow.zeros(1000), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
    for _ in range(100_000):
        x = x * 0.5 + 1
    assert float(x[0]) == 2
    grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    print(f"100,000 steps: {time.perf_counter() - start:.2f} s, and the peak memory grew by {grown:,} KB")


if __name__ == "__main__":
    warm_start()
    element_write(100)
    for module in (np, ow.numpy, ow):
        new_indexes(module.__name__, module)
    long_loop()
    element_write(20_000_000)

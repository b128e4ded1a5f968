"""The costs that are not a kernel's: a warm start, a one-element write, and a long loop that is read at its end."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from statistics import median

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
    long_loop()
    element_write(20_000_000)

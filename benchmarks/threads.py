"""What Python threads get: how long a small call waits beside a compile and a long product, and two threads' speed."""

import os
import statistics
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import opweave as ow


def longest_wait(work):
    """Of a small call that is due every millisecond, while another thread does the work. Also how long that took."""
    x, thread, waits, start = ow.ones(8), threading.Thread(target=work), [], time.perf_counter()
    thread.start()
    while thread.is_alive():
        due = time.perf_counter() + 1e-3
        time.sleep(1e-3)
        assert float((x + x).sum()) == 16
        waits.append(time.perf_counter() - due)
    return max(waits), time.perf_counter() - start


def long_compile():
    x = ow.ones((300, 300))
    with ow.context(fuse="always"):
        for step in range(150):
            x = ow.tanh(x + x.mean(step % 2, keepdims=True))[:, :-1]
        ow.evaluate(x)


def speed_of_two(job):
    """The work of two threads in a given time, over that of one."""

    def timed(threads):
        start = time.perf_counter()
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(lambda _: job(), range(threads)))
        return time.perf_counter() - start

    job()
    return statistics.median(2 * timed(1) / timed(2) for _ in range(7))


def single_threaded(function, *shape):
    x = ow.asarray(np.random.default_rng(0).standard_normal(shape, np.float32))

    def job():
        with ow.context(threads=1):
            for _ in range(50):
                ow.evaluate(function(x))

    return job


def idle_load():
    """The share of a core that the workers use, beside a short threaded kernel every 3 ms."""
    x = ow.asarray(np.ones(200_000, np.float32))
    ow.evaluate(ow.exp(x))
    start, others = time.perf_counter(), time.process_time() - time.thread_time()
    for _ in range(500):
        ow.evaluate(ow.exp(x))
        time.sleep(3e-3)
    return (time.process_time() - time.thread_time() - others) / (time.perf_counter() - start)


def main():
    a = ow.asarray(np.ones((6000, 6000), np.float32))
    for name, work in (("compiles", long_compile), ("runs a product", lambda: ow.evaluate(a @ a))):
        wait, seconds = longest_wait(work)
        print(f"while another thread {name} for {seconds:.1f} s, a small call takes at most {wait * 1e3:.0f} ms")
    for name, job in (
        ("sines", single_threaded(lambda x: ow.sin(x).sum(), 4_000_000)),
        ("products", single_threaded(lambda x: x @ x, 600, 600)),
    ):
        print(f"two threads of {name}: {speed_of_two(job):.2f}x one")
    print(f"workers beside a kernel every 3 ms: {idle_load():.0%} of a core")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["OPWEAVE_CACHE_DIR"]:
        main()

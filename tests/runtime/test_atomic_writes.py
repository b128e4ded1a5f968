"""No form of write loses that of another thread, or trips up a signal's handler, wherever the two meet."""

import itertools
import signal
import subprocess
import sys
import threading
from functools import partial

import numpy as np
import pytest

import opweave as ow
import opweave.numpy

aten = ow.ops.aten


def first(xp, x):
    return xp.asarray(np.arange(len(x)) == 0)


# Each sets the first element from 0 to 1.
WRITES = {
    "element": lambda xp, x: x.__setitem__(0, 1),
    "add": lambda xp, x: x[:1].__iadd__(1),
    "mask": lambda xp, x: x.__setitem__(first(xp, x), 1),
    "mask and values": lambda xp, x: x.__setitem__(first(xp, x), xp.ones(1, dtype=xp.int8)),
    "index": lambda xp, x: x.__setitem__(xp.asarray([0]), 1),
    "np.put": lambda xp, x: np.put(x, [0], 1),
    "np.add.at": lambda xp, x: np.add.at(x, [0], 1),
    "np.copyto": lambda xp, x: np.copyto(x, 1, where=np.arange(len(x)) == 0),
    "where and out": lambda xp, x: np.add(x, 1, out=x, where=np.arange(len(x)) == 0),
    "index_put_": lambda xp, x: ow.asarray(x).index_put_(([0],), 1, accumulate=True),
    "masked_fill_": lambda xp, x: aten.masked_fill_(ow.asarray(x), first(ow, x), 1),
    "scatter_": lambda xp, x: aten.scatter_(ow.asarray(x), 0, ow.asarray([0]), 1),
    "jit": lambda xp, x: JITTED(x),
}
JITTED = ow.jit(lambda x: x.__setitem__(0, 1))


def interleaved(work, other, moment):
    """Call `other` at one of the moments when Python could switch threads or run a handler. False if none is left."""
    moments = itertools.count()

    def watch(frame, event, argument):
        if event in ("call", "c_return") and next(moments) == moment:
            other()

    sys.setprofile(watch)
    try:
        work()
    finally:
        sys.setprofile(None)
    return next(moments) > moment


def each_moment(make, work, other):
    """Gives the tensor after each meeting. There are at most about 40, spread over the work."""
    for _ in range(2):
        work(make())
    moments = itertools.count()
    x = make()
    sys.setprofile(lambda frame, event, argument: event in ("call", "c_return") and next(moments))
    work(x)
    sys.setprofile(None)
    count = next(moments)
    for moment in range(0, count, 1 + count // 40):
        x = make()
        if interleaved(lambda x=x: work(x), lambda x=x: other(x), moment):
            yield x


@pytest.mark.parametrize("size", [6, 140_000])
@pytest.mark.parametrize("xp", [ow, opweave.numpy], ids=["tensor", "ndarray"])
@pytest.mark.parametrize("write", WRITES)
def test_another_threads_write_is_kept(write, xp, size):
    threads = []

    def write_the_rest(x):
        x[2:] += 1
        x[1] = 2

    def other(x):
        threads.append(threading.Thread(target=write_the_rest, args=(x,)))
        threads[-1].start()
        threads[-1].join(0.004)  # It may have to wait for this thread.

    for x in each_moment(lambda: xp.asarray(np.zeros(size)), lambda x: WRITES[write](xp, x), other):
        threads[-1].join()
        assert x[:3].tolist() == [1, 2, 1] and float(x.sum()) == size + 1
    assert threads


@pytest.mark.parametrize("size", [6, 140_000])
@pytest.mark.parametrize("xp", [ow, opweave.numpy], ids=["tensor", "ndarray"])
@pytest.mark.parametrize("write", WRITES)
def test_a_handler_may_read_the_tensor_at_any_moment(write, xp, size, request):
    seen = []

    def work(x):
        x += 0
        WRITES[write](xp, x)
        ow.evaluate(x)

    def make():
        x = xp.asarray(np.zeros(size))
        signal.signal(signal.SIGUSR1, lambda *_: seen.append((float(x[0]), float((x * 1).sum()), np.asarray(x))))
        return x

    request.addfinalizer(partial(signal.signal, signal.SIGUSR1, signal.getsignal(signal.SIGUSR1)))
    for x in each_moment(make, work, lambda x: signal.raise_signal(signal.SIGUSR1)):
        element, total, snapshot = seen[-1]
        assert element == total in (0, 1) and x[:2].tolist() == [1, 0]
        # An array that NumPy has begun to write cannot move, so its snapshot gets the rest of that write.
        assert snapshot[0] == element or xp is not ow
    assert seen


def test_a_timers_handler_may_read_what_must_be_compiled():
    script = """
import signal, opweave as ow
x, seen = ow.zeros(100_003), []
signal.signal(signal.SIGALRM, lambda *_: seen.append(float(ow.tanh(x[:3]).sum() * 0 + x.sum())))
signal.setitimer(signal.ITIMER_REAL, 0.002, 0.004)
for step in range(20_000):
    x[step % 100] += 1
signal.setitimer(signal.ITIMER_REAL, 0)
assert float(x.sum()) == 20_000 and 0 <= min(seen) <= max(seen) <= 20_000
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=100)

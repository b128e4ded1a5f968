"""A second Ctrl-C, while kernels run."""

import ctypes
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import opweave as ow
from opweave.backends import backend_for
from opweave.backends.cpu import device
from opweave.backends.cpu.target import target_named
from opweave.backends.interface import BoundLaunch, Stoppable, Word
from opweave.backends.llvm.builder import I32, I64, POINTER, constant
from opweave.runtime.plan.programs import cached_code
from opweave.runtime.signals import uninterrupted, until_second_ctrl_c

# Each of these would take far longer than the test has. The presses begin when the plan does.
ENDLESS = """
import os, signal, threading, time
import numpy as np
import opweave as ow
from opweave.backends.cpu import device
from opweave.runtime.plan.programs import cached_code

def press_twice():
    for _ in range(2):
        time.sleep(0.1)
        os.kill(os.getpid(), signal.SIGINT)

pool = device.pool(cached_code)
watched, is_armed = pool._run_watched, False
def announced(*arguments):
    if is_armed:
        threading.Thread(target=press_twice).start()
    return watched(*arguments)
pool._run_watched = announced

def is_stopped(work):
    global is_armed
    is_armed = True
    try:
        work()
    except KeyboardInterrupt:
        return True
    finally:
        is_armed = False

def is_refused(x):
    try:
        np.asarray(x)
    except RuntimeError as error:
        return "overwritten" in str(error)

def pull(x):
    x += ow.sum(ow.tanh(x[:, None] - v), axis=1)

def products():
    y = w
    for _ in range(20):
        y = y @ w
    return y

signal.signal(signal.SIGINT, signal.default_int_handler)
v, w = ow.asarray(np.ones(1 << 21, np.float32)), ow.asarray(np.zeros((1 << 13, 1 << 13), np.float32))
long = ow.asarray(np.ones((1, 1, 1 << 19, 32), np.float32))
for threads in (1, 3):
    with ow.context(threads=threads, fuse="always"):
        assert is_stopped(lambda: ow.evaluate(ow.max(ow.tanh(v[:, None] - v), axis=1)))
        assert is_stopped(lambda: ow.evaluate(ow.nn.scaled_dot_product_attention(long, long, long)))
        assert is_stopped(lambda: ow.evaluate(products()))
        for wrap in (lambda function: function, ow.jit):
            x = ow.asarray(np.ones(1 << 21, np.float32))
            assert is_stopped(lambda: (wrap(pull)(x), ow.evaluate(x)))
            assert is_refused(x)
        assert float(ow.sum(v * 2)) == 1 << 22
"""


def test_endless_work_stops_and_the_process_goes_on():
    done = subprocess.run([sys.executable, "-c", ENDLESS], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr


class Pressing:
    """A long plan of two launches on one thread. It counts its parts, and its first few each press Ctrl-C."""

    PARTS = 128

    def __init__(self, presses):
        module = target_named("host").new_module()
        f = module.function(device.ENTRY, [POINTER, I64, I64])
        before = f.emit(I64, f"atomicrmw add {f.load(POINTER, f.parameters[0])}, i64 1 seq_cst")
        with f.when(f.compare("slt", before, presses)):
            f.call(I32, "raise", constant(I32, signal.SIGINT))
        kernel, self.count = device.load(target_named("host").generate(str(module))), ctypes.c_int64()
        launch = BoundLaunch(kernel, [Word(ctypes.addressof(self.count))], 1 << 32)
        self.launcher = backend_for("cpu").launcher([launch] * 2, 1, cached_code)

    def run(self, overwrites=False):
        until_second_ctrl_c(self.launcher, overwrites, b"")


@pytest.fixture(autouse=True)
def usual_handler():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("overwrites", [False, True])
@pytest.mark.parametrize(("presses", "parts"), [(1, Pressing.PARTS), (2, 2)])
def test_the_first_press_waits_and_the_second_stops(presses, parts, overwrites):
    plan = Pressing(presses)
    with pytest.raises(KeyboardInterrupt):
        uninterrupted(plan.run, True) if overwrites else plan.run()
    assert plan.count.value == parts
    plan.run()
    assert plan.count.value == parts + Pressing.PARTS


def test_a_press_that_was_held_before_the_plan_began_counts():
    plan = Pressing(1)
    with pytest.raises(KeyboardInterrupt):
        uninterrupted(lambda: (signal.raise_signal(signal.SIGINT), plan.run(True)))
    assert plan.count.value == 1


@pytest.mark.parametrize(("overwrites", "calls", "parts"), [(False, 2, 2 + Pressing.PARTS), (True, 1, Pressing.PARTS)])
def test_a_handler_that_does_not_raise_loses_no_work(overwrites, calls, parts):
    plan, seen = Pressing(2), []
    signal.signal(signal.SIGINT, lambda *details: seen.append(details))
    uninterrupted(plan.run, True) if overwrites else plan.run()
    assert (len(seen), plan.count.value) == (calls, parts)


def test_a_handler_may_leave_the_second_press_to_python():
    plan = Pressing(2)
    signal.signal(signal.SIGINT, lambda *details: signal.signal(signal.SIGINT, signal.default_int_handler))
    with pytest.raises(KeyboardInterrupt):
        plan.run()
    assert plan.count.value == 2


def test_an_ignored_signal_stops_nothing():
    plan = Pressing(3)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    plan.run()
    assert plan.count.value == Pressing.PARTS


def test_another_threads_plan_goes_on():
    plan = Pressing(2)
    signal.signal(signal.SIGINT, lambda *details: None)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(plan.run).result()
    assert plan.count.value == Pressing.PARTS


def test_a_short_plan_is_not_watched():
    launch = BoundLaunch(backend_for("cpu").copy_kernel(cached_code), [Word(0)] * 3, 1 << 20)
    assert not isinstance(backend_for("cpu").launcher([launch], 2, cached_code), Stoppable)


def test_cutting_a_kernel_finer_changes_no_bit(monkeypatch):
    rng = np.random.default_rng(0)
    a, b, q = (ow.asarray(rng.standard_normal(shape, np.float32)) for shape in [(300, 1500), (1500, 70), (3, 200, 8)])

    def results(threads):
        with ow.context(fuse="always", threads=threads):
            attention = ow.nn.scaled_dot_product_attention(q, q, q)
            found = a @ b, ow.sum(a * a), ow.sum(a, axis=0), ow.cumulative_sum(a, axis=1), attention
            return [np.asarray(it).tobytes() for it in found]

    whole = results(1)
    # Another count of threads makes new plans.
    for threads, parts in [(5, 37), (6, 5000)]:
        monkeypatch.setattr(device, "_parts", lambda launch, threads, parts=parts: parts if launch.work else 1)
        assert results(threads) == whole

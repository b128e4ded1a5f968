import signal
import sys

import numpy as np
import pytest

import opweave as ow
from opweave.runtime import memory
from opweave.runtime.plans import KernelPlan


def step(x):
    x += 1
    ow.evaluate(x)


@pytest.mark.parametrize("wrap", [lambda function: function, ow.jit], ids=["eager", "jit"])
def test_ctrl_c_during_an_overwrite_keeps_the_result(monkeypatch, wrap):
    run, handler = KernelPlan.run, signal.getsignal(signal.SIGINT)

    def interrupted(*args):
        results = run(*args)
        signal.raise_signal(signal.SIGINT)
        return results

    x = ow.asarray(np.zeros(1 << 18))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(KernelPlan, "run", interrupted)
            wrap(step)(x)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, handler)
    assert (np.asarray(x) == 1).all()


def test_a_small_buffer_dies_without_running_python_that_could_swallow_ctrl_c(monkeypatch):
    in_use, events = ow.stats()["bytes_in_use"], []
    monkeypatch.setattr(memory, "_MOST_DEFERRED_BYTES", sys.maxsize)
    buffer, profiler = memory.Buffer(64), sys.getprofile()
    sys.setprofile(lambda frame, event, argument: events.append(event))
    del buffer
    sys.setprofile(profiler)
    assert "call" not in events
    assert ow.stats()["bytes_in_use"] <= in_use

import itertools
import signal
import sys

import numpy as np
import pytest

import opweave as ow
from opweave.runtime.graph import evaluation
from opweave.runtime.memory import buffers as memory
from opweave.runtime.plan.plans import KernelPlan


def step(x):
    x += 1
    ow.evaluate(x)


@pytest.fixture(params=[signal.SIGINT, signal.SIGUSR1], ids=lambda number: number.name)
def raising_signal(request):
    before = signal.signal(request.param, signal.default_int_handler)
    yield request.param
    signal.signal(request.param, before)


@pytest.mark.parametrize("wrap", [lambda function: function, ow.jit], ids=["eager", "jit"])
def test_a_signal_during_an_overwrite_keeps_the_result(monkeypatch, wrap, raising_signal):
    run, presses = KernelPlan.run, [raising_signal]

    def interrupted(*args):
        results = run(*args)
        # A plan that was made meanwhile keeps this function.
        while presses:
            signal.raise_signal(presses.pop())
        return results

    # Each case gets a size, and so a plan, of its own. It is compiled at once, whatever credit earlier tests have left.
    x = ow.asarray(np.zeros((1 << 18) + raising_signal))
    with monkeypatch.context() as patch, ow.context(fuse="always"), pytest.raises(KeyboardInterrupt):
        patch.setattr(KernelPlan, "run", interrupted)
        wrap(step)(x)
    assert signal.getsignal(raising_signal) is signal.default_int_handler
    assert (np.asarray(x) == 1).all()


def is_interrupted(work, number, moment):
    """Send the signal at one of the moments when Python looks for signals: as a function starts or a built-in ends."""
    moments = itertools.count()

    def watch(frame, event, argument):
        enters_a_block = event == "c_return" and argument.__name__ == "__enter__"
        if event in ("call", "c_return") and not enters_a_block and next(moments) == moment:
            signal.raise_signal(number)

    try:
        sys.setprofile(watch)
        work()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return next(moments) > moment


# Python drops an exception that arrives as a generator is closed.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_an_evaluation_survives_a_signal_at_every_moment(raising_signal):
    ones = np.ones(1 << 15)
    for moment in itertools.count(-1):
        x = ow.asarray(ones) * 2 + 1
        total = ow.sum(x)
        was_interrupted = is_interrupted(lambda: ow.evaluate(total, x), raising_signal, moment)  # noqa: B023
        assert not evaluation.lock._is_owned()
        assert float(total) == 3 << 15 and (np.asarray(x) == 3).all()
        if not was_interrupted:
            break
    assert moment > 30


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("raising_signal", [signal.SIGINT], indirect=True)
def test_a_compile_survives_ctrl_c(raising_signal):
    x = ow.asarray(np.ones((3, 1 << 12)))
    with ow.context(fuse="always"):
        ow.evaluate(x + 1)
        y = ow.sum(ow.maximum(x * 5, x) - 2, axis=0)
    moments = itertools.accumulate(itertools.repeat(2), lambda moment, _: moment * 5 // 4 + 1)
    tries = itertools.takewhile(lambda moment: is_interrupted(lambda: ow.evaluate(y), raising_signal, moment), moments)
    assert max(tries) > 5000
    assert (np.asarray(y) == 9).all()


def test_a_small_buffer_dies_without_running_python_that_could_swallow_ctrl_c(monkeypatch):
    in_use, events = ow.stats()["bytes_in_use"], []
    monkeypatch.setattr(memory, "_MOST_DEFERRED_BYTES", sys.maxsize)
    buffer, profiler = memory.Buffer(64), sys.getprofile()
    sys.setprofile(lambda frame, event, argument: events.append(event))
    del buffer
    sys.setprofile(profiler)
    assert "call" not in events
    assert ow.stats()["bytes_in_use"] <= in_use

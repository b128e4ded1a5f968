"""Each mode and setting holds where it should, and is restored however its block is left."""

import asyncio
import contextlib
import gc
import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

import opweave as ow
from opweave.dispatch import FlopCounter, Key
from opweave.runtime.settings import active


def has_key(name):
    return lambda: name in [key.name for key in active.get().keys]


BLOCKS = {
    "context": (lambda: ow.context(default_dtype=ow.float64), lambda: ow.zeros(1).dtype is ow.float64),
    "no_grad": (ow.no_grad, lambda: not ow.is_grad_enabled()),
    "autocast": (ow.autocast, has_key("autocast")),
    "mode": (FlopCounter, has_key("mode")),
    "key": (lambda: Key("watched"), has_key("watched")),
    "profile": (ow.profile, lambda: bool(active.get().settings.execution.observers)),
}


@pytest.fixture(params=BLOCKS)
def block(request):
    yield BLOCKS[request.param]
    assert not BLOCKS[request.param][1]()


def test_it_decorates_a_generator(block):
    make, is_on = block
    seen = []

    @make()
    def steps():
        try:
            assert (yield is_on()) == "sent"
            with contextlib.suppress(KeyError):
                yield is_on()
            yield is_on()
            return "end"
        finally:
            seen.append(is_on())

    running, dropped = steps(), steps()
    for resume in (lambda: next(running), lambda: running.send("sent"), lambda: running.throw(KeyError())):
        assert resume() and not is_on()
    with pytest.raises(StopIteration, match="end"):
        next(running)
    next(dropped)
    dropped.close()
    assert seen == [True, True]


def test_it_decorates_coroutines_and_asynchronous_generators(block):
    make, is_on = block
    seen = []

    @make()
    async def inside():
        await asyncio.sleep(0)
        return is_on()

    async def beside():
        return is_on()

    @make()
    async def steps():
        try:
            for _ in range(2):
                await asyncio.sleep(0)
                yield is_on()
        finally:
            seen.append(is_on())

    async def main():
        assert await asyncio.gather(inside(), beside()) == [True, False]
        assert [(it, is_on()) async for it in steps()] == [(True, False)] * 2
        await anext(dropped := steps())
        await dropped.aclose()

    asyncio.run(main())
    assert seen == [True, True]


def test_a_generator_may_leave_it_in_another_thread(block):
    make, is_on = block

    def steps():
        with make():
            yield is_on()
        yield is_on()

    running = steps()
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        assert first.submit(next, running).result()
        assert not second.submit(next, running).result()
        assert not first.submit(is_on).result()


def test_a_break_out_of_an_asynchronous_generator_restores_it(block):
    make, is_on = block

    async def steps():
        with make():
            yield 1
            yield 2

    async def main():
        async for _ in steps():
            break
        with ow.context(fast_math=True):
            gc.collect(0)
            for _ in range(3):
                await asyncio.sleep(0)
            assert not is_on() and active.get().settings.values["fast_math"]
        assert not is_on() and not active.get().settings.values["fast_math"]

    asyncio.run(main())


def test_a_task_keeps_what_was_in_force_when_it_was_made(block):
    make, is_on = block

    async def later():
        return is_on()

    async def main():
        with make():
            task = asyncio.create_task(later())
        assert await task and not is_on()

    asyncio.run(main())


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))), ids=str)
def test_blocks_may_be_left_in_any_order(order):
    before, chosen = active.get(), [BLOCKS[name] for name in ("context", "no_grad", "mode")]
    entered = [make().__enter__() for make, _ in chosen]
    for count, place in enumerate(order, 1):
        entered[place].__exit__(None, None, None)
        assert [is_on() for _, is_on in chosen] == [at not in order[:count] for at in range(3)]
    assert active.get().fields == before.fields

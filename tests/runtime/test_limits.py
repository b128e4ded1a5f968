"""Very wide and very large work, and a process that has met many graphs."""

import ctypes
import gc
import sys
from pathlib import Path

import numpy as np
import pytest
from frontend.checks import assert_same, counted

import opweave as ow
from opweave.backends.cpu import device
from opweave.backends.cpu.target import target_named
from opweave.frontend.core import recorder
from opweave.runtime.graph import evaluation, stages
from opweave.runtime.plan import families, programs


@pytest.mark.parametrize("axis", [0, -1])
def test_a_stack_of_thousands_needs_few_plans(axis):
    x = ow.asarray(row := np.arange(3.0))
    with counted() as grown:
        stacked = ow.stack([x + k for k in range(3000)], axis=axis)
        assert_same(stacked, np.stack([row + k for k in range(3000)], axis))
    assert grown["plans_bound"] <= 3


def test_a_wide_concat_takes_empty_vectors_and_has_a_gradient():
    def joined(x):
        return ow.ops.aten.cat([ow.ones(0)] * 64 + [x] * 600, 1)

    x = ow.ones((2, 1))
    assert_same(joined(x), np.ones((2, 600), "float32"))
    assert ow.grad(lambda x: ow.sum(joined(x)))(x).tolist() == [[600], [600]]


def test_thousands_of_results_need_few_plans():
    shared = ow.asarray(np.ones(2)) + 1
    results = [shared * k for k in range(3000)]
    with counted() as grown:
        ow.evaluate(results)
    assert grown["plans_bound"] <= 3
    assert [result.tolist() for result in results] == [[2 * k] * 2 for k in range(3000)]


def test_too_many_operands_are_refused():
    with pytest.raises(ValueError, match="at most 65,536 tensors"):
        ow.concat([ow.ones(1 << 16)] * (recorder.MOST_OPERANDS + 1))


def test_too_large_a_graph_is_refused(monkeypatch):
    monkeypatch.setattr(stages, "MOST_VALUES", 100)
    with pytest.raises(ValueError, match="at most 100 values"):
        ow.jit(lambda x: sum([x] * 101))(ow.ones(2))


def test_a_failed_evaluation_spoils_only_what_depends_on_it():
    x = ow.asarray(np.arange(1 << 15)) * 2
    bad, good = x[ow.asarray([1 << 20]) + 1] + 1, x + 1
    for work in (lambda: ow.evaluate(bad, good), bad.tolist):
        with pytest.raises(IndexError, match=Path(__file__).name):
            work()
    assert (int(good[3]), int(x[3])) == (7, 6)


def test_a_live_plan_outlasts_every_cache():
    function, x = ow.jit(lambda x: x * 7 - 3), ow.asarray(np.ones(1 << 17))
    function(x)
    for cache in (programs._kernels, families._families, evaluation._known):
        cache.clear()
    device._linker.cache_clear()
    gc.collect()
    assert (np.asarray(function(x)) == 4).all()


@pytest.mark.skipif(sys.platform != "linux", reason="counts mappings in /proc")
def test_dead_kernels_leave_no_mappings_and_a_live_one_keeps_its_linker():
    def mappings():
        return len(Path("/proc/self/maps").read_text().splitlines())

    code = target_named("host").generate("define float @kernel(float %x) { %y = fmul float %x, 3.0 ret float %y }")
    first, before, linkers = device.load(code), mappings(), device._linker.cache_info().misses
    for _ in range(320):
        device.load(code)
    assert mappings() - before < 20 and device._linker.cache_info().misses - linkers == 10
    assert ctypes.CFUNCTYPE(ctypes.c_float, ctypes.c_float)(first.address)(2) == 6

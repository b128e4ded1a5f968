"""Compiling has to pay."""

import itertools

import numpy as np
from frontend.checks import assert_same, counted, stored
from tiers import without_credit

import opweave as ow


def test_a_large_softmax_is_one_kernel_on_its_first_call():
    x = stored(np.ones((1021, 1024), "float32"))
    with counted() as grown:
        e = ow.exp(x - ow.max(x, axis=-1, keepdims=True))
        ow.evaluate(result := e / ow.sum(e, axis=-1, keepdims=True))
    assert grown["kernels_launched"] == 1 and float(result[0, 0]) == 1 / 1024


def test_graphs_that_never_come_back_use_up_the_allowance_and_then_compile_nothing():
    array = np.arange(30_000.0)
    x, steps = stored(array), [lambda z: z + 1, abs, lambda z: z * z, lambda z: -z, lambda z: 3 - z]
    compiled = []
    for program in itertools.islice(itertools.permutations(steps), 100):
        found, expected = x, array
        with counted() as grown:
            for step in program:
                found, expected = step(found), step(expected)
            assert_same(found, expected)
        compiled.append(grown["graphs_compiled"])
    assert sum(compiled[:20]) > 3 and sum(compiled[20:]) <= 1


def test_a_graph_that_comes_back_is_compiled_once_it_has_paid():
    array = np.arange(300_001.0)
    x, launches = stored(array), []
    with without_credit():
        for _ in range(60):
            with counted() as grown:
                ow.evaluate(result := abs(x * 3 - 7) / (x + 2))
            launches.append(grown["kernels_launched"])
            assert_same(result, abs(array * 3 - 7) / (array + 2))
    assert launches[:3] == [5] * 3 and launches[-3:] == [1] * 3 and launches == sorted(launches, reverse=True)


def test_an_unpaid_graph_writes_in_place_and_checks_its_indexes():
    array, places = np.arange(200_000.0), np.arange(0, 200_000, 7)
    x = stored(array)
    with without_credit(), counted() as grown:
        for each, index in ((x, ow.asarray(places)), (array, places)):
            each[1:] = each[:-1] * 2
            each[index] = each[index[::-1]]
        assert_same(x, array)
        with np.testing.assert_raises_regex(IndexError, "index 399994 is out of range"):
            ow.evaluate(x[ow.asarray(places) * 2])
    assert grown["kernels_compiled"] == 0

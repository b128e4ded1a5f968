"""`opweave.numpy` has all of NumPy's names, and what NumPy itself does for it behaves as in NumPy."""

import importlib
import pickle
import pydoc
import warnings

import numpy
import pytest
from frontend.checks import assert_same, counted

import opweave as ow
import opweave.numpy as np

SIZES = [12, 300_000]


@pytest.mark.parametrize("path", ["", ".linalg", ".fft", ".random", ".ma", ".polynomial"])
def test_every_public_name_is_there(path):
    numpys, names = importlib.import_module(f"numpy{path}"), {}
    exec(f"from opweave.numpy{path} import *", names)
    assert set(numpys.__all__) <= set(names)
    assert all(callable(names[it]) == callable(getattr(numpys, it)) for it in numpys.__all__)


def test_every_attribute_of_an_array_and_a_generator_is_there():
    for ours, numpys in ((np.ones((2, 2)), numpy.ones((2, 2))), (np.random.default_rng(), numpy.random.default_rng())):
        assert [it for it in dir(numpys) if it[0] != "_" and hasattr(numpys, it) and not hasattr(ours, it)] == []


def test_help_and_missing_names():
    assert numpy.interp.__doc__.split("\n")[1].strip() in pydoc.render_doc(np.interp)
    with pytest.raises(AttributeError, match=r"opweave\.numpy"):
        ow.histogram2d  # noqa: B018
    with pytest.raises(AttributeError):
        np.no_such_name  # noqa: B018


def test_functions_and_ufuncs_pickle():
    assert all(pickle.loads(pickle.dumps(it)) is it for it in (np.sum, np.add, np.linalg.solve))


def ufunc_methods(xp, x):
    out, counts = xp.zeros_like(x), xp.zeros(5)
    xp.add(x, 1, out=out, where=x > 5)
    xp.maximum.at(counts, x.astype(int) % 5, x)
    parts = xp.add.reduceat(x, [0, 4, 9])
    return out, counts, parts, xp.add(x, x, dtype="f4"), xp.maximum.accumulate(-x), xp.multiply.outer(x, x[:3])


def other_dtypes(xp, x):
    words = xp.array(["b", "a", "c"])[x.astype(int) % 3]
    days = xp.datetime64("2020-01-01") + x.astype(int)
    table = xp.zeros(x.size, [("key", "i4"), ("value", "f8")])
    table["value"] = x * 2
    table["value"][1:] += 1
    masked = xp.ma.masked_greater(x + 1, 4) + xp.ma.sqrt(x).filled(0)
    assert (xp.array(["a", "bb"], "T") + "c").tolist() == ["ac", "bbc"]
    assert (table == table.copy()).all() and (x != xp.str_("a")).all()
    return xp.sort(words) == "a", xp.diff(days).astype(int), table["value"], masked.sum(), x.astype(object).sum()


def writes_by_numpy(xp, x):
    pending, view = x * 2, x[2:8]
    view.sort()
    xp.put(view, [0], -1)
    xp.copyto(x, 7, where=x == 3)
    x.flat[[9, 10]] += 0.5
    grown = x.copy()
    grown.resize(x.size + 2, refcheck=False)
    memoryview(x)[11] = 99.0
    return *xp.mask_indices(3, xp.triu), x, pending, grown, xp.lib.stride_tricks.as_strided(x, (3, 2), (8, 16)).copy()


def subclasses(xp, x):
    class Tagged(xp.ndarray):
        def __array_finalize__(self, source):
            self.unit = getattr(source, "unit", None)

    (tagged := (x + 1).view(Tagged)).unit = "m"
    assert (tagged[1:] * 2).unit == "m" and isinstance(tagged, xp.ndarray)
    assert not hasattr(tagged.view(xp.ndarray), "unit") and xp.ndarray[float].__origin__ is xp.ndarray
    return [xp.asarray(tagged * 2)]


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("program", [ufunc_methods, other_dtypes, writes_by_numpy, subclasses])
def test_what_is_not_compiled_gives_numpys_results(program, size):
    for found, expected in zip(*(program(xp, xp.arange(size) * 1.0) for xp in (np, numpy)), strict=True):
        assert_same(numpy.asarray(found), numpy.asarray(expected))
        assert (type(found) is np.ndarray) == (type(expected) is numpy.ndarray)


FAULTS = {
    "divide": lambda x: 1 / x,
    "over": lambda x: np.exp(x + 800),
    "invalid": lambda x: np.log(x - 1).sum(),
    "under": lambda x: (x + 1e-300) * 1e-300,
}


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("kind", FAULTS)
def test_errstate_raises_at_the_call(kind, size):
    x = np.zeros(size) * 1
    with warnings.catch_warnings(action="ignore"):
        FAULTS[kind](x)
    with np.errstate(**{kind: "raise"}), pytest.raises(FloatingPointError, match=kind):
        FAULTS[kind](x)
    with np.errstate(all="ignore"), counted() as grown:
        ow.evaluate(FAULTS[kind](x + 0))
    assert bool(grown["kernels_launched"]) == (size > 12)


def test_a_profile_lists_numpys_calls_by_line():
    x = np.random.default_rng(0).random(100_000)
    with ow.profile() as profile:
        for _ in range(3):
            spectrum = np.fft.rfft(x * 2)
    assert spectrum.size == 50_001
    [call] = profile.numpy_calls
    assert (call.function, call.calls) == ("fft.rfft", 3) and call.total_seconds > 0
    assert "spectrum = np.fft.rfft(x * 2)" in str(profile)

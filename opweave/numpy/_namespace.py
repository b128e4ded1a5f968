"""Mirrors NumPy's modules. A name is looked up there when it is first used."""

from __future__ import annotations

import inspect
import sys
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from opweave.numpy._forwarding import by_numpy
from opweave.numpy._functions import function_for
from opweave.numpy._ufuncs import ufunc_for

_INDEXED = ("mgrid", "ogrid", "r_", "c_")


class _Indexed:
    """`mgrid` and its kind, which make arrays when they are indexed."""

    def __init__(self, numpys: Any) -> None:
        self._numpys = numpys

    def __getitem__(self, key: Any) -> Any:
        return by_numpy(self._numpys.__getitem__, (key,), {}, False)


def ours_for(numpys: ModuleType, name: str) -> Any:
    """Functions take and give our arrays. Classes, constants and the other submodules are NumPy's own."""
    if name.startswith("_") and name not in ("__version__", "__all__"):
        raise AttributeError(f"module 'opweave.{numpys.__name__}' has no attribute {name!r}")
    value = getattr(numpys, name)
    if isinstance(value, np.ufunc):
        return ufunc_for(value)
    if numpys.__name__ == "numpy.random" and name in ("Generator", "RandomState", "default_rng", "shuffle"):
        from opweave.numpy import _random  # as late as NumPy imports its own

        return getattr(_random, name)
    if name in _INDEXED:
        return _Indexed(value)
    return function_for(value) if callable(value) and not inspect.isclass(value) else value


def mirror(module: ModuleType) -> ModuleType:
    """Give a module the names of NumPy's that has the same path."""
    names, path = vars(module), module.__name__.removeprefix("opweave.")
    names["__getattr__"] = lambda name: names.setdefault(name, ours_for(import_module(path), name))
    names["__dir__"] = lambda: dir(import_module(path))
    return sys.modules.setdefault(module.__name__, module)

"""Mirrors NumPy's modules. A name is looked up there when it is first used."""

from __future__ import annotations

import contextlib
import inspect
import sys
from importlib import import_module, util
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import numpy as np

from opweave.numpy._array import owner_of
from opweave.numpy._forwarding import by_numpy
from opweave.numpy._functions import function_for, recorded
from opweave.numpy._recording import REFUSALS
from opweave.numpy._rules import RULES
from opweave.numpy._ufuncs import ufunc_for

# The functions of these take and give our arrays. Any other submodule is NumPy's own.
_MIRRORED = frozenset(f"numpy.{it}" for it in ("fft", "linalg", "random", "testing", "lib", "lib.stride_tricks"))
_SHOWN_DUNDERS = ("__version__", "__all__", "__config__", "__array_api_version__", "__array_namespace_info__")


class _Indexed:
    """`r_` and its kind, which make arrays when they are indexed."""

    def __init__(self, numpys: Any) -> None:
        self._numpys, self.__doc__ = numpys, numpys.__doc__

    def __getitem__(self, key: Any) -> Any:
        if self._numpys is np.mgrid and type(key) is tuple:
            with contextlib.suppress(*REFUSALS, AttributeError):
                if (grid := recorded(RULES["mgrid"], [owner_of(it.ravel()) for it in np.ogrid[key]], {})) is not None:
                    return grid
        return by_numpy(self._numpys.__getitem__, (key,), {}, False)


def ours_for(numpys: ModuleType, name: str) -> Any:
    """Functions take and give our arrays. Classes and constants are NumPy's own."""
    if name.startswith("__") and name not in _SHOWN_DUNDERS:
        raise AttributeError(f"module 'opweave.{numpys.__name__}' has no attribute {name!r}")
    if (path := f"{numpys.__name__}.{name}") in _MIRRORED:
        return import_module(f"opweave.{path}")
    value = getattr(numpys, name)
    if isinstance(value, np.ufunc):
        return ufunc_for(value)
    if numpys.__name__ == "numpy.random" and name in ("Generator", "RandomState", "default_rng", "shuffle"):
        from opweave.numpy import _random  # as late as NumPy imports its own

        return getattr(_random, name)
    if name in ("mgrid", "ogrid", "r_", "c_"):
        return _Indexed(value)
    return function_for(value) if callable(value) and not inspect.isclass(value) and name[0] != "_" else value


def mirror(module: ModuleType) -> None:
    """Give a module the names of NumPy's that has the same path."""
    names, numpys = vars(module), import_module(module.__name__.removeprefix("opweave."))
    names["__getattr__"] = lambda name: names.setdefault(name, ours_for(numpys, name))
    names["__dir__"] = lambda: dir(numpys)
    module.__doc__ = module.__doc__ or numpys.__doc__


class Submodules:
    """Finds and loads `opweave.numpy.x` for each `numpy.x`."""

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if not name.startswith("opweave.numpy."):
            return None
        with contextlib.suppress(ModuleNotFoundError):
            if util.find_spec(name.removeprefix("opweave.")):
                return ModuleSpec(name, cls, is_package=True)  # type: ignore[arg-type]
        return None

    @staticmethod
    def create_module(spec: ModuleSpec) -> None:
        return None

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        if (path := module.__name__.removeprefix("opweave.")) in _MIRRORED:
            mirror(module)
        else:
            sys.modules[module.__name__] = import_module(path)

"""NumPy's ufuncs, as objects."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from opweave.numpy import _native
from opweave.numpy._array import ndarray
from opweave.numpy._elementwise import LOOPS, call, call_into
from opweave.numpy._forwarding import by_numpy, named_like, overwriting
from opweave.numpy._functions import function_for
from opweave.numpy._indexing import add_at
from opweave.numpy._loops import loops_of
from opweave.numpy._recording import SMALL_ARRAY
from opweave.opset.types.tensors import MAX_RANK

# What calls each ufunc that has been used so far.
CALLS: dict[np.ufunc, Callable[..., Any]] = {}


class _Kind(type):
    def __instancecheck__(cls, value: object) -> bool:
        """SciPy's are NumPy's own."""
        return type(value) is cls or isinstance(value, np.ufunc)


class ufunc(metaclass=_Kind):
    """One of NumPy's ufuncs, on our arrays. What is not recorded, it does itself."""

    __module__ = "opweave.numpy"
    __slots__ = ("__call__", "__dict__", "_numpys")

    def __init__(self, numpys: np.ufunc) -> None:
        self._numpys, self.__doc__ = numpys, numpys.__doc__
        self.__call__: Callable[..., Any] = self._call
        if numpys.nout == 1 and numpys.signature is None:
            general = named_like(partial(self._call), numpys)
            # The loop of a power depends on the exponent's value.
            shortcut = ("call_ufunc" if numpys.nin <= 2 and numpys is not np.power else "call", loops_of(numpys))
            self.__call__ = CALLS[numpys] = _native.function(
                LOOPS.get(numpys, numpys), general, numpys.nin, SMALL_ARRAY, shortcut
            )

    def _call(self, *args: Any, **kwargs: Any) -> Any:
        numpys = self._numpys
        if len(args) == numpys.nin and not kwargs and numpys.nout == 1:
            return call(numpys, *args)
        if len(args) == numpys.nin + 1 and not kwargs:
            out, inputs = args[-1], args[:-1]
        else:
            out, inputs = kwargs.get("out") if len(kwargs) == 1 else None, args
            out = out[0] if type(out) is tuple and len(out) == 1 else out
        if type(out) is ndarray and len(inputs) == numpys.nin and numpys.nout == 1:
            return call_into(numpys, out, *inputs)
        return by_numpy(LOOPS.get(numpys, numpys), args, kwargs, len(args) > numpys.nin)

    def outer(self, a: Any, b: Any, /, **kwargs: Any) -> Any:
        """The ufunc of each element of `a` with each of `b`."""
        is_plain = self._numpys.nin == 2 and not (kwargs or self._numpys.signature)
        if not (is_plain and type(a) is type(b) is ndarray and a.ndim + b.ndim <= MAX_RANK):
            return by_numpy(self._numpys.outer, (a, b), kwargs, False)
        return self.__call__(a[(..., *[None] * b.ndim)], b)

    def at(self, *args: Any, **kwargs: Any) -> Any:
        """`at(a, indices, b)` applies the ufunc in place, each time that `indices` names an element."""
        if not (self._numpys is np.add and len(args) == 3 and not kwargs and add_at(*args)):
            return overwriting(self._numpys.at)(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name == "_numpys":
            raise AttributeError(name)
        value = getattr(self._numpys, name)
        if name in ("reduce", "accumulate", "reduceat"):
            setattr(self, name, value := function_for(value))
        return value

    def __dir__(self) -> list[str]:
        return dir(self._numpys)

    def __eq__(self, other: object) -> bool:
        """A class's `__array_ufunc__` is given NumPy's own, which it may look up in a table of ours."""
        return other is self or other is self._numpys

    def __hash__(self) -> int:
        return hash(self._numpys)

    def __repr__(self) -> str:
        return repr(self._numpys)

    def __reduce__(self) -> str:
        return self._numpys.__name__


ufunc_for = cache(ufunc)

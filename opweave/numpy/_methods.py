"""Gives `ndarray` NumPy's methods and attributes, and Python's and NumPy's protocols."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np

from opweave.frontend.core.tensor import Tensor
from opweave.numpy import _native, _operators, _ufuncs
from opweave.numpy._array import dtype_of, evaluated, is_symbolic, layout, leased, ndarray
from opweave.numpy._forwarding import adopted, by_numpy, overwriting
from opweave.numpy._functions import array, function_for
from opweave.numpy._loans import lent

_PROTOCOLS: dict[str, Any] = {it.__name__: it for it in (bool, int, float, complex, str, format, divmod)}
_PROTOCOLS |= {"index": operator.index, "contains": operator.contains, "rdivmod": lambda x, y: divmod(y, x)}


_view = function_for(np.ndarray.view)


def _is_within_reach(value: Any) -> bool:
    return type(value) is ndarray or (type(value) in (list, tuple) and any(map(_is_within_reach, value)))


class _Methods:
    __hash__ = None  # type: ignore[assignment]
    __array_priority__ = 100
    dtype = property(dtype_of)
    ndim = property(lambda self: layout(self).ndim)
    size = property(lambda self: layout(self).size)
    nbytes = property(lambda self: layout(self).nbytes)
    itemsize = property(lambda self: dtype_of(self).itemsize)
    flat = property(lambda self: lent(self).flat, lambda self, value: setattr(lent(self), "flat", value))
    data = property(lambda self: lent(self).data)
    ctypes = property(lambda self: lent(self).ctypes)
    T = property(function_for(np.ndarray.transpose))
    mT = property(lambda self: self.swapaxes(-1, -2))
    device = "cpu"

    @property
    def shape(self: Any) -> tuple[int, ...]:
        return self._source.shape if self._elements is None else self._elements.shape

    @shape.setter
    def shape(self: Any, shape: Any) -> None:
        elements = evaluated(self)
        if (reshaped := elements.reshape(shape)).size and not np.may_share_memory(reshaped, elements):
            raise AttributeError("this shape needs a copy, so it cannot be set in place; use reshape")
        # Its earlier views name it as their source, so it keeps a tensor if it has one.
        tensor = self._source if type(self._source) is Tensor else None
        view = self._view(reshaped, elements)
        self._elements, self._tenure = view._elements, view._tenure
        if tensor is not None:
            self._source = tensor.view(reshaped.shape)

    @property
    def base(self: Any) -> Any:
        return self._source if type(self._source) is ndarray else None

    @property
    def flags(self: Any) -> Any:
        # Of a view of its own, since a tensor may have the same array.
        if evaluated(self) is leased(self)[1].memory:
            self._elements = self._elements.view()
        return self._elements.flags

    def setflags(self: Any, write: Any = None) -> None:
        if write is not None:
            self.flags.writeable = write

    def view(self: Any, *args: Any, **kwargs: Any) -> Any:
        return _view(self, *[np.ndarray if it is ndarray else it for it in args], **kwargs)

    def __bytes__(self: Any) -> bytes:
        return evaluated(self).tobytes()

    def clip(self: Any, min: Any = None, max: Any = None, *args: Any, **options: Any) -> Any:
        return function_for(np.clip)(self, min, max, *args, **options)

    def __len__(self: Any) -> int:
        if not (shape := self._source.shape if self._elements is None else self._elements.shape):
            raise TypeError("len() of unsized object")
        return shape[0]

    def __iter__(self: Any) -> Iterator[Any]:
        if not self.shape:
            raise TypeError("iteration over a 0-d array")
        return map(self.__getitem__, range(len(self)))

    def __reversed__(self: Any) -> Iterator[Any]:
        return iter(self[::-1])

    def __pos__(self: Any) -> Any:
        return _ufuncs.call(np.positive, self)

    def __ipow__(self: Any, other: Any) -> Any:
        return _operators.in_place("ipow", np.power, self, other)

    def __imatmul__(self: Any, other: Any) -> Any:
        return overwriting(operator.imatmul)(self, other)

    def __repr__(self: Any) -> str:
        return f"array({self.as_tensor()!r})" if is_symbolic(self) else repr(evaluated(self))

    def __copy__(self: Any) -> ndarray:
        return array(self)

    def __deepcopy__(self: Any, memo: Any) -> ndarray:
        return by_numpy(np.ndarray.__deepcopy__, (self, memo), {}, False)

    def __reduce__(self: Any) -> tuple[Any, ...]:
        return array, (evaluated(self),)

    def __array__(self: Any, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy or (dtype is not None and dtype != dtype_of(self)):
            return np.array(evaluated(self), dtype, copy=copy)
        return lent(self)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any:
        return sys.modules["opweave.numpy"]

    def __array_ufunc__(self, function: np.ufunc, method: str, /, *operands: Any, **options: Any) -> Any:
        return getattr(_ufuncs.ufunc_for(function), method)(*operands, **options)

    def __array_function__(self, function: Any, types: Collection[Any], args: Any, kwargs: Any) -> Any:
        if any(kind is not ndarray and kind.__array_function__ is not np.ndarray.__array_function__ for kind in types):
            return NotImplemented
        if not _is_within_reach([*args, *kwargs.values()]):
            # NumPy found it in a container that we do not look into, and would only call this again.
            return adopted(function._implementation(*args, **kwargs), [])
        return function_for(function)(*args, **kwargs)

    def __dlpack__(self: Any, **options: Any) -> Any:
        return self.as_tensor().__dlpack__(**options)

    def __dlpack_device__(self: Any) -> Any:
        return self.as_tensor().__dlpack_device__()


def _protocol(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *others: by_numpy(function, (self, *others), {}, False)


def _attribute(name: str) -> property:
    def assign(self: ndarray, value: Any) -> None:
        overwriting(setattr)(self, name, value)

    return property(_protocol(operator.attrgetter(name)), assign if name in ("real", "imag") else None)


def install() -> None:
    members: dict[str, Any] = {name: _attribute(name) for name in ("real", "imag", "strides")}
    for name, member in vars(np.ndarray).items():
        # `resize` would move the memory.
        if callable(member) and not name.startswith("_") and name != "resize":
            members[name] = _native.method(function_for(member))
    members |= {f"__{name}__": _protocol(function) for name, function in _PROTOCOLS.items()}
    members |= {
        name: it
        for name, it in vars(_Methods).items()
        if name not in ("__dict__", "__weakref__", "__module__", "__doc__")
    }
    members["__array_ufunc__"] = _native.method(_native.array_ufunc(_Methods.__array_ufunc__, _ufuncs.CALLS))
    for name, member in members.items():
        setattr(ndarray, name, member)

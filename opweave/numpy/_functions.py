"""NumPy's functions that are recorded when their arrays are large or pending. NumPy itself has all other calls.

Each rule takes NumPy's arguments, and raises one of `REFUSALS` for a call that it lacks.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from opweave.frontend.api import creation, functions, manipulation
from opweave.frontend.core.dispatcher import asarray as as_tensor
from opweave.frontend.core.tensor import Tensor
from opweave.numpy import _native, _ufuncs
from opweave.numpy._array import dtype_of, is_symbolic, layout, ndarray, owner_of, showing, stored
from opweave.numpy._forwarding import by_numpy, forwarded, named_like, overwriting
from opweave.numpy._native.writer import ANY_SIZE
from opweave.numpy._recording import (
    REFUSALS,
    SMALL_ARRAY,
    array_or_scalar,
    elementwise_result,
    is_in_order,
    is_worth_recording,
    size_of,
    tensor_of,
)

_OURS = functions.declared_functions()
# A reduction to a scalar is evaluated at once, which NumPy beats on stored arrays up to this many times the small size.
_SCALAR_FACTOR = 4


def _row_major(x: Any) -> Any:
    """For a function whose result NumPy lays out as its operand, and we row-major."""
    if type(x) is Tensor and not is_in_order(x) and not is_symbolic(showing(x)):
        raise ValueError("NumPy keeps this order")
    return x


def _reduction(name: str, a: ndarray, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _reduced(name, tensor_of(a), axis, keepdims)


def _total(name: str, a: ndarray, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    if dtype is None and name == "mean" and dtype_of(a).kind in "biu":
        dtype = np.float64
    return _reduced(name, tensor_of(a), axis, keepdims, dtype=None if dtype is None else np.dtype(dtype))


def _spread(name: str, a: ndarray, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    return _reduced(
        name, tensor_of(a, np.float64 if dtype_of(a).kind in "biu" else None), axis, keepdims, correction=ddof
    )


def _reduced(name: str, x: Tensor, axis: Any, keepdims: bool, **options: Any) -> Any:
    if not x.size or type(axis) is list:
        raise ValueError("NumPy has its own warning or error for this")
    options = {key: value for key, value in options.items() if value is not None}
    result = _OURS[name](x, axis, keepdims=keepdims, **options)
    if sum(extent > 1 for extent in result.shape) > 1:
        _row_major(x)
    return array_or_scalar(result)


def _common(*operands: Any) -> list[Any]:
    """Tensors of NumPy's common dtype, and numbers that yield to it."""
    dtype = np.result_type(*[dtype_of(x) if type(x) is ndarray else x for x in operands])
    converted = [_ufuncs.converted(x, dtype) for x in operands]
    return converted if Tensor in map(type, converted) else [tensor_of(np.asarray(operands[0], dtype)), *converted[1:]]


def _where(condition: Any, x: Any, y: Any) -> ndarray:
    operands = tensor_of(condition, np.dtype(bool)), *_common(x, y)
    return showing(elementwise_result(_OURS["where"](*operands), *operands))


def _clip(a: ndarray, a_min: Any, a_max: Any) -> Any:
    bounds = {name: it for name, it in (("maximum", a_min), ("minimum", a_max)) if it is not None}
    x, *others = operands = _common(a, *bounds.values())
    for name, bound in zip(bounds, others):
        x = _OURS[name](x, bound)
    return array_or_scalar(elementwise_result(x if bounds else x.clone(), *operands))


def _dot(a: ndarray, b: ndarray) -> Any:
    if not (1 <= a.ndim <= 2 and 1 <= b.ndim <= 2 and a.shape[-1] == b.shape[0]):
        raise ValueError("this is no matrix product")
    return a @ b


def _outer(a: ndarray, b: ndarray) -> ndarray:
    return a.reshape(-1, 1) * b.reshape(1, -1)


def _concatenate(arrays: Any, axis: int = 0) -> ndarray:
    return showing(manipulation.concat(list(map(_row_major, _common(*arrays))), axis))


def _stack(arrays: Any, axis: int = 0) -> ndarray:
    return showing(manipulation.stack(list(map(_row_major, _common(*arrays))), axis))


def _astype(x: ndarray, dtype: Any, *, copy: bool = True) -> ndarray:
    return x if not copy and dtype_of(x) == np.dtype(dtype) else showing(tensor_of(x).astype(np.dtype(dtype)))


def _on_tensor(function: Callable[..., Tensor]) -> Callable[..., ndarray]:
    def rule(a: ndarray, *args: Any, **kwargs: Any) -> ndarray:
        is_read_only = a._elements is not None and not a._elements.flags.writeable
        if (is_read_only or not a.ndim) and not is_symbolic(a):
            raise ValueError("NumPy may give a scalar or a read-only view for this")
        return showing(function(tensor_of(a), *args, **kwargs))

    return rule


_COMPUTED: dict[Any, Callable[..., Any]] = {
    **{getattr(np, name): partial(_total, name) for name in ("sum", "prod", "mean")},
    **{getattr(np, name): partial(_reduction, name) for name in ("max", "min", "argmax", "argmin", "any", "all")},
    **{getattr(np, name): partial(_spread, name) for name in ("var", "std")},
    np.amax: partial(_reduction, "max"),
    np.amin: partial(_reduction, "min"),
}
_COMPUTED |= {getattr(np.ndarray, it.__name__): rule for it, rule in _COMPUTED.items() if it not in (np.amax, np.amin)}
_REDUCTIONS = frozenset(_COMPUTED)
_COMPUTED |= {
    np.where: _where,
    np.clip: _clip,
    np.dot: _dot,
    np.ndarray.dot: _dot,
    np.outer: _outer,
    np.concatenate: _concatenate,
    np.stack: _stack,
    np.roll: _on_tensor(lambda a, shift, axis=None: manipulation.roll(_row_major(a), shift, axis)),
    np.tril: _on_tensor(lambda m, k=0: creation.tril(m, k=k)),
    np.triu: _on_tensor(lambda m, k=0: creation.triu(m, k=k)),
    np.copy: _on_tensor(lambda a: a.clone()),
    np.ndarray.copy: _on_tensor(lambda a: manipulation.reshape(a, a.shape, copy=True)),
    np.ndarray.astype: _astype,
}
# These give views, which NumPy takes of stored arrays of any size.
_VIEWS: dict[Any, Callable[..., Any]] = {
    np.reshape: _on_tensor(lambda a, shape: manipulation.reshape(a, shape)),
    np.ravel: _on_tensor(lambda a: a.ravel()),
    np.transpose: _on_tensor(lambda a, axes=None: a.T if axes is None else manipulation.permute_dims(a, axes)),
    np.swapaxes: _on_tensor(lambda a, axis1, axis2: a.swapaxes(axis1, axis2)),
    np.squeeze: _on_tensor(manipulation.squeeze),
    np.expand_dims: _on_tensor(manipulation.expand_dims),
    np.flip: _on_tensor(manipulation.flip),
}
_VIEWS |= {getattr(np.ndarray, it.__name__): rule for it, rule in _VIEWS.items() if hasattr(np.ndarray, it.__name__)}
_VIEWS[np.ndarray.reshape] = lambda a, *shape: _VIEWS[np.reshape](a, _unpacked(shape))
_VIEWS[np.ndarray.transpose] = lambda a, *axes: _VIEWS[np.transpose](a, _unpacked(axes) if axes else None)
# How many positional arguments come before `out`, where that is more than two.
_ONLY_READ = {np.where: 3, np.clip: 3, np.roll: 3, **dict.fromkeys(_VIEWS, 64)}
_WRITE_THEIR_FIRST = {np.copyto, np.put, np.putmask, np.place, np.put_along_axis, np.fill_diagonal}
_WRITE_THEIR_FIRST |= {np.ndarray.fill, np.ndarray.put, np.ndarray.sort, np.ndarray.partition}


def _unpacked(sizes: tuple[Any, ...]) -> Any:
    """Methods take `x.reshape(2, 3)` as well as `x.reshape((2, 3))`."""
    return sizes[0] if len(sizes) == 1 else sizes


def _arrays_among(args: Any) -> list[Any]:
    return [x for it in args for x in (it if type(it) in (list, tuple) else (it,)) if type(x) is ndarray]


def _work(numpys: Any, args: Any, kwargs: Any, arrays: list[ndarray]) -> int:
    if numpys in _VIEWS:
        return 0
    if numpys is np.outer:
        return size_of(arrays[0]) * size_of(arrays[-1])
    is_scalar = numpys in _REDUCTIONS and len(args) == 1 and kwargs.get("axis") is None
    return max(map(size_of, arrays)) // (_SCALAR_FACTOR if is_scalar else 1)


def _recordable(numpys: Callable[..., Any], rule: Callable[..., Any]) -> Callable[..., Any]:
    only_read = _ONLY_READ.get(numpys, 2)

    def call(*args: Any, **kwargs: Any) -> Any:
        arrays = _arrays_among(args)
        if arrays and is_worth_recording(arrays, _work(numpys, args, kwargs, arrays)):
            with contextlib.suppress(*REFUSALS, AttributeError):
                return rule(*args, **kwargs)
        return by_numpy(numpys, args, kwargs, may_write=len(args) > only_read)

    limit = ANY_SIZE if numpys in _VIEWS else math.isqrt(SMALL_ARRAY) if numpys is np.outer else SMALL_ARRAY
    return _native.function(numpys, named_like(call, numpys), only_read, limit)


def _like(numpys: Callable[..., Any]) -> Callable[..., Any]:
    """`zeros_like` and its kind, which need no values."""

    def call(*args: Any, **kwargs: Any) -> Any:
        prototype = args[0] if args else None
        if type(prototype) is ndarray and (is_symbolic(prototype) or stored(prototype) is None):
            model = prototype.as_tensor()
            steps = [step * model.dtype.itemsize for step in model.stride()]
            # Nothing reads its elements.
            prototype = np.lib.stride_tricks.as_strided(np.empty(1, model.dtype.numpy), model.shape, steps)
        return by_numpy(numpys, args and (prototype, *args[1:]), kwargs, False)

    return _native.function(numpys, named_like(call, numpys), 2)


def _copied(obj: Any, dtype: Any) -> ndarray:
    if type(obj) is ndarray:
        return function_for(np.ndarray.astype)(obj, dtype_of(obj) if dtype is None else dtype)
    return by_numpy(np.array, (obj, dtype), {}, False)


_copy = _native.function(np.array, _copied, 2, SMALL_ARRAY)


def array(object: Any, dtype: Any = None, *, copy: bool | None = True, **options: Any) -> Any:
    """As NumPy's. Its own arrays are copied, unless `copy=False` shares their memory. Work on that runs at once."""
    if type(obj := object) in (list, tuple) and dtype is not None and np.dtype(dtype).hasobject:
        return owner_of(np.array(obj, dtype, **options))  # which keeps our arrays as they are
    if type(obj) is Tensor or (type(obj) is np.ndarray and copy is False):
        obj = showing(as_tensor(obj, copy=None if type(obj) is Tensor else False))
    if options or (copy is False and (dtype is not None or type(obj) is not ndarray)):
        is_ours = type(obj) is ndarray
        return by_numpy(np.array, (obj, dtype), {"copy": copy if is_ours else copy is not False, **options}, False)
    is_same = type(obj) is ndarray and not copy and (dtype is None or dtype_of(obj) == dtype)
    return obj if is_same else _copy(obj, dtype)


def asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: bool | None = None, **options: Any) -> Any:
    """As NumPy's. Its own arrays are copied, unless `copy=False` shares their memory. Work on that runs at once."""
    if order is not None or options:
        return array(a, dtype, copy=copy, order=order, **options)
    return array(a, dtype, copy=copy)


def _of_the_layout(name: str) -> Callable[..., Any]:
    numpys = getattr(np, name)
    return named_like(
        lambda a, *rest: getattr(layout(a), name) if type(a) is ndarray and not rest else numpys(a, *rest), numpys
    )


@cache
def function_for(numpys: Callable[..., Any]) -> Callable[..., Any]:
    """Ours for one of NumPy's functions, or of its array's methods."""
    if rule := _COMPUTED.get(numpys) or _VIEWS.get(numpys):
        return _recordable(numpys, rule)
    if numpys in (np.zeros_like, np.ones_like, np.empty_like, np.full_like):
        return _like(numpys)
    if numpys in _WRITE_THEIR_FIRST:
        return overwriting(numpys)
    if numpys in (np.shape, np.ndim, np.size):
        return _of_the_layout(numpys.__name__)
    return array if numpys is np.array else asarray if numpys is np.asarray else forwarded(numpys)

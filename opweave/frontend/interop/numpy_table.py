"""The functions of NumPy that are recorded. Each takes NumPy's arguments, and raises for any that it lacks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from opweave.frontend.api import (
    complex_parts,
    contractions,
    creation,
    differences,
    functions,
    manipulation,
    padding,
    selecting,
    sets,
    sorting,
)
from opweave.frontend.core import trees
from opweave.frontend.core.dispatcher import as_tensor, call
from opweave.frontend.core.tensor import Tensor

_OURS = functions.declared_functions()


def operand(value: Any) -> Any:
    if isinstance(value, np.ndarray) and type(value) is not np.ndarray:
        raise TypeError(f"{type(value).__name__} has rules of its own")
    if isinstance(value, list | tuple):
        leaves: list[Any] = []
        trees.flatten(value, leaves)
        # To NumPy a list of floats is float64, and it must not be rounded on its way in.
        return value if Tensor in map(type, leaves) else np.asarray(value)
    return value


def _dtype(dtype: Any) -> Any:
    """NumPy's reading, in which `float` is float64."""
    return None if dtype is None else np.dtype(dtype)


def _total(name: str) -> Callable[..., Tensor]:
    return lambda a, axis=None, dtype=None, keepdims=False: _OURS[name](
        operand(a), axis, dtype=_dtype(dtype), keepdims=keepdims
    )


def _search(name: str) -> Callable[..., Tensor]:
    return lambda a, axis=None, keepdims=False: _OURS[name](operand(a), axis, keepdims=keepdims)


def _spread(name: str) -> Callable[..., Tensor]:
    def spread(a: Any, axis: Any = None, dtype: Any = None, ddof: Any = 0, keepdims: bool = False) -> Tensor:
        x = as_tensor(operand(a))
        if dtype is not None and _dtype(dtype) != x.dtype.numpy:
            raise TypeError(f"{name} takes no dtype")
        return _OURS[name](x, axis, correction=ddof, keepdims=keepdims)

    return spread


def _running(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda a, axis=None, dtype=None: function(
        manipulation.reshape(operand(a), -1) if axis is None else operand(a), axis=axis, dtype=_dtype(dtype)
    )


def _like(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda a, dtype=None: function(a, dtype=_dtype(dtype))


def _joining(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda arrays, axis=0: function(list(map(operand, arrays)), axis)


def _elementwise(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda *operands: function(*map(operand, operands))


def _from_first_axis(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda array, axis=0, **options: function(array, axis, **options)


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Tensor:
    if (a_min is not None or a_max is not None) and (min is not None or max is not None):
        raise TypeError("the bounds are given twice")
    return functions.clip(*map(operand, (a, min if a_min is None else a_min, max if a_max is None else a_max)))


def _sorting(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def ordered(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Tensor:
        if kind not in (None, "quicksort", "mergesort", "heapsort", "stable") or (kind and stable is not None):
            raise ValueError(f"no sort is of the kind {kind!r}")
        return function(a.reshape(-1)) if axis is None else function(a, axis)

    return ordered


def _unique(ar: Tensor) -> Tensor:
    """Here all NaNs count as one."""
    if ar.dtype.is_complex:
        raise TypeError("complex NaNs have an order of their own")
    values = sets.unique_values(ar)
    return values[: values.size - max(int(values.isnan().sum()) - 1, 0)]


def _linalg(name: str) -> Callable[..., Any]:
    """A function of `opweave.linalg`, which is imported when one is first needed."""

    def function(*args: Any, **options: Any) -> Any:
        from opweave.frontend.api import linalg

        found = next(getattr(home, name) for home in (linalg, contractions, manipulation) if hasattr(home, name))
        return found(*map(operand, args), **options)

    return function


def _svd(a: Tensor, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    return _linalg("svd")(a, full_matrices) if compute_uv else _linalg("svdvals")(a)


def _qr(a: Tensor, mode: str = "reduced") -> Any:
    factors = _linalg("qr")(a, mode)
    return factors.R if mode == "r" else factors


def _dot(a: Any, b: Any) -> Tensor:
    a, b = as_tensor(operand(a)), as_tensor(operand(b))
    return contractions.tensordot(a, b, axes=(-1, max(b.ndim - 2, 0)))


# NumPy's `eig`, `eigvals` and `lstsq` are left out, because the values decide their results' dtypes or shapes.
_SAME_IN_LINALG = (
    "cholesky cross det diagonal eigh eigvalsh inv matmul matrix_norm matrix_power matrix_transpose outer slogdet "
    "solve svdvals tensordot trace vecdot vector_norm"
)
_UNIQUES = ("unique_all", "unique_counts", "unique_inverse", "unique_values")

# None of these takes `out`, which the caller removes.
FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.amax: _search("max"),
    np.amin: _search("min"),
    np.cumsum: _running(selecting.cumulative_sum),
    np.cumprod: _running(selecting.cumulative_prod),
    np.full_like: lambda a, fill_value, dtype=None: creation.full_like(a, fill_value, dtype=_dtype(dtype)),
    np.where: _elementwise(_OURS["where"]),
    np.real: complex_parts.real,
    np.imag: complex_parts.imag,
    np.angle: complex_parts.angle,
    np.clip: _clip,
    np.round: lambda a: _OURS["round"](a),
    np.concatenate: _joining(manipulation.concat),
    np.stack: _joining(manipulation.stack),
    np.reshape: lambda a, shape, *, copy=None: manipulation.reshape(a, shape, copy=copy),
    np.ravel: lambda a: a.ravel(),
    np.transpose: lambda a, axes=None: a.T if axes is None else manipulation.permute_dims(a, axes),
    np.swapaxes: lambda a, axis1, axis2: a.swapaxes(axis1, axis2),
    np.moveaxis: lambda a, source, destination: manipulation.moveaxis(a, source, destination),
    np.squeeze: manipulation.squeeze,
    np.expand_dims: manipulation.expand_dims,
    np.broadcast_to: manipulation.broadcast_to,
    np.flip: manipulation.flip,
    np.roll: manipulation.roll,
    np.diff: lambda a, n=1, axis=-1: differences.diff(a, n, axis=axis),
    np.pad: padding.pad,
    np.einsum: lambda subscripts, *operands: contractions.einsum(subscripts, *map(operand, operands)),
    np.sort: _sorting(sorting.sort),
    np.argsort: _sorting(sorting.argsort),
    np.median: lambda a, axis=None, *, keepdims=False: sorting.median(a, axis, keepdims=keepdims),
    np.unique: _unique,
    np.result_type: lambda *given: np.result_type(*(x.dtype.numpy if type(x) is Tensor else x for x in given)),
    np.dot: _dot,
    np.tensordot: lambda a, b, axes=2: contractions.tensordot(operand(a), operand(b), axes=axes),
    np.outer: lambda a, b: _linalg("outer")(*(manipulation.reshape(operand(x), -1) for x in (a, b))),
    np.trace: lambda a, offset=0: _linalg("trace")(manipulation.moveaxis(a, (0, 1), (-2, -1)), offset=offset),
    np.linalg.norm: lambda x, ord=None, axis=None, keepdims=False: _linalg("norm")(
        x, ord, axis=axis, keepdims=keepdims
    ),
    np.linalg.matrix_rank: lambda a, *, rtol=None: _linalg("matrix_rank")(a, rtol=rtol),
    np.linalg.pinv: lambda a, rcond=1e-15: _linalg("pinv")(a, rtol=1e-15 if rcond is None else rcond),
    np.linalg.qr: _qr,
    np.linalg.svd: _svd,
    np.tril: lambda m, k=0: creation.tril(m, k=k),
    np.triu: lambda m, k=0: creation.triu(m, k=k),
}
FUNCTIONS |= {getattr(np, name): _total(name) for name in ("sum", "prod", "mean")}
FUNCTIONS |= {getattr(np, name): _search(name) for name in ("max", "min", "argmax", "argmin", "any", "all")}
FUNCTIONS |= {getattr(np, name): _spread(name) for name in ("var", "std")}
FUNCTIONS |= {getattr(np, name): _like(getattr(creation, name)) for name in ("zeros_like", "ones_like", "empty_like")}
FUNCTIONS |= {getattr(np.linalg, name): _linalg(name) for name in _SAME_IN_LINALG.split()}
FUNCTIONS |= {getattr(np, name): getattr(sets, name) for name in _UNIQUES}

# NumPy's own code for these only looks at a tensor's type, or slices it.
DUCK_TYPED = {np.shape, np.ndim, np.size, np.iscomplexobj, np.isrealobj, np.split, np.array_split}

# By ufunc and method. NumPy knows its ufuncs by the Array API's names too.
UFUNCS: dict[tuple[Any, str], Callable[..., Tensor]] = {
    **{
        (getattr(np, name), "__call__"): _elementwise(function)
        for name, function in (_OURS | {"positive": functions.positive}).items()
        if isinstance(getattr(np, name, None), np.ufunc)
    },
    (np.conjugate, "__call__"): lambda x: call("aten.conj_physical", x),  # NumPy's is never a view
    (np.add, "reduce"): _from_first_axis(FUNCTIONS[np.sum]),
    (np.multiply, "reduce"): _from_first_axis(FUNCTIONS[np.prod]),
    (np.maximum, "reduce"): _from_first_axis(FUNCTIONS[np.max]),
    (np.minimum, "reduce"): _from_first_axis(FUNCTIONS[np.min]),
    (np.logical_and, "reduce"): _from_first_axis(FUNCTIONS[np.all]),
    (np.logical_or, "reduce"): _from_first_axis(FUNCTIONS[np.any]),
    (np.add, "accumulate"): _from_first_axis(FUNCTIONS[np.cumsum]),
    (np.multiply, "accumulate"): _from_first_axis(FUNCTIONS[np.cumprod]),
}

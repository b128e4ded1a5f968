"""NumPy's functions, called on tensors: recorded if a rule has the call, and else run by NumPy on snapshots."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from opweave.frontend.core import writes
from opweave.frontend.core.arguments import ARGUMENT_ERRORS
from opweave.frontend.core.conversion import snapshot
from opweave.frontend.core.tensor import Tensor

# What `array + tensor` and its kind arrive as, and the tensor's method for each.
_REFLECTED = {
    np.add: "__radd__",
    np.subtract: "__rsub__",
    np.multiply: "__rmul__",
    np.divide: "__rtruediv__",
    np.floor_divide: "__rfloordiv__",
    np.remainder: "__rmod__",
    np.divmod: "__rdivmod__",
    np.power: "__rpow__",
    np.bitwise_and: "__rand__",
    np.bitwise_or: "__ror__",
    np.bitwise_xor: "__rxor__",
    np.left_shift: "__rlshift__",
    np.right_shift: "__rrshift__",
    np.equal: "__eq__",
    np.not_equal: "__ne__",
    np.less: "__gt__",
    np.less_equal: "__ge__",
    np.greater: "__lt__",
    np.greater_equal: "__le__",
}
_WRITES_FIRST_ARGUMENT = {np.copyto, np.put, np.putmask, np.place, np.put_along_axis, np.fill_diagonal}
# NumPy's own code for these only looks at a tensor's type, or slices it.
_DUCK_TYPED = {np.shape, np.ndim, np.size, np.iscomplexobj, np.isrealobj, np.split, np.array_split}

# Gives the function that records one of NumPy's, or None. The rules are in `opweave.numpy`, so the package sets this.
recorder_for: Any = None


def array_ufunc(self: Tensor, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
    if method == "__call__" and not options and ufunc in _REFLECTED:
        left = operands[0]
        if isinstance(left, np.ndarray | np.generic):
            # NumPy's scalars turn into arrays on their way into a comparison, and must still act as numbers.
            is_number = left.ndim == 0 and not _REFLECTED[ufunc].startswith("__r")
            return getattr(self, _REFLECTED[ufunc])(left.item() if is_number else left)
    outs = options.get("out", ())
    ours = recorder_for(ufunc if method == "__call__" else getattr(ufunc, method))
    if ours and (result := _recorded(ours, operands, options, *outs)) is not None:
        return result
    return _by_numpy(getattr(ufunc, method), operands, options, (*outs, *operands[: method == "at"]))


def array_function(
    self: Tensor, function: Any, types: Collection[Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    if any(kind is not Tensor and kind.__array_function__ is not np.ndarray.__array_function__ for kind in types):
        return NotImplemented
    # This does not dispatch again, as `function` would for a tensor in a container that we do not look into.
    numpys = getattr(function, "_implementation", function)
    if function in _DUCK_TYPED:
        return numpys(*args, **kwargs)
    if function is np.result_type:
        return numpys(*(x.dtype.numpy if type(x) is Tensor else x for x in args))
    place, names = _from_out(function)
    named = {**dict(zip(names, args[place:])), **kwargs}
    out, ours = named.get("out"), recorder_for(function)
    if ours and (result := _recorded(ours, args[:place], named, out)) is not None:
        return result
    return _by_numpy(numpys, args, kwargs, (out, *args[: function in _WRITES_FIRST_ARGUMENT]))


@cache
def _from_out(function: Any) -> tuple[int, list[str]]:
    """The place of the parameter `out`, and the names of the positional ones from there on."""
    try:
        parameters = inspect.signature(function).parameters.values()
        names = [it.name for it in parameters if it.kind <= it.POSITIONAL_OR_KEYWORD]
        return names.index("out"), names[names.index("out") :]
    except ValueError:
        return sys.maxsize, []


def _recorded(ours: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], out: Any = None) -> Any:
    """None for a call that we lack. If it is simply wrong, NumPy goes on to say so in its own words."""
    if not (out is None or isinstance(out, Tensor)):
        return None
    try:
        result = ours(*args, **{name: value for name, value in kwargs.items() if name != "out"})
        return result if out is None else writes.into(out, result, "numpy")
    except ARGUMENT_ERRORS:
        return None


def _by_numpy(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], targets: Sequence[Any]
) -> Any:
    """NumPy writes to copies of `targets`, which are then stored. Any other write meets a read-only snapshot."""
    first = next((x for x in targets if isinstance(x, Tensor)), None)
    call = partial(_on_copies, function, args, kwargs, targets)
    return call() if first is None else writes.atomically(first, call)


def _on_copies(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], targets: Any) -> Any:
    written = {id(x): (x, np.array(x)) for x in targets if isinstance(x, Tensor)}

    def as_array(x: Any) -> Any:
        if isinstance(x, Tensor):
            return written[id(x)][1] if id(x) in written else snapshot(x)
        return type(x)(map(as_array, x)) if type(x) in (list, tuple) else x

    result = function(*map(as_array, args), **{name: as_array(value) for name, value in kwargs.items()})
    for tensor, array in written.values():
        writes.write(tensor, array)
    tensors = {id(array): tensor for tensor, array in written.values()}
    return tuple(tensors.get(id(x), x) for x in result) if type(result) is tuple else tensors.get(id(result), result)

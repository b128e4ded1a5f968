"""Which of NumPy's functions are recorded when they are called on an `ow.Tensor`. They then give tensors."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from opweave.frontend.api import functions
from opweave.frontend.core import trees
from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor
from opweave.numpy._rules import RULES, ordering
from opweave.numpy._rules.table import OURS, require

# Programs count on NumPy's own arrays from any other function, and from these with any other option.
_NAMES = """sum prod mean var std max min amax amin argmax argmin any all cumsum cumprod where clip round real imag
angle tril triu zeros_like ones_like empty_like full_like concatenate stack reshape ravel transpose swapaxes moveaxis
squeeze expand_dims broadcast_to flip roll diff pad einsum sort argsort median unique dot tensordot outer trace"""
_IN_LINALG = ("norm", "matrix_rank", "pinv", "qr", "svd", *ordering.OF_ONE_MATRIX, *ordering.OF_TWO_MATRICES)
_FUNCTIONS = {getattr(np, name) for name in (*_NAMES.split(), *ordering.SETS)}
_FUNCTIONS |= {getattr(np.linalg, name) for name in _IN_LINALG}
_OPTIONS = {np.round: (1, ()), np.trace: (2, ("offset",)), np.einsum: (64, ())}
_UFUNCS = {getattr(np, name): it for name, it in OURS.items() if isinstance(getattr(np, name, None), np.ufunc)}
# NumPy's conjugate is never a view.
_UFUNCS |= {np.positive: functions.positive, np.conjugate: lambda x: call("aten.conj_physical", x)}


def _operand(kind: str, value: Any) -> Any:
    if isinstance(value, np.ndarray) and type(value) is not np.ndarray:
        raise TypeError(f"{type(value).__name__} has rules of its own")
    if isinstance(value, list | tuple):
        leaves: list[Any] = []
        trees.flatten(value, leaves)
        # To NumPy a list of floats is float64, and it must not be rounded on its way in.
        return value if Tensor in map(type, leaves) else np.asarray(value)
    return value


@cache
def recorder_for(numpys: Any) -> Callable[..., Any] | None:
    """For a function, a ufunc or a ufunc's method. It takes no `out`, and raises for a call that it lacks."""
    if ours := _UFUNCS.get(numpys):
        return lambda *operands: ours(*[_operand("Array", x) for x in operands])
    is_method = isinstance(getattr(numpys, "__self__", None), np.ufunc)
    if numpys not in RULES or not (is_method or numpys in _FUNCTIONS):
        return None

    def record(*args: Any, **kwargs: Any) -> Any:
        most, names = _OPTIONS.get(numpys, (len(args), kwargs))
        require(len(args) <= most and set(kwargs) <= set(names))
        return RULES[numpys].apply(_operand, args, kwargs)

    return record

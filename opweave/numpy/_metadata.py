"""An array's flags, and the changes of its shape, dtype or size in place."""

from __future__ import annotations

import gc
from typing import Any

import numpy as np

from opweave.frontend.core.tensor import Tensor
from opweave.numpy._array import evaluated, leased, made, ndarray, owner_of
from opweave.numpy._loans import is_lent


class Flags:
    """NumPy's flags of the elements. Whether an array owns its data is ours to say, since its memory may move."""

    array: np.ndarray
    owndata: bool

    def __init__(self, x: ndarray) -> None:
        # Of a view of its own, since a tensor may have the same array.
        if evaluated(x) is leased(x)[1].memory:
            x._elements = x._elements.view()
        vars(self).update(array=x._elements, owndata=x.base is None and x._elements.size == x._tenure.memory.size)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.array.flags, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.array.flags, name, value)

    def __getitem__(self, key: Any) -> Any:
        return self.owndata if key in ("O", "OWNDATA") else self.array.flags[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        self.array.flags[key] = value

    def __eq__(self, other: object) -> bool:
        return repr(self) == repr(other)

    def __repr__(self) -> str:
        return repr(self.array.flags).replace(f"OWNDATA : {self.array.flags.owndata}", f"OWNDATA : {self.owndata}")


def set_shape(x: ndarray, shape: Any) -> None:
    elements = evaluated(x)
    if (reshaped := elements.reshape(shape)).size and not np.may_share_memory(reshaped, elements):
        raise AttributeError("this shape needs a copy, so it cannot be set in place; use reshape")
    # Its earlier views name it as their source, so it keeps a tensor if it has one.
    tensor = x._source if type(x._source) is Tensor else None
    view = x._view(reshaped, elements)
    x._elements, x._tenure = view._elements, view._tenure
    if tensor is not None:
        x._source = tensor.view(reshaped.shape)


def _views_of(x: ndarray) -> list[ndarray]:
    """An array keeps no list of its views, which would slow every slice for the sake of these rare calls."""
    return [it for it in gc.get_referrers(x) if type(it) is ndarray and it._source is x]


def _become(x: ndarray, other: ndarray, twin: ndarray, views: list[ndarray]) -> None:
    """Its views stay on the old storage, with `twin` as their source."""
    for view in views:
        view._source = twin
    x._elements, x._tenure, x._source = other._elements, other._tenure, other._source


def set_dtype(x: ndarray, dtype: Any) -> None:
    view = (elements := evaluated(x)).view(np.dtype(dtype))
    twin = made(*leased(x), x._source)
    _become(x, twin._view(view, elements), twin, _views_of(x))


def resize(x: Any, *shape: Any, refcheck: bool = True) -> None:
    """Change the shape and the size in place. New elements are zeros."""
    (grown := evaluated(x).copy("A")).resize(*shape, refcheck=False)
    if grown.size == x.size and x.flags.c_contiguous:
        return set_shape(x, grown.shape)
    if not (x.flags.owndata and x.flags.forc):
        raise ValueError("cannot resize this array: it does not own its data")
    views = _views_of(x)
    if refcheck and (views or is_lent(x)):
        raise ValueError("cannot resize an array that has views; use numpy.resize, or pass refcheck=False")
    return _become(x, owner_of(grown), made(x._elements, x._tenure, x._source), views)

"""`x[mask]`, whose length depends on the data. It stays at the shape of `x`, and what the mask hides is never used."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opweave.numpy._hot_loops import arrays
from opweave.numpy._hot_loops.trace import Trace
from opweave.numpy._hot_loops.values import Array, Refused, Scalar, Selected, Storage, is_number
from opweave.opset import prims

REDUCTIONS = ("sum", "mean", "max", "min")


def is_mask_of(x: Array, key: Any) -> bool:
    return type(key) is Array and key.dtype.is_bool and key.shape == x.shape


def _as_it_is_now(x: Array) -> Array:
    return x._replace(storage=Storage(x.storage.version))


def select(trace: Trace, x: Array, mask: Array) -> Selected:
    arrays.count_call(trace, x.shape)
    return Selected(_as_it_is_now(x), _as_it_is_now(mask))


def _reduced(trace: Trace, name: str, x: Array) -> Any:
    return arrays.call(trace, getattr(np, name), (x,), {})


def _require_equal(trace: Trace, a: Array, b: Array) -> None:
    if a.shape != b.shape:
        raise Refused("it combines what masks of different shapes select")
    if a.storage.version is not b.storage.version or a.at != b.at:
        trace.fail_if(_reduced(trace, "any", trace.copy(a.read() ^ b.read())).data)


def elementwise(trace: Trace, compute: Callable[[list[Any]], Array], operands: Sequence[Any]) -> Selected:
    if not all(type(it) is Selected or is_number(it) for it in operands):
        raise Refused("it combines an array with what a mask selects")
    first, *others = (it.mask for it in operands if type(it) is Selected)
    for other in others:
        _require_equal(trace, first, other)
    return Selected(compute([it.values if type(it) is Selected else it for it in operands]), first)


def put(trace: Trace, x: Array, mask: Any, value: Selected) -> None:
    if not is_mask_of(x, mask):
        raise Refused("it assigns what a mask selects, and not through that mask")
    _require_equal(trace, mask, value.mask)
    arrays.count_call(trace, x.shape)
    trace.write(x, prims.where(mask.read(), value.values.read().to(x.dtype), x.read()))


def reduce(name: str, trace: Trace, x: Selected) -> Scalar:
    values, dtype = x.values.read(), x.values.dtype
    if name != "sum":
        count = _reduced(trace, "sum", x.mask).data
        trace.fail_if(count == 0)
    if name == "mean" and not dtype.is_float:
        values = values.to(dtype := arrays.as_dtype(float))
    neutral = {"max": dtype.lowest, "min": dtype.highest}.get(name, 0)
    shown = trace.copy(prims.where(x.mask.read(), values, values.like(neutral)))
    result = _reduced(trace, "sum" if name == "mean" else name, shown)
    return Scalar(result.kinds, result.data / count.to(dtype)) if name == "mean" else result

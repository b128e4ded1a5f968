"""The way of a call: through its dispatch keys, to a kernel or the recorder.

Arguments become tensors here too, since a list of tensors is joined by calls.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from opweave.backends import check_device
from opweave.frontend.core import blas, call_cache, recorder
from opweave.frontend.core.arguments import ARGUMENT_ERRORS, NUMBERS, as_number, bind
from opweave.frontend.core.conversion import dtypes_in, from_data, kinds_in, own_dtype, refuse_lossy
from opweave.frontend.core.keys import PLAIN, Key, fallthrough, keys_of, only
from opweave.frontend.core.leases import array_of
from opweave.frontend.core.tensor import Face, Tensor, owning
from opweave.frontend.core.traced_number import TracedNumber
from opweave.opset.errors import type_name
from opweave.opset.operator import Operator
from opweave.opset.registry import OPERATORS
from opweave.opset.types.dtypes import DType, as_dtype, complex128, float64
from opweave.opset.types.promotion import ACCEPTED_KINDS
from opweave.runtime.settings import SMALL, active

# A plan takes time for each operand.
_MANY_ITEMS = 16


def call(name: str, /, *args: Any, **kwargs: Any) -> Any:
    return dispatch(OPERATORS[name], args, kwargs)


def dispatch(op: Operator, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if op.is_recorded and not (op.offsets or op.fault):
        values = (*args, *kwargs.values()) if kwargs else args
        return call_cache.operator_call(op, (op, *kwargs), values, route, op, args, kwargs)
    return route(op, args, kwargs)


def route(op: Operator, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """As `dispatch`, past the call cache."""
    try:
        arguments = bind(op, args, kwargs, as_tensor)
    except ARGUMENT_ERRORS as error:
        raise type(error)(f"{op}: {error}") from None
    keys = keys_of(arguments)
    return _through(op, arguments, keys) if keys else _run(op, arguments)


def redispatch(key: Key, op: Operator, arguments: Sequence[Any]) -> Any:
    """Hand a call on to the keys below `key`. Until it returns, `key` and those above it are switched off."""
    keys = keys_of(arguments)
    below = keys[keys.index(key) + 1 :] if key in keys else tuple(it for it in keys if it.priority < key.priority)
    if not (switched_on := active.get().keys):
        return _through(op, list(arguments), below)
    with only(tuple(it for it in switched_on if it in below)):
        return _through(op, list(arguments), below)


def has_kernel(op: Operator, arguments: Sequence[Any]) -> bool:
    """Whether one of its kernels may serve this call. That for a key which takes no part in the call cannot."""
    if not op.kernels:
        return False
    return not op.kernels.keys().isdisjoint((PLAIN, _device_of(arguments), *(key.name for key in keys_of(arguments))))


def decompose(op: Operator, arguments: Sequence[Any]) -> Any:
    """Make the calls that a composite operator consists of."""
    assert op.composite is not None
    return run_kernel(op, op.composite, arguments)


def _through(op: Operator, arguments: list[Any], keys: Sequence[Key]) -> Any:
    for key in keys:
        if kernel := key.kernel_for(op):
            if kernel is not fallthrough:
                return run_kernel(op, kernel, arguments)
        elif op.composite and (op.dissolves or key.fallback is None):
            return decompose(op, arguments)
        elif key.fallback is None:
            raise key.refusal(op)
        elif key.fallback is not fallthrough:
            return key.fallback(op, arguments)
    return _run(op, arguments)


def _run(op: Operator, arguments: list[Any]) -> Any:
    """Below every key."""
    if op.accepts != "any" and not (op.is_recorded and "pointwise" in op.tags):
        check_dtype(op, arguments)
    if op.kernels:
        if kernel := op.kernels.get(_device_of(arguments)):
            return run_kernel(op, kernel, arguments)
        if kernel := op.kernels.get(PLAIN):
            with only(()):
                return run_kernel(op, kernel, arguments)
    if op.name == "aten.matmul" and active.get().settings.values["blas"]:
        return blas.matmul(*arguments)
    if op.is_recorded:
        return recorder.record_call(op, arguments)
    if op.external:
        return recorder.record_external(op, arguments)
    if op.composite is None:
        raise NotImplementedError(f"{op} has no decomposition, and no kernel for the device {_device_of(arguments)!r}")
    # A composite of large tensors records its small parts too, so that they fuse.
    is_large = any(type(x) is Tensor and x.size >= SMALL for x in arguments)
    results = call_cache.recording(decompose, op, arguments) if is_large else decompose(op, arguments)
    return recorder.labelled(op, arguments, results) if op.is_shown and active.get().shows_composites else results


def check_dtype(op: Operator, arguments: Sequence[Any]) -> None:
    first = next((value for value in arguments if type(value) is Tensor), None)
    if first is not None and first.dtype.category not in ACCEPTED_KINDS[op.accepts]:
        raise TypeError(f"{op}: not defined for {first.dtype}")


def run_kernel(op: Operator, kernel: Callable[..., Any], arguments: Sequence[Any]) -> Any:
    """Put the operator's name before an error about its arguments, and keep the traceback into a user's kernel."""
    try:
        return kernel(*arguments)
    except ARGUMENT_ERRORS as error:
        if error.args == (str(error),) and not str(error).startswith(f"{op}: "):
            error.args = (f"{op}: {error}",)
        raise


def _device_of(arguments: Sequence[Any]) -> str:
    """The kind of device, which for "cuda:1" is "cuda"."""
    items = (item for value in arguments for item in (value if type(value) is tuple else (value,)))
    device = next((item.device for item in items if type(item) is Tensor), active.get().settings.defaults.device)
    return device.partition(":")[0]


def as_tensor(value: Any) -> Tensor:
    if isinstance(value, Tensor):
        return value
    if isinstance(value, np.ndarray | np.generic | list | tuple | int | float | complex | Face):
        return asarray(value)
    remedy = "; convert it with ow.asarray" if hasattr(value, "__dlpack__") else ""
    raise TypeError(f"expected a tensor, not {type_name(value)}{remedy}")


def as_operand(value: Any) -> Any:
    """A tensor, or a number that yields to the dtype of the tensors beside it."""
    return as_number(value) if isinstance(value, NUMBERS) else as_tensor(value)


def asarray(obj: Any, /, *, dtype: Any = None, device: str | None = None, copy: bool | None = None) -> Tensor:
    """As `ow.asarray`, for anything but another library's array on a device."""
    wanted = None if dtype is None else as_dtype(dtype)
    device = None if device is None else check_device(device)
    if isinstance(obj := obj.as_tensor() if isinstance(obj, Face) else obj, Tensor):
        if copy is False and (wanted not in (None, obj.dtype) or device not in (None, obj.device)):
            raise ValueError("asarray: changing the dtype or the device needs a copy, and copy=False forbids it")
        moved = obj.to_device(device) if device else obj
        is_copied = bool(copy) and moved is obj
        return moved.astype(wanted or obj.dtype, copy=is_copied) if wanted or is_copied else moved
    if type(obj) is not np.ndarray:
        refuse_lossy(kinds := kinds_in(obj))
        if not kinds.isdisjoint((Tensor, TracedNumber)):
            return _assembled(obj, wanted, device)
    return from_data(obj, wanted, device, copy)


def _assembled(obj: Any, dtype: DType | None, device: str | None) -> Tensor:
    """Of sequences that hold tensors. It is recorded, so that nothing is evaluated."""
    if type(obj) is TracedNumber:
        return call("aten.full", (), obj, dtype=dtype or own_dtype(obj), device=device)
    if not (dtype or device) and (result := stacked(obj)) is not None:
        return result
    # Known beforehand, so that Python floats beside float64 are not rounded to the default float on the way.
    if dtype is None and any(it.real is float64 for it in dtypes_in(obj)):
        dtype = complex128 if any(it.is_complex for it in dtypes_in(obj)) else float64
    items = [asarray(item, dtype=dtype, device=device) for item in obj]
    if len(shapes := [*dict.fromkeys(item.shape for item in items)]) > 1:
        raise ValueError(f"asarray: the sequence is ragged, with items of shapes {shapes[0]} and {shapes[1]}")
    return call("aten.cat", [call("aten.unsqueeze", item, 0) for item in items])


def stacked(items: Sequence[Any]) -> Tensor | None:
    """None unless they are stored tensors of one dtype and shape, and are small or many."""
    small = active.get().small * (len(items) if len(items) >= _MANY_ITEMS else 1)
    arrays = [it for x in items if type(x) is Tensor and x.size < small and (it := array_of(x)) is not None]
    is_alike = len(arrays) == len(items) and len({(it.dtype, it.shape) for it in arrays}) == 1
    return owning(np.array(arrays, order="C")) if is_alike and not OPERATORS["aten.cat"].is_overridden else None

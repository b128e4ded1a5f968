"""The way of a call: through its dispatch keys, to a kernel or the recorder. `fast_paths` repeats plain calls."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from opweave.frontend.core import blas, known_calls, recorder
from opweave.frontend.core.arguments import ARGUMENT_ERRORS, bind
from opweave.frontend.core.keys import PLAIN, Key, fallthrough, keys_of, only
from opweave.frontend.core.tensor import Tensor
from opweave.opset.operator import Operator
from opweave.opset.registry import OPERATORS
from opweave.opset.types.promotion import ACCEPTED_KINDS
from opweave.runtime.settings import active


def call(name: str, /, *args: Any, **kwargs: Any) -> Any:
    return dispatch(OPERATORS[name], args, kwargs)


def dispatch(op: Operator, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    signature: list[Any] = [op, active.get().key, *kwargs]
    tensors, floats = [], []  # type: ignore[var-annotated]
    given = (*args, *kwargs.values()) if kwargs else args
    is_plain = signature[1] and op.is_recorded and known_calls.described(given, signature, tensors, floats)
    if is_plain and (known := known_calls.known.get(tuple(signature))):
        return known.repeat(tensors, floats)
    try:
        arguments = bind(op, args, kwargs)
    except ARGUMENT_ERRORS as error:
        raise type(error)(f"{op}: {error}") from None
    keys = keys_of(arguments)
    if keys:
        return _route(op, arguments, keys)
    result = _run(op, arguments)
    if is_plain and not (has_kernel(op, arguments) or op.fault or signature[1].values["blas"]):
        known_calls.remember(tuple(signature), op, args, kwargs, arguments)
    return result


def redispatch(key: Key, op: Operator, arguments: Sequence[Any]) -> Any:
    """Hand a call on to the keys below `key`. Until it returns, `key` and those above it are switched off."""
    keys = keys_of(arguments)
    below = keys[keys.index(key) + 1 :] if key in keys else tuple(it for it in keys if it.priority < key.priority)
    if not (switched_on := active.get().keys):
        return _route(op, list(arguments), below)
    with only(tuple(it for it in switched_on if it in below)):
        return _route(op, list(arguments), below)


def has_kernel(op: Operator, arguments: Sequence[Any]) -> bool:
    """Whether one of its kernels may serve this call. That for a key which takes no part in the call cannot."""
    if not op.kernels:
        return False
    return not op.kernels.keys().isdisjoint((PLAIN, _device_of(arguments), *(key.name for key in keys_of(arguments))))


def decompose(op: Operator, arguments: Sequence[Any]) -> Any:
    """Make the calls that a composite operator consists of."""
    assert op.composite is not None
    return run_kernel(op, op.composite, arguments)


def _route(op: Operator, arguments: list[Any], keys: Sequence[Key]) -> Any:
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
    results = decompose(op, arguments)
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

"""Shares memory with other libraries through DLPack, on the host or on a device."""

from __future__ import annotations

from contextlib import nullcontext
from typing import Any

import numpy as np

from opweave.backends import check_device, device_name, kind_and_number, memory_of
from opweave.backends.meta import META
from opweave.frontend.core import conversion, dispatcher
from opweave.frontend.core.complex_layout import pairs_as_array
from opweave.frontend.core.tensor import Face, Tensor, alias_of, is_wrapped
from opweave.frontend.core.wrappers import bare, inner, key_of
from opweave.frontend.interop import capsules
from opweave.frontend.interop.capsules import HOST, Carrier
from opweave.runtime.memory.buffers import DeviceBuffer, window

# DLPack's device types. The host can address the first two, the second of which is pinned memory.
_KINDS = {1: "cpu", 3: "cpu", 2: "cuda", 13: "cuda"}


def _named(device: tuple[int, int]) -> str:
    code, number = map(int, device)
    if code not in _KINDS:
        raise BufferError(f"opweave has no device of DLPack's type {code}")
    return "cpu" if _KINDS[code] == "cpu" else device_name(_KINDS[code], number)


def device_of(tensor: Tensor) -> tuple[int, int]:
    if memory_of(tensor.device) is None:
        return HOST
    kind, number = kind_and_number(tensor.device)
    if (code := next((code for code, known in _KINDS.items() if known == kind), None)) is None:
        raise BufferError(f"DLPack has no name for the device {tensor.device!r}")
    return code, number


def to_capsule(
    tensor: Tensor,
    /,
    *,
    stream: int | None = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    if is_wrapped(tensor):
        if tensor.requires_grad:
            raise BufferError("__dlpack__: this tensor requires a gradient; use tensor.detach()")
        tensor = bare(tensor)
    if tensor.device == META:
        raise BufferError("__dlpack__: a tensor on the meta device has no memory")
    copy = _needs_copy(tensor, copy) or copy
    moves = dl_device is not None and tuple(dl_device) != device_of(tensor)
    if dl_device is not None and moves:
        if copy is False:
            raise BufferError(f"__dlpack__: moving from {tensor.device} needs a copy, and copy=False forbids it")
        tensor = _moved(tensor, dl_device)
    elif copy:
        tensor = tensor.clone()
    if tensor.dtype.is_complex:
        carrier = Carrier(pairs_as_array(_lent(inner(tensor), stream).array), tensor.dtype)
    else:
        carrier = _lent(tensor, stream)
    return carrier.packed(device_of(tensor), max_version, is_copy=moves or bool(copy))


def _needs_copy(tensor: Tensor, copy: bool | None) -> bool:
    if is_wrapped(tensor) and key_of(tensor).flips_signs(tensor):
        if copy is False:
            raise BufferError("__dlpack__: a conjugate view needs a copy, and copy=False forbids it")
        return True
    # DLPack allows a negative stride, but one makes PyTorch end the process.
    return copy is None and min(tensor.stride(), default=0) < 0


def _moved(tensor: Tensor, device: tuple[int, int]) -> Tensor:
    try:
        moved = tensor.to_device(_named(device))
    except (ValueError, RuntimeError) as error:
        raise BufferError(f"__dlpack__: {error}") from None
    if device_of(moved) != tuple(device):
        raise BufferError(f"__dlpack__: opweave allocates no memory on DLPack's device {tuple(map(int, device))}")
    return moved


def _lent(tensor: Tensor, stream: int | None) -> Carrier:
    _, _, layout, offset = alias_of(tensor)
    buffer = conversion.shared_buffer(tensor)
    if buffer.heap is not None:
        wait = buffer.heap.memory.lend(stream)
        if isinstance(buffer.owner, DeviceBuffer):
            buffer.heap.note_loan(buffer.address, wait)
    elif stream not in (None, -1):
        raise ValueError(f"__dlpack__: a tensor on {tensor.device} has no streams, so stream must be None")
    return Carrier(window(buffer, layout, offset, buffer.is_writable), layout.dtype)


def _resolved(x: Any, copy: bool | None) -> Any:
    """PyTorch conjugates and negates by a flag on the tensor, which its memory does not show."""
    if not (hasattr(x, "is_neg") and (x.is_neg() or x.is_conj())):
        return x
    if copy is False:
        raise BufferError("a conjugate or negative view needs a copy, and copy=False forbids it")
    return x.resolve_conj().resolve_neg()


def from_dlpack(x: Any, /, *, device: str | None = None, copy: bool | None = None) -> Tensor:
    """A tensor that shares the memory of any array with `__dlpack__`, or with `copy=True` a copy of it."""
    if not hasattr(x, "__dlpack__"):
        raise TypeError(f"from_dlpack: {type(x).__name__} has no __dlpack__")
    if isinstance(x, Tensor):
        return dispatcher.asarray(x, device=device, copy=copy)
    conversion.refuse_lossy({type(x)})
    x = _resolved(x, copy)
    place = x.__dlpack_device__() if hasattr(x, "__dlpack_device__") else HOST
    # From a device that we cannot reach, the producer must bring it to the host itself.
    is_brought = device is not None and int(place[0]) not in _KINDS
    origin = "cpu" if is_brought else _named(place)
    source = memory_of(origin)
    # The producer makes our stream wait for its own.
    stream = {} if source is None else {"stream": source.stream}
    request = {"dl_device": HOST, "copy": copy} if is_brought else {"copy": False} if copy is False else {}
    with source.current() if source else nullcontext():
        try:
            capsule = x.__dlpack__(max_version=(1, 0), **stream, **request)
        except TypeError:
            _named(place)  # It is older than DLPack 1.0, and can only give what it has.
            capsule = x.__dlpack__(**stream)
    carrier = capsules.unpacked(capsule)
    if source is None:
        device = conversion.host_device() if device is None else check_device(device)
        copy = False if copy is None and memory_of(device) is None and conversion.can_share(carrier.array) else copy
        return dispatcher.asarray(carrier.array.view(carrier.dtype.numpy), device=device, copy=copy)
    return dispatcher.asarray(conversion.sharing(carrier.array, carrier.dtype, origin), device=device, copy=copy)


def asarray(obj: Any, /, *, dtype: Any = None, device: str | None = None, copy: bool | None = None) -> Tensor:
    """A tensor with the values of an array, a number or nested sequences.

    Foreign memory is copied, unless `copy=False` asks to share it. A tensor is returned as it is where possible.
    """
    is_foreign = type(obj) is not np.ndarray and type(obj) is not Tensor and hasattr(obj, "__dlpack_device__")
    if is_foreign and not isinstance(obj, Face):
        obj = _resolved(obj, copy)
        if _KINDS.get(int(obj.__dlpack_device__()[0])) != "cpu":
            obj, copy = from_dlpack(obj), copy is not False
    return dispatcher.asarray(obj, dtype=dtype, device=device, copy=copy)

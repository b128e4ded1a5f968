"""DLPack capsules, for any device and dtype.

NumPy makes and consumes them, so that their destructors are its C code. It knows only host memory and has no bfloat16,
so it gets a "carrier", an array with the right address and strides, and the capsule's labels are changed around it.
The elements of a carrier for a device's memory must never be touched, not even by `repr`.
"""

from __future__ import annotations

import ctypes
from types import SimpleNamespace
from typing import Any

import numpy as np

from opweave.opset.types.dtypes import DType, as_dtype, bfloat16

HOST = (1, 0)
_UNSIGNED, _BFLOAT = 1, 4
_IS_COPIED = 2

_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Labels(ctypes.Structure):
    """The start of a DLTensor."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("labels", _Labels),
    )


def _versioned(capsule: Any) -> _Versioned | None:
    name = _name_of(capsule)
    if name not in (b"dltensor", b"dltensor_versioned"):
        raise BufferError(f"expected an unused DLPack capsule, not one named {name!r}")
    return _Versioned.from_address(_pointer_of(capsule, name)) if name.endswith(b"versioned") else None


def _labels(capsule: Any) -> _Labels:
    if (versioned := _versioned(capsule)) is None:
        return _Labels.from_address(_pointer_of(capsule, b"dltensor"))
    if versioned.version[0] != 1:
        raise BufferError(f"this is a capsule of DLPack {versioned.version[0]}, and opweave reads version 1")
    return versioned.labels


class Carrier:
    def __init__(self, array: np.ndarray, dtype: DType) -> None:
        self.array = array
        self.dtype = dtype

    def packed(self, device: tuple[int, int], max_version: tuple[int, int] | None, is_copy: bool) -> Any:
        array = self.array.view(np.uint16) if self.dtype is bfloat16 else self.array
        capsule = array.__dlpack__(max_version=max_version)
        labels = _labels(capsule)
        labels.device[:] = device
        if self.dtype is bfloat16:
            labels.code = _BFLOAT
        if is_copy and (versioned := _versioned(capsule)):
            versioned.flags |= _IS_COPIED
        return capsule


def unpacked(capsule: Any) -> Carrier:
    """The carrier owns the memory from now on."""
    labels = _labels(capsule)
    device, code = labels.device[:], labels.code
    is_bfloat16 = (code, labels.bits) == (_BFLOAT, 16)
    labels.device[:], labels.code = HOST, _UNSIGNED if is_bfloat16 else code
    try:
        array = np.from_dlpack(SimpleNamespace(__dlpack__=lambda **options: capsule))
    finally:
        labels.device[:], labels.code = device, code
    return Carrier(array, bfloat16 if is_bfloat16 else as_dtype(array.dtype))

"""Moves a tensor's elements between a file and memory, row-major."""

from __future__ import annotations

import os
from io import BufferedReader
from typing import BinaryIO

import numpy as np

from opweave.backends import memory_of
from opweave.backends.meta import META
from opweave.frontend.api.creation import zeros
from opweave.frontend.core import storage
from opweave.frontend.core.conversion import snapshot
from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor
from opweave.opset.types.dtypes import DType
from opweave.opset.types.tensors import tensor_type
from opweave.runtime.graph.nodes import leaf
from opweave.runtime.memory.buffers import Buffer, capacity_for, copied_from, window


def require_bytes(file: BufferedReader, count: int) -> None:
    """Before anything is allocated, since a header can ask for any amount."""
    left = os.fstat(file.fileno()).st_size - file.tell()
    if count > left:
        raise ValueError(f"the file is cut short: {count:,} more bytes are needed, and {left:,} are left")


def read_elements(
    file: BufferedReader, dtype: DType, shape: tuple[int, ...], device: str, is_swapped: bool = False
) -> Tensor:
    """Straight into the tensor's own buffer. Were the file mapped, a later change to it could end the process."""
    if dtype.is_complex:
        return call("aten.view_as_complex", read_elements(file, dtype.real, (*shape, 2), device, is_swapped))
    layout = tensor_type(dtype, shape, device)
    require_bytes(file, layout.nbytes)
    if device == META:
        file.seek(layout.nbytes, os.SEEK_CUR)
        return zeros(shape, dtype=dtype, device=device)
    buffer = Buffer(capacity_for(layout.nbytes))
    array = window(buffer, layout, writable=True)
    raw = array.reshape(-1).view(np.uint8)
    if file.readinto(raw.data) != raw.size:
        raise ValueError("the file was cut short while it was read")
    if is_swapped:
        array.byteswap(inplace=True)
    if dtype.is_bool:
        # Kernels take a bool to be 0 or 1.
        np.minimum(raw, 1, out=raw)
    return storage.new_base(leaf(layout, copied_from(array, layout) if memory_of(device) else buffer))


def write_elements(file: BinaryIO, x: Tensor) -> None:
    file.write(np.ascontiguousarray(snapshot(x)).reshape(-1).view(np.uint8).data)

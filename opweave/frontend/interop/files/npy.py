"""NumPy's format for one array. NumPy reads and writes the header."""

from __future__ import annotations

from collections.abc import Mapping
from io import BufferedReader
from tokenize import TokenError
from typing import Any, BinaryIO

from numpy.lib import format as header

from opweave.frontend.core.dispatcher import as_tensor
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.interop.files.elements import read_elements, write_elements
from opweave.opset.types import dtypes

# Version 3 differs from 2 only in the encoding of field names, and no dtype of ours has fields.
_HEADER_READERS = {1: header.read_array_header_1_0, 2: header.read_array_header_2_0, 3: header.read_array_header_2_0}


def recognises(head: bytes) -> bool:
    return head.startswith(header.MAGIC_PREFIX)


def read(file: BufferedReader, device: str) -> Tensor:
    version, _ = header.read_magic(file)
    if version not in _HEADER_READERS:
        raise ValueError(f"version {version} of the .npy format is unknown")
    try:
        shape, is_column_major, described = _HEADER_READERS[version](file)
    except (TypeError, ValueError, SyntaxError, TokenError, RecursionError, MemoryError) as error:
        raise ValueError(f"the header is malformed: {error}") from None
    if described.hasobject:
        raise ValueError("it holds pickled objects, which are never read")
    if described.name not in dtypes.BY_NAME:
        raise ValueError(f"a tensor cannot have its dtype, {described}")
    shape = tuple(map(int, shape[::-1] if is_column_major else shape))
    x = read_elements(file, dtypes.BY_NAME[described.name], shape, device, not described.isnative)
    return x.T if is_column_major else x


def write(file: BinaryIO, value: Any, metadata: Mapping[str, str] | None) -> None:
    if isinstance(value, Mapping) or metadata is not None:
        raise TypeError("a .npy file holds one tensor and nothing else; save a dict or metadata as .safetensors")
    x = as_tensor(value)
    if x.dtype is dtypes.bfloat16:
        raise TypeError("the .npy format has no bfloat16; save it as .safetensors, or cast it to float32")
    header.write_array_header_1_0(file, {"descr": x.dtype.numpy.str, "fortran_order": False, "shape": x.shape})
    write_elements(file, x)

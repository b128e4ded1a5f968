"""The safetensors format: the length of a JSON header, the header, and then each tensor's elements, without gaps."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from io import BufferedReader
from typing import Any, BinaryIO, NamedTuple

from opweave.frontend.core import storage
from opweave.frontend.core.dispatcher import as_tensor
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.interop.files.elements import read_elements, require_bytes, write_elements
from opweave.opset.types import dtypes
from opweave.opset.types.dtypes import DType

_LENGTH_BYTES = 8
_MOST_HEADER_BYTES = 100_000_000
_METADATA = "__metadata__"
_DTYPES = {dtype.ir_name.upper(): dtype for dtype in dtypes.BY_NAME.values() if dtype.bits <= 64}


class _Entry(NamedTuple):
    start: int
    stop: int
    name: str
    dtype: DType
    shape: tuple[int, ...]


def recognises(head: bytes) -> bool:
    # No header is long enough to use the last byte of its length, and no text has a zero there.
    return head[_LENGTH_BYTES - 1 : _LENGTH_BYTES + 1] == b"\0{"


def read(file: BufferedReader, device: str) -> dict[str, Tensor]:
    entries = [_entry(name, fields) for name, fields in _read_header(file).items() if name != _METADATA]
    in_file, end = sorted(entries, key=lambda entry: entry[:2]), 0
    for entry in in_file:
        if entry.start != end:
            raise ValueError(f"{entry.name!r} starts at byte {entry.start:,}, and the data before it ends at {end:,}")
        end = entry.stop
    require_bytes(file, end)
    tensors = {entry.name: read_elements(file, entry.dtype, entry.shape, device) for entry in in_file}
    if file.read(1):
        raise ValueError("there are bytes after the last tensor")
    return {entry.name: tensors[entry.name] for entry in entries}


def _read_header(file: BufferedReader) -> dict[str, Any]:
    length = int.from_bytes(file.read(_LENGTH_BYTES), "little")
    if length > _MOST_HEADER_BYTES:
        raise ValueError(f"the header claims {length:,} bytes, and the format allows {_MOST_HEADER_BYTES:,}")
    require_bytes(file, length)
    try:
        return json.loads(file.read(length).decode(), object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"the header is malformed: {error}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError("a name occurs twice")
    return fields


def _entry(name: str, fields: Any) -> _Entry:
    match fields:
        case {"dtype": str(code), "shape": [*shape], "data_offsets": [start, stop]} if all(
            type(number) is int and number >= 0 for number in (*shape, start, stop)
        ):
            if code not in _DTYPES:
                raise ValueError(f"{name!r} has the dtype {code!r}, which no tensor can have")
            if stop - start != math.prod(shape) * _DTYPES[code].itemsize:
                raise ValueError(f"{name!r} has {stop - start:,} bytes, which is wrong for {code} of shape {shape}")
            return _Entry(start, stop, name, _DTYPES[code], tuple(shape))
    raise ValueError(f"{name!r} needs a dtype, a shape and two data_offsets, with whole numbers from 0")


def write(file: BinaryIO, value: Any, metadata: Mapping[str, str] | None) -> None:
    if not isinstance(value, Mapping):
        raise TypeError(f"a .safetensors file holds a dict of tensors, not a {type(value).__name__}")
    tensors = {name: _storable(name, x) for name, x in value.items()}
    header: dict[str, Any] = dict.fromkeys(tensors)
    if metadata is not None:
        if not all(isinstance(text, str) for pair in metadata.items() for text in pair):
            raise TypeError("the metadata must map strings to strings")
        header[_METADATA] = dict(metadata)
    # The widest elements first, so that every tensor is aligned for a reader that maps the file.
    in_file, end = sorted(tensors.items(), key=lambda item: -item[1].dtype.itemsize), 0
    for name, x in in_file:
        header[name] = {"dtype": x.dtype.ir_name.upper(), "shape": x.shape, "data_offsets": (end, end + x.nbytes)}
        end += x.nbytes
    text = json.dumps(header, separators=(",", ":"), ensure_ascii=False).encode()
    text += b" " * (-len(text) % _LENGTH_BYTES)
    file.write(len(text).to_bytes(_LENGTH_BYTES, "little") + text)
    storage.evaluate(tensors)
    for _, x in in_file:
        write_elements(file, x)


def _storable(name: Any, value: Any) -> Tensor:
    if not isinstance(name, str) or name == _METADATA:
        raise TypeError(f"a tensor's name must be a string other than {_METADATA!r}, not {name!r}")
    try:
        x = as_tensor(value)
    except TypeError as error:
        raise TypeError(f"{name!r}: {error}") from None
    if x.dtype not in _DTYPES.values():
        raise TypeError(f"{name!r}: the safetensors format has no {x.dtype}; save it as .npy")
    return x

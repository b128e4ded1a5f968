"""The Matrix Market coordinate format: a banner, comments, the sizes, and `row column value` for each entry."""

from __future__ import annotations

import os
import warnings
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.interop.dlpack import asarray
from opweave.frontend.interop.files import blaming, replacing
from opweave.frontend.kinds.sparse.formats import coo, to_coo
from opweave.opset.rules.shape_rules import check_choice
from opweave.opset.types import dtypes

_BANNER = "%%MatrixMarket matrix coordinate"
_FIELDS: dict[str, list[Any]] = {
    "real": [("value", np.float64)],
    "integer": [("value", np.int64)],
    "complex": [("value", np.float64), ("imaginary", np.float64)],
    "pattern": [],
}
# What stands on the other side of the diagonal.
_MIRRORS = {"symmetric": "aten.alias", "skew-symmetric": "aten.neg", "hermitian": "aten.conj"}


def read_matrix_market(path: str | os.PathLike[str], *, dtype: Any = None, device: str | None = None) -> Tensor:
    """The matrix in a `.mtx` file. By default its dtype is float64, or int64 or complex128 if the file says so."""
    with Path(path).open(encoding="latin-1") as file, blaming(Path(path)):
        field, symmetry, shape, table = _parsed(file)
        rows, columns = (asarray(table[name], device=device) - 1 for name in ("row", "column"))
        parts = [asarray(table[name], device=device) for name, _ in _FIELDS[field]]
        values = call("aten.complex", *parts) if parts[1:] else parts[0] if parts else (rows == rows).astype("float64")
        if symmetry in _MIRRORS:
            off = rows != columns
            mirrored = columns[off], rows[off], call(_MIRRORS[symmetry], values[off])
            rows, columns, values = (call("aten.cat", pair) for pair in zip((rows, columns, values), mirrored))
        try:
            return coo(rows, columns, values.astype(dtype or values.dtype, copy=False), shape)
        except IndexError:
            raise ValueError(f"an entry lies outside the {shape[0]} by {shape[1]} matrix, counting from 1") from None


def _parsed(file: TextIO) -> tuple[str, str, list[int], np.ndarray]:
    banner = file.readline(256).lower().split()
    if banner[:3] != _BANNER.lower().split() or len(banner) != 5:
        raise ValueError(f"the first line must be '{_BANNER}', a field and a symmetry")
    field, symmetry = banner[3:]
    check_choice("the field", field, tuple(_FIELDS))
    check_choice("the symmetry", symmetry, ("general", *_MIRRORS))
    sizes = next((line for line in file if line.strip() and not line.startswith("%")), "").split()
    if len(sizes) != 3 or not all(map(str.isdecimal, sizes)):
        raise ValueError("the numbers of rows, columns and entries must follow the comments")
    *shape, count = map(int, sizes)
    if symmetry in _MIRRORS and shape[0] != shape[1]:
        raise ValueError(f"a {symmetry} matrix must be square, not {shape[0]} by {shape[1]}")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*contained no data")
        table = np.loadtxt(file, [("row", np.int64), ("column", np.int64), *_FIELDS[field]], comments="%", ndmin=1)
    if len(table) != count:
        raise ValueError(f"it announces {count} entries, and has {len(table)}")
    return field, symmetry, shape, table


def write_matrix_market(path: str | os.PathLike[str], x: Tensor) -> None:
    """Write a `.mtx` file, with enough digits to read every value back exactly. It appears whole or not at all."""
    rows, columns, values = to_coo(x)
    if x.dtype.is_inexact:
        parts = [
            part.astype(dtypes.float64) for part in ((values.real, values.imag) if x.dtype.is_complex else [values])
        ]
    else:
        parts = [values.astype(dtypes.uint8) if x.dtype.is_bool else values]
    field = "complex" if x.dtype.is_complex else "real" if x.dtype.is_float else "integer"
    lines = zip(*(each.tolist() for each in (rows + 1, columns + 1, *parts)))
    with replacing(Path(path)) as file:
        file.write(f"{_BANNER} {field} general\n{x.shape[0]} {x.shape[1]} {values.size}\n".encode())
        file.writelines(f"{' '.join(map(repr, line))}\n".encode() for line in lines)

"""Matrix Market files, which SciPy reads and writes."""

from __future__ import annotations

import bz2
import gzip
import io
import os
import re
from pathlib import Path
from typing import Any

from opweave.frontend.core.tensor import Tensor
from opweave.frontend.interop.dlpack import asarray
from opweave.frontend.interop.files import format_of, reading, replacing
from opweave.frontend.kinds.sparse.formats import coo, to_coo
from opweave.opset.types import dtypes

_OPENERS: dict[Any, Any] = {"a gzip file": gzip.open, "a bzip2 file": bz2.open}
_COMPRESSORS: dict[str, Any] = {".gz": gzip.compress, ".bz2": bz2.compress}
_INTEGER, _REAL = r"\d++(?:\.0*+)?", r"(?:\d++\.?\d*+|\.\d++)(?:e-?\d++)?|nan|inf(?:inity)?"


def read_matrix_market(path: str | os.PathLike[str], *, dtype: Any = None, device: str | None = None) -> Tensor:
    """The matrix in a `.mtx` file, which may be compressed. By default it has the 64-bit dtype of the file's field."""
    import scipy.io
    import scipy.sparse

    with reading(path := Path(path)):
        text = _plain_text(path)
        rows, columns, count, form, _, symmetry = scipy.io.mminfo(io.BytesIO(text))
        if symmetry != "general" and rows != columns:
            raise ValueError(f"a {symmetry} matrix must be square, not {rows} by {columns}")
        if form == "array" and symmetry != "general":
            count = rows * (rows - 1 if symmetry == "skew-symmetric" else rows + 1) // 2
        # SciPy allocates what is announced, and does not count the entries of a triangle.
        if (given := sum(not line.isspace() for line in io.BytesIO(text)) - 2) != count:
            raise ValueError(f"it announces {count} entries, and has {given}")
        # SciPy divides by the rows of an array.
        found = scipy.sparse.coo_array(scipy.io.mmread(io.BytesIO(text), spmatrix=False) if rows else (0, columns))
        values = asarray(found.data, device=device)
        return coo(found.row, found.col, values.astype(dtype or values.dtype, copy=False), found.shape)


def _plain_text(path: Path) -> bytes:
    """The banner and numbers alone, on the lines where they were.

    SciPy refuses a plus sign or a late comment, reads `1,5` as 1, and crashes on a line that does not end.
    """
    what = format_of(path) if path.is_file() else None
    if what and what not in _OPENERS and not what.startswith(("a Matrix Market", "binary")):
        raise ValueError(f"this is {what}, not a Matrix Market file")
    with _OPENERS.get(what, open)(path, "rt", encoding="utf-8-sig", errors="replace") as file:
        first, *banner = file.readline(256).lower().split() or [""]
        if first.lstrip("%") != "matrixmarket" or len(banner) < 4 or not "".join(banner).isascii():
            raise ValueError("the first line must be '%%MatrixMarket matrix', a format, a field and a symmetry")
        body = re.sub("%.*", "", file.read()).lower().replace("+", "") + "\n"
    number, kind = (_INTEGER, "an integer") if "integer" in banner[2] else (_REAL, "a number")
    end = re.match(rf"(?:\s*+-?(?:{number})\s)*+\s*+", body, re.ASCII).end()  # type: ignore[union-attr]
    if end < len(body):
        line = body.count("\n", 0, end) + 2
        raise ValueError(f"line {line}: {body[end : end + 40].split(' ')[0].splitlines()[0]!r} is not {kind}")
    return f"%%MatrixMarket {' '.join(banner)}\n{body}".encode()


def write_matrix_market(path: str | os.PathLike[str], x: Tensor) -> None:
    """Write a `.mtx` file, with enough digits to read every value back exactly. It appears whole or not at all."""
    import scipy.io
    import scipy.sparse

    rows, columns, values = to_coo(x)
    widest = dtypes.complex128 if x.dtype.is_complex else dtypes.float64 if x.dtype.is_float else dtypes.int64
    values = values.astype(x.dtype if x.dtype is dtypes.uint64 else widest)
    entries = scipy.sparse.coo_array((values.numpy(), (rows.numpy(), columns.numpy())), x.shape, copy=True)
    scipy.io.mmwrite(text := io.BytesIO(), entries, symmetry="general")
    data = text.getvalue()
    if not (values.size or x.dtype.is_float):
        # SciPy calls every matrix without entries real.
        data = data.replace(b"real", b"complex" if x.dtype.is_complex else b"integer", 1)
    with replacing(path := Path(path)) as file:
        file.write(_COMPRESSORS.get(path.suffix, bytes)(data))

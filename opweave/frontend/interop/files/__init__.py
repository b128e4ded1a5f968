"""Tensors in files: one in a `.npy` file, or several by name in a `.safetensors` file. No file can run code."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from opweave.backends import check_device
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.interop.files import npy, safetensors
from opweave.runtime.settings import active

_FORMATS = {".npy": npy, ".safetensors": safetensors}
_HEAD_BYTES = 16
_FOREIGN = {b"PK\x03\x04": "a zip archive, such as a .npz file or one from torch.save", b"\x80": "a pickle"}


def save(name: str | os.PathLike[str], value: Any, metadata: Mapping[str, str] | None) -> None:
    if not isinstance(name, str | os.PathLike):
        raise TypeError(f"save: the path comes first, and then what to save; the first is a {type(name).__name__}")
    path = Path(name)
    if path.suffix not in _FORMATS:
        raise ValueError(f"{path}: the name must end in .npy, for a tensor, or in .safetensors, for a dict of them")
    with blaming(path), replacing(path) as file:
        _FORMATS[path.suffix].write(file, value, metadata)


def load(name: str | os.PathLike[str], device: str | None) -> Tensor | dict[str, Tensor] | None:
    """None if neither the content nor the name is that of a file of tensors."""
    path, device = Path(name), check_device(device or active.get().settings.defaults.device)
    with path.open("rb") as file, blaming(path):
        head = file.peek(_HEAD_BYTES)[:_HEAD_BYTES]
        for kind in _FORMATS.values():
            if kind.recognises(head):
                return kind.read(file, device)
        for magic, what in _FOREIGN.items():
            if head.startswith(magic):
                raise ValueError(f"this is {what}, and only .npy, .safetensors and .ow files are read")
        if path.suffix in _FORMATS:
            raise ValueError(f"it does not start as a {path.suffix} file does")
    return None


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        raise (TypeError if isinstance(error, TypeError) else ValueError)(f"{path}: {error}") from None


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole, so that a failure leaves the old one as it was."""
    target = path.resolve()
    partial = target.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        file = partial.open("xb")
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    try:
        with file:
            if target.exists():
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)

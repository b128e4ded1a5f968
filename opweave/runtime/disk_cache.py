"""The cache on disk. Any entry may be missing or damaged at any time, which costs a rebuild and nothing else."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import warnings
from functools import cache
from pathlib import Path

from opweave.runtime.stats import counters

_DIGEST_BYTES = 32


def directory() -> Path:
    if chosen := os.environ.get("OPWEAVE_CACHE_DIR"):
        return Path(chosen).expanduser()
    import platformdirs

    return platformdirs.user_cache_path("opweave")


@cache
def compiler_digest() -> bytes:
    """Changes with any edit of the package, so that no entry outlives the code that made it."""
    package = Path(__file__).parents[1]
    digest = hashlib.sha256()
    for folder, subfolders, names in os.walk(package):
        subfolders[:] = sorted(name for name in subfolders if name != "__pycache__")
        for name in sorted(names):
            if name.endswith((".py", ".yaml")):
                with open(os.path.join(folder, name), "rb") as source:
                    digest.update(name.encode() + source.read())
    return digest.digest()


def _path(key: str) -> Path:
    return directory() / f"{hashlib.sha256(compiler_digest() + key.encode(errors='replace')).hexdigest()}.entry"


def is_ours(path: Path) -> bool:
    return re.fullmatch(r"[0-9a-f]{64}\.(entry|[0-9a-f]+\.partial)", path.name) is not None


def _checksum(path: Path, payload: bytes) -> bytes:
    # With the name in it, a whole entry that ends up under another name is refused too.
    return hashlib.sha256(path.name.encode() + payload).digest()


def read(key: str) -> bytes | None:
    path = _path(key)
    try:
        data = path.read_bytes()
    except OSError:
        return None
    payload = data[_DIGEST_BYTES:]
    if data[:_DIGEST_BYTES] != _checksum(path, payload):
        return None
    counters.disk_hits += 1
    return payload


def write(key: str, payload: bytes) -> None:
    path = _path(key)
    partial = path.with_suffix(f".{os.urandom(8).hex()}.partial")
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(_checksum(path, payload) + payload)
        os.replace(partial, path)
        counters.disk_writes += 1
    except OSError as error:
        with contextlib.suppress(OSError):
            partial.unlink()
        _warn_once(path.parent, error.strerror)


@cache
def _warn_once(folder: Path, reason: str) -> None:
    message = f"opweave cannot write its cache in {folder} ({reason}), so each process will compile anew"
    warnings.warn(f"{message}; set OPWEAVE_CACHE_DIR to another folder", RuntimeWarning, stacklevel=1)

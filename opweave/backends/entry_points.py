"""Finds what installed packages offer, without slowing down a process that has no plugins."""

from __future__ import annotations

import os
import sys
from functools import cache
from typing import Any

from opweave.opset.errors import PluginError


def installed(group: str) -> list[Any]:
    if os.environ.get("OPWEAVE_PLUGINS") == "none" or not _any_package_mentions_us():
        return []
    from importlib.metadata import entry_points

    return sorted(entry_points(group=group), key=lambda entry: entry.name)


def load(entry: Any) -> Any:
    try:
        return entry.load()
    except Exception as error:
        raise PluginError(f"plugin '{entry.name}' ({entry.value}) failed to import: {error!r}") from error


@cache
def _any_package_mentions_us() -> bool:
    """Importing importlib.metadata and asking it takes longer than importing all of opweave. This takes 1 ms."""
    for folder in sys.path:
        names = os.listdir(folder or ".") if os.path.isdir(folder or ".") and os.access(folder or ".", os.R_OK) else ()
        for name in names:
            path = os.path.join(folder, name, "entry_points.txt")
            if name.endswith((".dist-info", ".egg-info")) and os.access(path, os.R_OK):
                with open(path, "rb") as declared:
                    if b"[opweave." in declared.read():
                        return True
    return False

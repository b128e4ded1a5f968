"""The back ends, each known by the name of its device."""

from __future__ import annotations

from functools import cache
from importlib import import_module

from opweave.backends.interface import Backend

_BUILT_IN = {"cpu": "CpuBackend", "reference": "ReferenceBackend"}


def check_device(device: object) -> str:
    if not isinstance(device, str) or device not in _BUILT_IN:
        raise ValueError(f"unknown device {device!r}; the devices are {', '.join(_BUILT_IN)}")
    return device


@cache
def backend_for(device: str) -> Backend:
    return getattr(import_module(f"opweave.backends.{check_device(device)}"), _BUILT_IN[device])()

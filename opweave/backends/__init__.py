"""The back ends, each known by the name of its device."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from importlib import import_module

from opweave.backends import entry_points
from opweave.backends.interface import Backend
from opweave.backends.meta import META, MetaBackend
from opweave.opset.errors import PluginError, unknown

_factories: dict[str, Callable[[], Backend]] = {}


def register_backend(device: str, factory: Callable[[], Backend]) -> None:
    """Make `device=...` run on what `factory()` gives, which is usually a subclass of `Backend` itself."""
    if not (isinstance(device, str) and device.isidentifier() and callable(factory)):
        raise TypeError(f"register_backend takes a device name and a back-end class, not {device!r} and {factory!r}")
    if _factories.setdefault(device, factory) is not factory:
        raise ValueError(f"the device {device!r} already has a back end")


def devices() -> list[str]:
    """Those whose tensors have values."""
    return [device for device in _factories if device != META]


def check_device(device: object) -> str:
    if not isinstance(device, str) or device not in _factories:
        raise ValueError(unknown("device", device, _factories))
    return device


@cache
def backend_for(device: str) -> Backend:
    backend = _factories[check_device(device)]()
    if not isinstance(backend, Backend):
        raise PluginError(f"the back end of the device {device!r} is a {type(backend).__name__}, not a Backend")
    return backend


register_backend("cpu", lambda: import_module("opweave.backends.cpu").CpuBackend())
register_backend("reference", lambda: import_module("opweave.backends.reference").ReferenceBackend())
register_backend(META, MetaBackend)
for _entry in entry_points.installed("opweave.backends"):
    if _entry.name not in _factories:
        register_backend(_entry.name, partial(lambda entry: entry_points.load(entry)(), _entry))

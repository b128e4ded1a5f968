"""What `__array_namespace_info__()` gives."""

from __future__ import annotations

from typing import Any

from opweave import backends
from opweave.frontend.api.data_types import isdtype
from opweave.opset.types.dtypes import BY_NAME, DType, int64
from opweave.opset.types.tensors import MAX_RANK
from opweave.runtime.settings import active


def _check_device(device: str | None) -> None:
    if device is not None:
        backends.check_device(device)


class NamespaceInfo:
    """The Array API's inspection functions. The defaults are those of the settings in force."""

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": MAX_RANK}

    def default_device(self) -> str:
        return active.get().settings.defaults.device

    def default_dtypes(self, *, device: str | None = None) -> dict[str, DType]:
        _check_device(device)
        floating = active.get().settings.defaults.floating
        return {"real floating": floating, "complex floating": floating.complex, "integral": int64, "indexing": int64}

    def devices(self) -> tuple[str, ...]:
        return tuple(backends.devices())

    def dtypes(self, *, device: str | None = None, kind: str | tuple[str, ...] | None = None) -> dict[str, DType]:
        _check_device(device)
        standard = {name: dtype for name, dtype in BY_NAME.items() if not dtype.is_half}
        return {name: dtype for name, dtype in standard.items() if kind is None or isdtype(dtype, kind)}

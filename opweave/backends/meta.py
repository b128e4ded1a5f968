"""The `meta` device, whose tensors have shapes, strides and dtypes but no elements."""

from __future__ import annotations

from typing import TYPE_CHECKING

from opweave.backends.interface import Backend, Options

if TYPE_CHECKING:
    from opweave.passes.pipeline import Scheduled

META = "meta"


class MetaBackend(Backend):
    def passes(self, options: Options) -> list[Scheduled]:
        return []

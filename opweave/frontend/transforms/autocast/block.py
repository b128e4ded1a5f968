"""`ow.autocast`."""

from __future__ import annotations

from functools import cache
from typing import Any

from opweave.backends import check_device
from opweave.frontend.core.keys import by_priority
from opweave.frontend.transforms.autocast.casts import Autocast
from opweave.opset.types import dtypes
from opweave.opset.types.dtypes import DType, as_dtype
from opweave.runtime.blocks import Block, Change
from opweave.runtime.settings import Scope

# One key for each choice, since `jit` keys its recordings on it.
_key_for = cache(Autocast)


class autocast(Block):
    """In a `with` block or a decorated function, products run in `dtype` and sensitive operators in float32.

    `dtype` is bfloat16 or float16, and may be given first. Without a `device_type` it holds on every device. As in
    PyTorch, the default is float16 for "cuda" and otherwise bfloat16, and `enabled=False` switches it off again.
    """

    def __init__(self, device_type: str | DType | None = None, dtype: Any = None, enabled: bool = True) -> None:
        if device_type is not None and not isinstance(device_type, str):
            if dtype is not None:
                raise TypeError(f"autocast: expected a kind of device, such as 'cpu', not {device_type!r}")
            device_type, dtype = None, device_type
        # A block may name a device that this machine lacks, and then changes nothing.
        self._kind = device_type if device_type in (None, "cuda") else check_device(device_type).partition(":")[0]
        chosen = as_dtype(dtype) if dtype is not None else dtypes.float16 if self._kind == "cuda" else dtypes.bfloat16
        if enabled and not chosen.is_half:
            raise ValueError(f"autocast: the dtype must be bfloat16 or float16, not {chosen}")
        self._dtype = chosen if enabled else None

    def _change(self) -> Change:
        def change(outer: Scope) -> dict[str, Any]:
            choices = next((key.choices for key in outer.keys if isinstance(key, Autocast) and self._kind), {})
            choices = choices | {self._kind: self._dtype}
            own = [_key_for(frozenset(choices.items()))] if any(choices.values()) else []
            return {"keys": by_priority((*own, *(key for key in outer.keys if not isinstance(key, Autocast))))}

        return change

"""The operators that see the storage behind a tensor, and not only its elements."""

from __future__ import annotations

import gc
import math

from opweave.frontend.core import storage
from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.leases import relink, write_lock
from opweave.frontend.core.tensor import Alias, Tensor, alias_of, base_of, holding, link_of
from opweave.opset.rules.shape_rules import strides_in_format
from opweave.opset.types.strides import Ints
from opweave.runtime.settings import active


def storage_offset(x: Tensor) -> int:
    """Inside `jit` a view's offsets are inputs. Reading them ties the recording to their values."""
    _, steps, _, offset = alias_of(x)
    for step in steps:
        for number in step.numbers:
            int(number)
    return offset


def as_strided(x: Tensor, size: Ints, stride: Ints, offset: int | None) -> Tensor:
    if min(stride, default=0) < 0 or (offset or 0) < 0:
        raise ValueError(f"neither the strides {stride} nor the offset {offset} may be negative")
    return call("opweave.strided", alias_of(x).base, size, stride, storage_offset(x) if offset is None else offset)


def resize_(x: Tensor, size: Ints, memory_format: str | None) -> Tensor:
    """`x` becomes a dense view of its storage, from where it began. Storage that is too short grows by zeros."""
    if min(size, default=0) < 0:
        raise ValueError(f"the shape {size} has a negative size")
    stride = strides_in_format(size, memory_format)
    if size == x.shape and (memory_format is None or stride == x.stride()):
        return x
    if active.get().tracer:
        raise RuntimeError("aten.resize_: a tensor cannot change its shape inside jit")
    with write_lock(base_of(x)):
        base, _, _, offset = alias_of(x)
        needed = 0 if 0 in size else offset + math.prod(size)
        if base is x or needed > base.size:
            base = _moved_storage(base, needed)
        relink(x, None, alias_of(call("opweave.strided", base, size, stride, offset)))
        storage.resizes += 1
    return x


def _moved_storage(old: Tensor, length: int) -> Tensor:
    """A new base of at least `length` elements, of which `old` and all its views become views."""
    if storage.is_shared(old):
        raise ValueError("cannot resize memory that is shared with another library")
    new = holding(storage.version(old))
    if length > old.size:
        zeros = call("aten.full", length - old.size, 0, dtype=old.dtype, device=old.device)
        new = call("aten.cat", [call("aten.view", new, -1), zeros])
    whole = alias_of(call("opweave.strided", new, old.shape, old.stride(), 0))
    # A base keeps no list of its views, which would slow every slice for the sake of this rare call.
    for view in gc.get_objects():
        if (
            type(view) is Tensor
            and hasattr(view, "_lease")
            and type(link := link_of(view)) is Alias
            and link.base is old
        ):
            view._link = link._replace(base=new, steps=whole.steps + link.steps)
    relink(old, None, whole)
    return new

"""What `aten.matmul` becomes under `ow.context(blas=True)`."""

from __future__ import annotations

import math

from opweave.backends import backend_for
from opweave.frontend.core import recorder, storage
from opweave.frontend.core.tensor import Tensor, alias_of
from opweave.opset.registry import OPERATORS
from opweave.opset.types.dtypes import float32, float64
from opweave.runtime.graph.nodes import is_pending


def _as_stored(x: Tensor) -> tuple[Tensor, bool]:
    """A transposed matrix as its base, which spares a copy."""
    base = alias_of(x).base
    is_turned = x.ndim > 1 and all(
        own == stored[:-2] + stored[-2:][::-1] for own, stored in ((x.shape, base.shape), (x.stride(), base.stride()))
    )
    return (base, True) if is_turned else (x, False)


def _suits_a_device(a: Tensor, b: Tensor) -> bool:
    """Its library takes matrices of one batch, or one matrix for a whole batch, and counts in 32 bits."""
    if backend_for(a.device).blas is None or min(a.ndim, b.ndim) < 2 or not a.dtype.is_float:
        return False
    is_one_batch = a.shape[:-2] == b.shape[:-2] or 2 in (a.ndim, b.ndim)
    counts = [count for x in (a, b) for count in (math.prod(x.shape[:-2]), *x.shape[-2:])]
    return is_one_batch and min(counts) > 0 and max(counts) < 1 << 31 and not (_is_widened(a) or _is_widened(b))


def _is_widened(x: Tensor) -> bool:
    """Layers widen their halves. A library would then miss the tensor cores, and our own kernels do not."""
    node = storage.read(alias_of(x).base)
    return x.dtype is float32 and is_pending(node) and any(arg.type.dtype.is_half for arg in node.args)


def matmul(a: Tensor, b: Tensor) -> Tensor:
    are_alike = a.dtype is b.dtype and a.device == b.device
    if not (are_alike and (a.dtype in (float32, float64) if a.device == "cpu" else _suits_a_device(a, b))):
        return recorder.record_call(OPERATORS["aten.matmul"], [a, b])
    (a, turn_a), (b, turn_b) = _as_stored(a), _as_stored(b)
    return recorder.record_external(OPERATORS["opweave.blas_matmul"], [a, b, turn_a, turn_b])

"""What `aten.matmul` becomes under `ow.context(blas=True)`."""

from __future__ import annotations

from opweave.frontend.core import recorder
from opweave.frontend.core.tensor import Tensor, alias_of
from opweave.opset.registry import OPERATORS
from opweave.opset.types.dtypes import float32, float64


def _as_stored(x: Tensor) -> tuple[Tensor, bool]:
    """A transposed matrix as its base, which spares a copy."""
    base = alias_of(x).base
    is_turned = x.ndim > 1 and all(
        own == stored[:-2] + stored[-2:][::-1] for own, stored in ((x.shape, base.shape), (x.stride(), base.stride()))
    )
    return (base, True) if is_turned else (x, False)


def matmul(a: Tensor, b: Tensor) -> Tensor:
    if not (a.dtype is b.dtype and a.dtype in (float32, float64) and a.device == b.device == "cpu"):
        return recorder.record_call(OPERATORS["aten.matmul"], [a, b])
    (a, turn_a), (b, turn_b) = _as_stored(a), _as_stored(b)
    return recorder.record_external(OPERATORS["opweave.blas_matmul"], [a, b, turn_a, turn_b])

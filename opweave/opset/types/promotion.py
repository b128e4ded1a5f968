"""The dtype that a pointwise operator computes in."""

from collections.abc import Iterable
from typing import NamedTuple

from opweave.opset.types import dtypes
from opweave.opset.types.dtypes import DType, Kind


class Promotable(NamedTuple):
    dtype: DType
    rank: int | None  # None for a Python number


def common_dtype(operands: Iterable[Promotable], default_float: DType) -> DType:
    """PyTorch's rule: rank-0 tensors, and after them numbers, count only if they are of a higher kind."""
    tiers: list[DType | None] = [None, None, None]
    for dtype, rank in operands:
        tier = 2 if rank is None else 1 if rank == 0 else 0
        if rank is None and dtype.is_inexact:
            dtype = default_float.complex if dtype.is_complex else default_float
        tiers[tier] = dtypes.promote(tiers[tier] or dtype, dtype)
    highest = max(filter(None, tiers), key=lambda dtype: dtype.category)
    # Floats of an earlier tier become complex, and keep their precision.
    return next(it for it in tiers if it and it.is_inexact).complex if highest.is_complex else highest


def comparison_dtype(operands: Iterable[Promotable]) -> DType:
    # An integer tensor meets a Python float in float64, so that no setting can change the answer.
    return common_dtype(operands, dtypes.float64)


ACCEPTED_KINDS = {
    "any": (Kind.BOOL, Kind.INTEGER, Kind.FLOAT, Kind.COMPLEX),
    "numbers": (Kind.INTEGER, Kind.FLOAT, Kind.COMPLEX),
    "inexact": (Kind.FLOAT, Kind.COMPLEX),
    "floats": (Kind.FLOAT,),
    "integers": (Kind.INTEGER,),
    "bits": (Kind.BOOL, Kind.INTEGER),
}

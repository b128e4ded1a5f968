"""What an entry's `autocast` can say.

A policy takes the block's dtype and those of the operands that may change, and gives the dtype that they all get.
"""

from __future__ import annotations

from collections.abc import Collection

from opweave.opset.types import dtypes
from opweave.opset.types.dtypes import DType


def half(chosen: DType, operands: Collection[DType]) -> DType:
    return chosen


def float32(chosen: DType, operands: Collection[DType]) -> DType:
    return dtypes.float32


def widest(chosen: DType, operands: Collection[DType]) -> DType:
    return dtypes.result_of(operands)


def none(chosen: DType, operands: Collection[DType]) -> None:
    """They keep their own."""

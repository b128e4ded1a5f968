"""What a shape rule knows of its operands, and what it answers."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

from opweave.opset.types import dtypes, strides
from opweave.opset.types.dtypes import DType

MAX_RANK = 64
_MAX_BYTES = 2**62
_MAX_INTERNED = 1 << 16


class TensorType:
    """Everything about a tensor but its values and its offset. Made by `tensor_type`, and hashed by identity."""

    __slots__ = ("device", "dtype", "is_contiguous", "nbytes", "ndim", "shape", "size", "strides")

    def __init__(self, dtype: DType, shape: tuple[int, ...], steps: tuple[int, ...], device: str) -> None:
        self.dtype = dtype
        self.shape = shape
        self.strides = steps
        self.device = device
        self.ndim = len(shape)
        self.size = math.prod(shape)
        self.nbytes = self.size * dtype.itemsize
        self.is_contiguous = strides.is_contiguous(shape, steps)
        if any(extent < 0 for extent in shape):
            raise ValueError(f"the shape {shape} has a negative size")
        if self.ndim > MAX_RANK:
            raise ValueError(f"a tensor has at most {MAX_RANK} dimensions, not {self.ndim}")
        if math.prod(filter(None, shape)) * dtype.itemsize > _MAX_BYTES:
            raise ValueError(f"a tensor of shape {shape} is too large to address")

    def __repr__(self) -> str:
        return f"{self.dtype.ir_name}[{','.join(map(str, self.shape))}]"

    def viewed(self, shape: tuple[int, ...], steps: tuple[int, ...]) -> TensorType:
        return tensor_type(self.dtype, shape, self.device, steps)


_interned: dict[tuple[Any, ...], TensorType] = {}


def tensor_type(dtype: DType, shape: tuple[int, ...], device: str, steps: tuple[int, ...] | None = None) -> TensorType:
    """The type with these properties, row-major unless `steps` gives its strides in elements."""
    key = (dtype, shape, device, steps)
    found = _interned.get(key)
    if found is None:
        # Forgetting is safe: two copies of a type only make the caches that are keyed on it miss.
        if len(_interned) > _MAX_INTERNED:
            _interned.clear()
        if steps is None:
            found = tensor_type(dtype, shape, device, strides.contiguous(shape))
        else:
            found = TensorType(dtype, shape, steps, device)
        _interned[key] = found
    return found


@dataclass(frozen=True, eq=False)
class ScalarType:
    """A Python number whose value arrives at run time. It yields to a tensor's dtype of the same kind."""

    dtype: DType
    shape: tuple[int, ...] = ()

    def __repr__(self) -> str:
        return self.dtype.ir_name


SCALAR_TYPES: dict[type, ScalarType] = {
    bool: ScalarType(dtypes.bool_),
    int: ScalarType(dtypes.int64),
    float: ScalarType(dtypes.float64),
    complex: ScalarType(dtypes.complex128),
}


@dataclass(frozen=True)
class Defaults:
    """The settings that decide a result's type where the operands do not."""

    floating: DType
    device: str


@dataclass(frozen=True)
class Inferred:
    type: TensorType
    # Arguments in normal form, such as axes that are not negative. Later rules see only these.
    normalised: dict[str, Any] = field(default_factory=dict)
    # For a view: how many elements its start lies past its source's.
    offset: int = 0
    # The types of an external kernel's results after the first.
    others: tuple[TensorType, ...] = ()

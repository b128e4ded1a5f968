"""The rules of `opweave.threefry`: random numbers that are a function of a seed and of each element's number.

The cipher is Threefry-2x32 with 20 rounds (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3"). It only adds,
rotates and xors 32-bit words, so it fills every lane of a vector, and one block has the 64 bits that an element needs.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from opweave.opset import prims
from opweave.opset.builder import Out, Value, elementwise
from opweave.opset.rules import decompositions
from opweave.opset.rules.shape_rules import check_choice
from opweave.opset.types.dtypes import DType, float64, int32, int64, uint32, uint64
from opweave.opset.types.expr import Shape
from opweave.opset.types.strides import Ints
from opweave.opset.types.tensors import Defaults, Inferred, tensor_type

if TYPE_CHECKING:
    from opweave.opset.operator import Operator

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_KEY_PARITY = 0x1BD11BDA
_GROUPS_OF_ROUNDS = 5


def threefry_shape(
    op: Operator,
    defaults: Defaults,
    size: Ints,
    seed: Any,
    counter: Any,
    distribution: str,
    dtype: DType | None,
    device: str | None,
) -> Inferred:
    check_choice("distribution", distribution, ("bits", "uniform", "normal"))
    dtype = dtype or (int64 if distribution == "bits" else defaults.floating)
    if not (dtype is int64 if distribution == "bits" else dtype.is_float):
        raise TypeError(f"the distribution {distribution!r} is not defined for {dtype}")
    return Inferred(tensor_type(dtype, size, device or defaults.device), {"dtype": dtype, "device": None})


def _words(x: Value) -> tuple[Value, Value]:
    return (x >> 32).to(uint32), x.to(uint32)


def _encrypted(key: Value, block: Value) -> tuple[Value, Value]:
    first, second = _words(key)
    keys = (first, second, first ^ second ^ _KEY_PARITY)
    x, y = (word + part for word, part in zip(_words(block), keys))
    for group in range(1, _GROUPS_OF_ROUNDS + 1):
        for turn in _ROTATIONS[(group - 1) % 2]:
            x = x + y
            y = ((y << turn) | (y >> 32 - turn)) ^ x
        x, y = x + keys[group % 3], y + (keys[(group + 1) % 3] + group)
    return x, y


def _joined(high: Value, low: Value) -> Value:
    return (high.to(uint64) << 32) | low.to(uint64)


def _uniform(high: Value, low: Value, dtype: DType) -> Value:
    """With only as many bits as `dtype` holds, so that no value rounds up to 1."""
    digits = int(dtype.limits.nmant) + 1
    whole = (_joined(high, low) >> 64 - digits).to(int64) if digits > 32 else (high >> 32 - digits).to(int32)
    return whole.to(dtype.working) * 2.0**-digits


def _normal(key: Value, block: Value, dtype: DType) -> Value:
    """Box and Muller's transform."""
    high, low = _encrypted(key, block)
    if dtype is float64:
        # The angle has a block of its own, from the half of the counters that no generator reaches.
        angle = (_uniform(*_encrypted(key, block ^ 1 << 63), dtype) - 0.5) * math.tau
        unit = 1 - _uniform(high, low, dtype)
    else:
        angle = low.bitcast(int32).to(dtype) * (math.tau * 2.0**-32)
        unit = (high.to(dtype) + 0.5) * 2.0**-32
    return prims.sqrt(prims.log(unit) * -2) * elementwise("cos", angle)


def threefry(
    out: Out, size: Shape, seed: Value, counter: Value, distribution: str, dtype: DType, device: None
) -> Value:
    integers = out._replace(dtype=int64)
    keys = decompositions.full(integers, size, seed)
    counters = decompositions.full(integers, size, counter) + decompositions.iota(integers, size, None)
    return at_counters(distribution, out.dtype if distribution == "normal" else dtype, keys, counters)


def at_counters(distribution: str, dtype: DType, keys: Value, counters: Value) -> Value:
    key, block = keys.bitcast(uint64), counters.bitcast(uint64)
    if distribution == "normal":
        return _normal(key, block, dtype)
    high, low = _encrypted(key, block)
    return _joined(high, low).bitcast(int64) if distribution == "bits" else _uniform(high, low, dtype)

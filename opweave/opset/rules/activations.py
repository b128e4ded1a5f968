"""Decompositions of the activation functions that are made of other pointwise operators."""

from opweave.opset import prims
from opweave.opset.builder import Operand, Value
from opweave.opset.operator import Operator
from opweave.opset.rules import pointwise, shape_rules
from opweave.opset.types.tensors import Defaults, Inferred, TensorType


def hardtanh_shape(op: Operator, defaults: Defaults, x: TensorType, *bounds: object) -> Inferred:
    """Unlike those of `clamp`, its bounds take the dtype of `x`."""
    if x.dtype.kind == "u" and any(isinstance(bound, int) and bound < 0 for bound in bounds):
        raise TypeError(f"a negative bound is not defined for {x.dtype}")
    return shape_rules.pointwise(op, defaults, x, None, None)


def hardtanh(x: Value, min_val: Operand, max_val: Operand) -> Value:
    return prims.minimum(prims.maximum(x, min_val), max_val)


def hardsigmoid(x: Value) -> Value:
    return hardtanh(x + 3, 0, 6) / 6


def hardswish(x: Value) -> Value:
    return x * hardtanh(x + 3, 0, 6) / 6


def silu(x: Value) -> Value:
    return x * pointwise.sigmoid(x)


def softplus(x: Value, beta: Operand, threshold: Operand) -> Value:
    scaled = x * beta
    return prims.where(scaled > threshold, x, prims.log1p(prims.exp(scaled)) / beta)


def mish(x: Value) -> Value:
    return x * prims.tanh(prims.log1p(prims.exp(x)))


def binary_cross_entropy(p: Value, target: Value) -> Value:
    return (target - 1) * prims.maximum(prims.log1p(-p), -100) - target * prims.maximum(prims.log(p), -100)

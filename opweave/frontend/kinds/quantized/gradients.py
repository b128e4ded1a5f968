"""The gradient of a product's other factor. Through the parts, the weights would be kept as floats until it is due."""

from __future__ import annotations

from typing import Any

from opweave.frontend.core.tensor import Tensor
from opweave.frontend.kinds.quantized.products import untracked_matmul
from opweave.frontend.transforms.autograd.custom import Function


class Product(Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, is_left: bool) -> Tensor:
        context.weight, context.is_left = weight, is_left
        return untracked_matmul(weight, x) if is_left else untracked_matmul(x, weight)

    @staticmethod
    def backward(context: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        weight = context.weight.mT
        return weight @ grad if context.is_left else grad @ weight, None, None

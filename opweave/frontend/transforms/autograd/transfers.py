"""Moving a tracked tensor to another device. No operator does that, since it goes through the host."""

from __future__ import annotations

from typing import Any

from opweave.frontend.core.tensor import Tensor
from opweave.frontend.transforms.autograd.custom import Function


class Moved(Function):
    @staticmethod
    def forward(context: Any, x: Tensor, device: str) -> Tensor:
        context.source = x.device
        return x.to_device(device)

    @staticmethod
    def backward(context: Any, grad: Tensor) -> tuple[Tensor, None]:
        return grad.to_device(context.source), None

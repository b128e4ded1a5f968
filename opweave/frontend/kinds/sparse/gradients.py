"""The gradients of a sparse product and of a sampled one are again these two, and not the scatters of their parts."""

from __future__ import annotations

from typing import Any

from opweave.frontend.core.tensor import Tensor
from opweave.frontend.kinds.sparse.pattern import Pattern
from opweave.frontend.kinds.sparse.products import product, sampled, untracked_product, untracked_sampled
from opweave.frontend.transforms.autograd.custom import Function
from opweave.frontend.transforms.autograd.formulas.products import conj


class Product(Function):
    @staticmethod
    def forward(context: Any, pattern: Pattern, values: Tensor, x: Tensor) -> Tensor:
        context.pattern = pattern
        context.save_for_backward(values, x)
        return untracked_product(pattern, values, x)

    @staticmethod
    def backward(context: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        pattern, (_, of_values, of_x) = context.pattern, context.needs_input_grad
        values, x = map(conj, context.saved_tensors)
        factors = (each if each.ndim == 2 else each[:, None] for each in (grad, x))
        return (
            None,
            sampled(pattern, *factors) if of_values else None,
            product(pattern.T, values, grad) if of_x else None,
        )


class Sampled(Function):
    @staticmethod
    def forward(context: Any, pattern: Pattern, a: Tensor, b: Tensor) -> Tensor:
        context.pattern = pattern
        context.save_for_backward(a, b)
        return untracked_sampled(pattern, a, b)

    @staticmethod
    def backward(context: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        pattern, (_, of_a, of_b) = context.pattern, context.needs_input_grad
        a, b = map(conj, context.saved_tensors)
        return None, product(pattern, grad, b) if of_a else None, product(pattern.T, grad, a) if of_b else None

"""Differentiation beyond `backward()` and `ow.grad`, under PyTorch's names. docs/autograd.md explains it."""

from opweave.frontend.transforms.autograd.custom import Function
from opweave.frontend.transforms.autograd.gradcheck import GradcheckError, gradcheck
from opweave.frontend.transforms.autograd.leaves import backward, grad

__all__ = ["Function", "GradcheckError", "backward", "grad", "gradcheck"]

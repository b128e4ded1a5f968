"""The methods of `Tensor` that concern gradients. The machinery is imported only when one of them needs it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor, is_wrapped


def _leaves() -> Any:
    from opweave.frontend.transforms.autograd import leaves

    return leaves


class GradientMethods:
    @property
    def requires_grad(self: Any) -> bool:
        """Whether gradients flow back through this tensor."""
        return is_wrapped(self) and _leaves().requires_grad(self)

    @requires_grad.setter
    def requires_grad(self: Any, value: bool) -> None:
        self.requires_grad_(value)

    def requires_grad_(self: Any, requires_grad: bool = True) -> Tensor:
        """Make this tensor a leaf, whose `.grad` each `backward()` adds to."""
        return _leaves().requires_grad_(self, requires_grad)

    @property
    def is_leaf(self: Any) -> bool:
        """Whether gradients stop here, because this tensor has no history of operators that they flow back through."""
        return not is_wrapped(self) or _leaves().is_leaf(self)

    @property
    def grad(self: Any) -> Tensor | None:
        """The sum of the gradients that `backward()` has given this tensor, or None before the first."""
        return _leaves().grad_of(self) if is_wrapped(self) else None

    @grad.setter
    def grad(self: Any, value: Tensor | None) -> None:
        _leaves().set_grad(self, value)

    def backward(
        self: Any, gradient: Tensor | None = None, retain_graph: bool | None = None, create_graph: bool = False
    ) -> None:
        """Add the gradient of this scalar to `.grad` of each leaf that it depends on."""
        _leaves().backward([self], [gradient], retain_graph, create_graph)

    def detach(self: Any) -> Tensor:
        """A view that gradients do not flow through."""
        return call("aten.detach", self)

    def register_hook(self: Any, hook: Callable[[Tensor], Tensor | None]) -> Any:
        """Have `hook` see this tensor's gradient, and replace it if it gives one. The result has `remove()`."""
        return _leaves().register_hook(self, hook)

    def retain_grad(self: Any) -> None:
        """Keep `.grad` for a tensor that is no leaf."""
        _leaves().retain_grad(self)

"""What a batching rule works with.

A rule is `rule(batch, *arguments)`. It gets the arguments as one example sees them, and at least one is mapped. It
gives the operator's results for all examples, each stacked along a first axis.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from opweave.frontend.core import recorder
from opweave.frontend.core.dispatcher import call, dispatch
from opweave.frontend.core.keys import Key
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.core.wrappers import inner
from opweave.frontend.transforms.vmap.tensors import is_mapped
from opweave.opset.operator import Operator
from opweave.opset.types.tensors import TensorType


class Batch(NamedTuple):
    key: Key
    op: Operator
    size: int

    def __call__(self, /, *arguments: Any, **changes: Any) -> Any:
        """Call the operator, with its arguments in the schema's order. Those given by name replace them."""
        return dispatch(self.op, (), self.named(*arguments) | changes)

    def named(self, *arguments: Any) -> dict[str, Any]:
        return self.op.named(arguments)

    def is_mapped(self, x: Any) -> bool:
        return is_mapped(x, self.key)

    def stacked(self, x: Tensor, rank: int = 0) -> Tensor:
        """All examples of `x` along a first axis, each with leading axes of size 1 up to `rank` dimensions."""
        if self.is_mapped(x):
            return self.aligned(x, rank)
        return call("aten.expand", x, (self.size, *[1] * (rank - x.ndim), *x.shape))

    def aligned(self, x: Any, rank: int) -> Any:
        """As `stacked`, for an operator that broadcasts: what is not mapped stays as it is."""
        if not self.is_mapped(x):
            return x
        stack = inner(x)
        for _ in range(rank - x.ndim):
            stack = call("aten.unsqueeze", stack, 1)
        return stack

    def shaped(self, stack: Tensor, shape: tuple[int, ...]) -> Tensor:
        return stack if stack.shape[1:] == shape else stack.reshape((self.size, *shape))

    def result_type(self, *arguments: Any) -> TensorType:
        """That of one example's first result. It raises what a call for one example would."""
        return recorder.result_types(self.op, arguments)[0]

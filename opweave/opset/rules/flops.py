"""How much arithmetic a call stands for. Each rule takes the result and then the schema's arguments.

A pointwise operator counts one for each element, whatever it computes, and a multiply-add counts two. Factorisations
count the leading term of the textbook algorithm.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from opweave.opset.rules.shape_rules import broadcast_shapes

if TYPE_CHECKING:
    from opweave.opset.operator import Operator


def flops_rule(op: Operator) -> Callable[..., int]:
    """The entry's rule, or its tag's. A built-in operator with neither does no arithmetic."""
    if op.flops:
        return op.flops
    if "pointwise" in op.tags:
        return each_result
    if "reduction" in op.tags:
        return each_element
    if op.origin and op.tags.isdisjoint(("view", "moves")):
        raise NotImplementedError(f"{op} has no flops rule; give its entry one, or `flops: none`")
    return nothing


def nothing(*arguments: Any) -> int:
    return 0


def each_result(result: Any, *arguments: Any) -> int:
    return (result[0] if isinstance(result, tuple) else result).size


def each_element(result: Any, x: Any, *arguments: Any) -> int:
    return x.size


def softmax(result: Any, x: Any, *arguments: Any) -> int:
    """A maximum, a difference, an exponential, a sum and a quotient."""
    return 5 * x.size


def matmul(result: Any, a: Any, b: Any) -> int:
    return 2 * result.size * a.shape[-1]


def contract(result: Any, a: Any, b: Any, dim: Sequence[int]) -> int:
    return 2 * math.prod(broadcast_shapes(a.shape, b.shape))


def convolution(result: Any, x: Any, weight: Any, bias: Any, *geometry: Any) -> int:
    is_transposed = geometry[3]
    return 2 * (x if is_transposed else result).size * math.prod(weight.shape[1:])


def fourier(result: Any, x: Any, dim: Sequence[int], *options: Any) -> int:
    signal = max(x, result, key=lambda it: it.size)
    length = math.prod(signal.shape[axis] for axis in dim)
    return round((5 if x.dtype is result.dtype else 2.5) * signal.size * math.log2(length or 1))


def _cubic(factor: float) -> Callable[..., int]:
    def rule(result: Any, a: Any, *arguments: Any) -> int:
        return round(factor * a.size * min(a.shape[-2:]))

    return rule


cholesky, lu, inverse, qr = _cubic(1 / 3), _cubic(2 / 3), _cubic(2), _cubic(8 / 3)
# These iterate, so the counts are the usual estimates for square matrices.
tridiagonal, eigh, eigvals, eig, svdvals, svd = map(_cubic, (4 / 3, 9, 10, 25, 8 / 3, 21))


def solve_triangular(result: Any, a: Any, *arguments: Any) -> int:
    return result.size * a.shape[-1]


def solve(result: Any, a: Any, *arguments: Any) -> int:
    return lu(result, a) + 2 * solve_triangular(result, a)

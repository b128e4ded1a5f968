"""Forward mode. A history is a tangent, and is worked out with each call."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from opweave.frontend.core.keys import next_level
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.transforms.autograd.level import Level
from opweave.frontend.transforms.autograd.reverse import Reverse, propagate
from opweave.frontend.transforms.autograd.rules import Rule, Source
from opweave.frontend.transforms.autograd.variables import history_of, is_tracked, zeros
from opweave.opset.types.tensors import TensorType


class Forward(Level):
    def derive(self, rule: Rule, values: Sequence[Any], result: Any, sources: list[Source]) -> Sequence[Any]:
        saved = rule.save(values, result, sources)
        return rule.push(saved, sources) or _transposed(rule, saved, sources)


def _transposed(rule: Rule, saved: Sequence[Any], sources: Sequence[Source]) -> list[Any]:
    """`pull` is linear in the gradients, so its own gradient is the forward rule.

    Nothing reads what it gives for the stand-in gradients, so that is never computed.
    """
    results = saved[-1] if type(saved[-1]) is tuple else (saved[-1],)
    count = len(results) if rule.differentiates_all_results else 1
    level = Reverse(next_level())
    grads = [
        level.leaf(zeros(x)) if at < count and isinstance(x, Tensor | TensorType) and x.dtype.is_inexact else None
        for at, x in enumerate(results)
    ]
    pulled = rule.pull(grads, saved, sources)
    edges = [history_of(grad) if is_tracked(grad, level) else None for grad in pulled]
    level.is_open = False
    arrived = propagate([(edge, it.history) for edge, it in zip(edges, sources) if edge is not None], retains=False)
    return [None if grad is None else arrived.get(history_of(grad)) for grad in grads]

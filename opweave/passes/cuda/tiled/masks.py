"""Reads the mask off attention's scores, so that tiles of keys which it hides can be skipped."""

from __future__ import annotations

import math
from typing import NamedTuple

from xdsl.ir import SSAValue

from opweave.ir.loops import IndexOp
from opweave.ir.prims import ElementwiseOp
from opweave.opset import prims
from opweave.opset.builder import Value
from opweave.opset.types.expr import coefficient
from opweave.passes.cuda.tiled.shared_tiles import Stager
from opweave.passes.fusion.products import AttentionKernel, backward_slice, variables_in_slice

# More than any count of keys, and far from overflowing.
ALL_KEYS = 1 << 60


class Mask(NamedTuple):
    """A score is `shown` where `condition` is `shows_if`, and otherwise `filler`."""

    condition: SSAValue
    shows_if: bool
    shown: SSAValue
    filler: SSAValue
    key: str

    @classmethod
    def of(cls, found: AttentionKernel) -> Mask | None:
        choice = found.score.owner
        if not isinstance(choice, ElementwiseOp) or choice.primitive != "where":
            return None
        has_scores = [found.scores.result.owner in backward_slice([it]) for it in choice.operands]
        if has_scores[0] or has_scores[1] == has_scores[2]:
            return None
        shown, filler = choice.operands[1:] if has_scores[1] else choice.operands[:0:-1]
        return cls(choice.operands[0], has_scores[1], shown, filler, found.scores.factors[1].dims[0].variable)

    def matters(self, stager: Stager) -> Value:
        """Whether a lane's score is other than minus infinity, as far as the mask says."""
        holds = stager.computed(self.condition)
        return (holds if self.shows_if else ~holds) | (stager.computed(self.filler) != -math.inf)

    @property
    def is_causal(self) -> bool:
        """Whether it shows each query the keys up to some position, as `key <= query` and `key < length` do."""
        comparison = self.condition.owner
        if not isinstance(comparison, ElementwiseOp) or comparison.primitive not in ("lt", "le"):
            return False
        position, bound = comparison.operands[:: 1 if self.shows_if else -1]
        counts_keys = isinstance(position.owner, IndexOp) and coefficient(position.owner.value, self.key) == 1
        return counts_keys and self.key not in variables_in_slice(bound) | variables_in_slice(self.filler)

    def keys_shown(self, stager: Stager) -> tuple[Value, Value]:
        """For a causal mask and the stager's query: how many keys it shows, and how many have scores that matter."""
        comparison = self.condition.owner
        assert isinstance(comparison, ElementwiseOp)
        with stager.given({self.key: 0}):
            first, bound = map(stager.computed, comparison.operands[:: 1 if self.shows_if else -1])
            filler = stager.computed(self.filler)
        is_inclusive = (comparison.primitive == "le") == self.shows_if
        count = prims.minimum(prims.maximum(bound, -ALL_KEYS), ALL_KEYS) - first + int(is_inclusive)
        return count, prims.where(filler == -math.inf, count, ALL_KEYS)

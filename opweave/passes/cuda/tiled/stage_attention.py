"""Gives each block some queries, which go through the keys with an online softmax. No score reaches memory.

gpu.grid block {
  (fetch the queries)
  loop.for key_tile carry (peak, total, sums) {
    loop.rarely (the mask shows one of these keys to one of these queries) {
      scores = queries @ keys.T;  peak = max(peak, scores);  weights = exp(scores - peak)
      sums = sums * exp(old peak - peak) + weights @ values
    }
  }
  (what follows attention, on sums / total of the weights)
}
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue
from xdsl.passes import ModulePass

from opweave.ir import gpu, gpu_tiles
from opweave.ir.core import YieldOp, type_of
from opweave.ir.loops import KernelOp, RarelyOp, kernels
from opweave.ir.prims import ElementwiseOp
from opweave.opset import prims
from opweave.opset.builder import Value, elementwise
from opweave.opset.rules.math import EXPANSIONS
from opweave.opset.types.dtypes import DType
from opweave.opset.types.expr import Size, ceil_div, estimate, is_estimable
from opweave.passes.cuda.chains import is_mapped, unflattened
from opweave.passes.cuda.layouts import power_of_two_above
from opweave.passes.cuda.tiled.multipliers import Multiplier, Scalars, Sums, TensorCores, half_sources
from opweave.passes.cuda.tiled.shared_tiles import Source, Stager
from opweave.passes.fusion.products import AttentionKernel, Dims, attention_in, backward_slice

_THREADS = 128
_QUERIES = 64
_SHARING_A_ROW = 8
# Of the features that are held at once. Longer queries are fetched again and again, and longer values take more blocks.
_FEWEST_FEATURES, _USUAL_FEATURES, _MOST_FEATURE_BYTES = 16, 64, 512


@dataclass(frozen=True)
class StageAttention(ModulePass):
    name = "stage-attention"
    capability: int = 80

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in kernels(op):
            if not is_mapped(kernel) and (found := attention_in(kernel)):
                _AttentionWriter(kernel, found).write()


def _ends_in(found: AttentionKernel, half: DType) -> bool:
    """Whether the result is rounded to this dtype, so that the weights may be too."""
    users = [use.operation for use in found.result.uses]
    is_rounded = all(isinstance(user, ElementwiseOp) and user.type.dtype is half for user in users)
    return is_rounded or all(store.moved.dtype is half for store in found.stores)


class _AttentionWriter:
    def __init__(self, kernel: KernelOp, found: AttentionKernel) -> None:
        self.found, self.dtype = found, type_of(found.result).dtype
        self.stager = Stager(kernel, _THREADS, 2)
        self.queries, self.keys = (factor.dims for factor in found.scores.factors)
        self.factors = [*(factor.value for factor in found.scores.factors), found.values.value]
        halves = half_sources(self.factors)
        self.half = type_of(halves[0]).dtype if halves and _ends_in(found, type_of(halves[0]).dtype) else None
        if halves and self.half:
            self.factors = halves
        sides = (
            (self.queries, found.scores.inner),
            (self.keys, found.scores.inner),
            (found.values.dims, (found.values_key,)),
        )
        self.sources = list(map(Source.of, self.factors, sides))

    def write(self) -> None:
        self._grid()
        self.stager.finish()

    def _held(self, dims: Dims) -> int:
        count = self.stager.count(dims)
        if not is_estimable(count):
            return _USUAL_FEATURES
        return min(
            max(power_of_two_above(estimate(count)), _FEWEST_FEATURES), _MOST_FEATURE_BYTES // self.dtype.itemsize
        )

    def _multiplier(self, shape: tuple[int, int]) -> Multiplier:
        if self.half:
            return TensorCores(self.stager, self.half, shape, 1)
        return Scalars(self.stager, self.dtype, shape, _SHARING_A_ROW)

    def _grid(self) -> None:
        stager, found = self.stager, self.found
        self.depth, features = self._held(found.scores.inner), self._held(found.values.dims)
        is_wide = bool(self.half) and all(source.is_plain for source in self.sources)
        is_tall = is_wide and features <= _USUAL_FEATURES and estimate(stager.count(self.queries)) >= 8 * _QUERIES
        height = _QUERIES * (1 + is_tall)
        down, across = ceil_div(stager.count(self.queries), height), ceil_div(stager.count(found.values.dims), features)
        with stager.blocks(stager.count(found.batch) * down * across) as block:
            *batch, row, column = unflattened(block, [*(stager.size(dim.extent) for dim in found.batch), down, across])
            at = {dim.variable: stager.named("batch", index) for dim, index in zip(found.batch, batch)}
            # Under a causal mask the last queries take longest, so they start first.
            self.corner = height * stager.named("row", down - 1 - row), features * stager.named("column", column)
            self.scoring = self._multiplier((height, 64 if is_wide else 32))
            self.summing = self._multiplier((height, features))
            with stager.given(at):
                means = self.summing.results(self._attend())
                stager.finish_tile(found.stores, found.result, means, (self.queries, found.values.dims), self.corner)
            stager.barrier()

    def _attend(self) -> Sums:
        stager, (height, keys), rows = self.stager, self.scoring.shape, len(self.scoring.rows)
        shapes = (height, self.depth), (keys, self.depth), (self.summing.shape[1], keys)
        self.tiles = [self.scoring.tile_for(source, shape) for source, shape in zip(self.sources, shapes)]
        self.pieces = ceil_div(stager.count(self.found.scores.inner), self.depth)
        if self.pieces == 1:
            self._fetch(0, self.corner[0], 0)

        def take_tile(key_tile: Size, state: list[Value]) -> list[Value]:
            return self._unless_hidden(key_tile * keys, state, lambda: self._take_keys(key_tile * keys, state))

        initial = [stager.builder.constant(number, self.dtype) for number in (-math.inf, 0) for _ in range(rows)]
        initial += self.summing.filled(0, self.dtype)
        state = stager.loop("key_tile", ceil_div(stager.count(self.keys), keys), initial, take_tile)
        stager.wait(0)
        totals = [self._over_threads("add", total, self.scoring.across) for total in state[rows : 2 * rows]]
        divisors = [stager.splat(self.found.divisor(total), self.summing.lanes) for total in totals]
        return [sums / divisor for sums, divisor in zip(state[2 * rows :], divisors)]

    def _fetch(self, number: int, first: Size, second: Size) -> None:
        self.stager.fetch(self.sources[number], self.tiles[number], (first, second))()
        self.stager.commit()

    def _over_lanes(self, kind: str, vector: Value) -> Value:
        return self.stager.op(gpu.FoldLanesOp, [vector.handle], vector.dtype, 1, kind=kind)

    def _over_threads(self, kind: str, scalar: Value, size: int) -> Value:
        return self.stager.op(gpu.ReduceOp, [scalar.handle], scalar.dtype, 1, kinds=(kind,), size=size)

    def _each_row(self, first_key: Size) -> Iterator[tuple[Size, ...]]:
        """Sets the stager up for each of this thread's rows of scores, and gives the guard that a lane's key exists."""
        stager, scoring = self.stager, self.scoring
        key, guards = stager.locate(self.keys, first_key + scoring.column, scoring.shape[1])
        for row in scoring.rows:
            query, _ = stager.locate(self.queries, self.corner[0] + row, scoring.shape[0])
            with stager.given(key | query, lanes=scoring.lanes):
                yield guards

    def _unless_hidden(self, first_key: Size, state: list[Value], compute: Callable[[], list[Value]]) -> list[Value]:
        """Skips keys whose scores are all replaced by minus infinity, as half of them are by a causal mask."""
        stager, choice = self.stager, self.found.score.owner
        operands = list(choice.operands) if isinstance(choice, ElementwiseOp) and choice.primitive == "where" else []
        plain: list[SSAValue] = [it for it in operands if self.found.scores.result.owner not in backward_slice([it])]
        if len(plain) != 2 or plain[0] is not operands[0]:
            return compute()
        seen = []
        for _ in self._each_row(first_key):
            holds, filler = map(stager.computed, plain)
            seen.append((~holds if plain[1] is operands[1] else holds) | (filler != -math.inf))
        is_seen = self._anywhere(seen)
        [is_needed] = self._only_if(~is_seen, [is_seen], lambda: [self._has_wild_value(first_key)])
        return self._only_if(is_needed, state, compute)

    def _anywhere(self, conditions: list[Value]) -> Value:
        return self._over_threads("max", self._over_lanes("max", reduce(lambda a, b: a | b, conditions)), _THREADS)

    def _only_if(self, condition: Value, usual: list[Value], compute: Callable[[], list[Value]]) -> list[Value]:
        stager, handles = self.stager, [value.handle for value in usual]
        op = stager.builder.add(RarelyOp, [condition.handle, *handles], [it.type for it in handles], Block())
        with stager.inside(op):
            stager.builder.add(YieldOp, [value.handle for value in compute()])
        return list(map(stager.builder.value, op.results))

    def _has_wild_value(self, first_key: Size) -> Value:
        """Even a weight of zero gives NaN with a value that is infinite or NaN. The rows of the sums stand for keys."""
        stager, summing, values, wild = self.stager, self.summing, self.found.values, []
        feature, _ = stager.locate(values.dims, self.corner[1] + summing.column, summing.shape[1])
        for row in summing.rows:
            key, _ = stager.locate((self.found.values_key,), first_key + row, 0)
            with stager.given(key | feature, lanes=summing.lanes):
                wild.append(~(abs(stager.computed(values.value).to(self.dtype)) < math.inf))
        return self._anywhere(wild)

    def _take_keys(self, first_key: Size, state: list[Value]) -> list[Value]:
        stager, rows, lanes = self.stager, len(self.scoring.rows), self.scoring.lanes
        peaks, totals, sums, weights = state[:rows], state[rows : 2 * rows], state[2 * rows :], []
        products = self._products(first_key)
        for row, guards in enumerate(self._each_row(first_key)):
            scores = stager.computed(self.found.score, {self.found.scores.result: products[row]}).to(self.dtype)
            scores = stager.where_inside(guards, scores, -math.inf)
            highest = self._over_threads("max", self._over_lanes("max", scores), self.scoring.across)
            peak = elementwise("max", peaks[row], highest)
            # While every score so far is minus infinity, taking the peak off would give NaN.
            shift = prims.where(peak == -math.inf, 0, peak)
            decay, peaks[row] = self._exp(peaks[row] - shift), peak
            weights.append(self._exp(scores - stager.splat(shift, lanes)))
            totals[row] = prims.fma(totals[row], decay, self._over_lanes("add", weights[-1]))
            sums[row] = sums[row] * stager.splat(decay, self.summing.lanes)
        sums = self._add_values(weights, sums)
        stager.barrier()
        return peaks + totals + sums

    def _products(self, first_key: Size) -> Sums:
        """Of the queries and these keys. Meanwhile their values are on the way."""
        stager, scoring, (queries, keys, _) = self.stager, self.scoring, self.tiles
        nothing = scoring.filled(0, self.dtype)
        if self.pieces == 1:
            self._fetch(1, first_key, 0)
            self._fetch(2, self.corner[1], first_key)
            stager.wait(1)
            stager.barrier()
            depth = estimate(stager.count(self.found.scores.inner))
            return scoring.multiply(queries, keys, nothing, depth + -depth % _FEWEST_FEATURES)

        def add_piece(piece: Size, sums: Sums) -> Sums:
            self._fetch(0, self.corner[0], piece * self.depth)
            self._fetch(1, first_key, piece * self.depth)
            stager.wait(0)
            stager.barrier()
            sums = scoring.multiply(queries, keys, sums, self.depth)
            stager.barrier()
            return sums

        self._fetch(2, self.corner[1], first_key)
        return stager.loop("piece", self.pieces, nothing, add_piece)

    def _add_values(self, weights: Sums, sums: Sums) -> Sums:
        stager, summing, values = self.stager, self.summing, self.tiles[2]
        stager.wait(0)
        if isinstance(summing, TensorCores):
            stager.barrier()
            return summing.multiply_sums(weights, values, sums)
        transposed = stager.tile(self.dtype, self.scoring.shape, 0, 4)
        self.scoring.write(weights, transposed)
        stager.barrier()
        return summing.multiply(transposed, values, sums, transposed.shape[1])

    def _exp(self, x: Value) -> Value:
        if not self.half:
            return EXPANSIONS["exp"](x)
        # The weights are about to lose far more than this does.
        power = (x * math.log2(math.e)).handle
        return self.stager.op(gpu_tiles.RoughExp2Op, [power], x.dtype, type_of(power).lanes)

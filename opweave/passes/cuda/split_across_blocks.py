"""`split-reductions` for a GPU, which needs hundreds of blocks where a CPU needs a few threads."""

from dataclasses import dataclass

from opweave.ir.prims import ReduceOp
from opweave.opset.types.expr import Size, estimate, is_estimable, product
from opweave.passes.cuda.layouts import FULL_CARD, power_of_two_above
from opweave.passes.cuda.tiled.stage_products import ENOUGH_TILES, SMALL_SIDE, is_worth_tiles
from opweave.passes.fusion.find_products import factors_of, private_axes
from opweave.passes.fusion.loop_nest import folded_count
from opweave.passes.fusion.split_reductions import SplitReductions
from opweave.passes.fusion.traffic import Traffic

_ENOUGH_ROWS = 256
# A row of unknown length is more likely short, and a softmax over it better left as one kernel.
_ENOUGH_SYMBOLIC_ROWS = 16
_ENOUGH_COLUMNS = FULL_CARD // 4
_LEAST_BAND, _SYMBOLIC_BAND = 128, 256
_LEAST_STEPS = 256


@dataclass(frozen=True)
class SplitAcrossBlocks(SplitReductions):
    """Folds in two steps where one would leave most of the card idle. The order of the additions is fixed."""

    block: int = 8192

    def product_block(self, reduction: ReduceOp, traffic: Traffic) -> int:
        steps, shape = folded_count(reduction), reduction.type.shape
        if not is_estimable(product(shape)):
            return 0
        results = estimate(product(shape))
        sides = private_axes(reduction, factors_of(reduction))
        rows, columns = (estimate(product(shape[axis] for axis in axes)) for axes in sides)
        if is_worth_tiles(rows, columns):
            tiles = max(1, results // (rows * columns)) * -(-rows // SMALL_SIDE) * -(-columns // SMALL_SIDE)
            block = max(_LEAST_STEPS, power_of_two_above(estimate(steps) * tiles // (4 * ENOUGH_TILES)))
            block = block if tiles < ENOUGH_TILES else 0
        else:
            block = self.band_length(steps, results, 1)
        return block if estimate(steps) >= 4 * block else 0

    def band_length(self, count: Size, results: Size, stride: int) -> int:
        if is_estimable(results) and estimate(results) >= _ENOUGH_COLUMNS:
            return 0
        if is_estimable(count * results):
            return max(1, estimate(count * results) // _ENOUGH_COLUMNS // _LEAST_BAND) * _LEAST_BAND
        return _SYMBOLIC_BAND

    def are_too_few(self, count: Size, results: Size) -> bool:
        enough = _ENOUGH_ROWS if is_estimable(count) else _ENOUGH_SYMBOLIC_ROWS
        return is_estimable(results) and estimate(results) < enough

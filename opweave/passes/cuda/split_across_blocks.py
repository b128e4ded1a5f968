"""`split-reductions` for a GPU, which needs hundreds of blocks where a CPU needs a few threads."""

from dataclasses import dataclass

from opweave.opset.expr import Size
from opweave.passes.cuda.layouts import FULL_CARD
from opweave.passes.split_reductions import SplitReductions

_ENOUGH_ROWS = 256
# A row of unknown length is more likely short, and a softmax over it better left as one kernel.
_ENOUGH_SYMBOLIC_ROWS = 16
_ENOUGH_COLUMNS = FULL_CARD // 4
_LEAST_BAND, _SYMBOLIC_BAND = 128, 256


@dataclass(frozen=True)
class SplitAcrossBlocks(SplitReductions):
    """Folds in two steps where one would leave most of the card idle. The order of the additions is fixed."""

    block: int = 8192

    def band_length(self, count: Size, results: Size, stride: int) -> int:
        if isinstance(results, int) and results >= _ENOUGH_COLUMNS:
            return 0
        if isinstance(results, int) and isinstance(count, int):
            return max(1, count * results // _ENOUGH_COLUMNS // _LEAST_BAND) * _LEAST_BAND
        return _SYMBOLIC_BAND

    def are_too_few(self, count: Size, results: Size) -> bool:
        return isinstance(results, int) and results < (
            _ENOUGH_ROWS if isinstance(count, int) else _ENOUGH_SYMBOLIC_ROWS
        )

"""Scans a few long rows in pieces, which blocks share, and then folds into each piece the total of those before it.

Only where the order of the terms cannot show, or with `reassociate`.

    %1 = prims.scan %0 (kind = "add", axis = 0) : i64[65536]
becomes
    %2 = prims.scan (%0 as 16 rows) (kind = "add", axis = 1) : i64[16,4096]
    %3 = prims.scan (the last of each row of %2) (kind = "add", axis = 0) : i64[16]
    %1 = %2 + (%3, one row later)
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from opweave.ir.builder import IRBuilder
from opweave.ir.core import functions, ops_of, replace
from opweave.ir.prims import ScanOp
from opweave.opset import prims
from opweave.opset.builder import Value, elementwise
from opweave.opset.types import indexing
from opweave.opset.types.expr import Size, ceil_div, estimate, exact_div, floor_div, is_estimable, minimum, product
from opweave.passes.cuda.grid.teams import must_keep_order

_ENOUGH_ROWS = 64
_FEWEST_PIECES = 8


@dataclass(frozen=True)
class SplitScans(ModulePass):
    name = "split-scans"
    piece: int = 4096
    reassociate: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            for scan in ops_of(function.body):
                if isinstance(scan, ScanOp) and self._pays(scan):
                    x = IRBuilder(scan).value(scan.operands[0])
                    replace(scan, _in_pieces(scan.kind, x, scan.axis, self.piece).handle)

    def _pays(self, scan: ScanOp) -> bool:
        others = list(scan.type.shape)
        length, rows = others.pop(scan.axis), product(others)
        is_long = not is_estimable(length) or estimate(length) >= _FEWEST_PIECES * self.piece
        are_few = is_estimable(rows) and estimate(rows) < _ENOUGH_ROWS
        return is_long and are_few and not must_keep_order(scan.kind, scan.type.dtype, self.reassociate)


def _in_pieces(kind: str, x: Value, axis: int, piece: int) -> Value:
    def along(source: Value, extents: tuple[Size, ...], *index: Size) -> Value:
        """A view with `extents` in place of the scanned axis."""
        shape = (*x.shape[:axis], *extents, *x.shape[axis + 1 :])
        dims = indexing.identity(shape)
        return prims.view(source, shape, (*dims[:axis], *index, *dims[axis + len(extents) :]))

    length, first, second = x.shape[axis], indexing.dim(axis), indexing.dim(axis + 1)
    pieces, position = ceil_div(length, piece), piece * first + second
    # The last piece is filled up with the last element, where nothing reads the result.
    position = position if exact_div(length, piece) is not None else minimum(position, length - 1)
    inside = prims.scan(kind, along(x, (pieces, piece), position), axis + 1)
    totals = prims.scan(kind, along(inside, (pieces,), first, piece - 1), axis)

    number = floor_div(first, piece)
    own = along(inside, (length,), number, first - piece * number)
    before = along(totals, (length,), number - minimum(1, number))
    return prims.where(prims.iota(x.builder, x.shape, first) < piece, own, elementwise(kind, before, own))

"""Rough costs of the ops of a kernel, in vector additions."""

from opweave.ir.core import Op
from opweave.ir.loops import Access, RarelyOp
from opweave.ir.prims import ElementwiseOp
from opweave.opset.expr import Size

CACHE_LINE = 64
# With vectors of this many bits, moving only some lanes costs nothing more.
MASK_REGISTERS_FROM = 512
# Up to this stride a vector is loaded as a whole span and shuffled. Beyond it, it is gathered.
SHUFFLED_STRIDE = 8


def check_vector_bits(bits: int) -> None:
    if bits not in (128, 256, 512, 1024, 2048):
        raise ValueError(f"vector-bits must be a power of two from 128 to 2048, not {bits}")


def op_cost(op: Op) -> int:
    if isinstance(op, ElementwiseOp):
        return op.rule.cost
    return 2 if isinstance(op, Access | RarelyOp) else 0


def access_cost(stride: Size | None, lanes: int) -> int:
    """The cost of moving a vector whose lanes lie `stride` apart."""
    if isinstance(stride, int) and abs(stride) <= SHUFFLED_STRIDE:
        return 2 if abs(stride) <= 1 else 3 * abs(stride)
    return 3 * lanes

"""Rough costs of the ops of a kernel, in vector additions."""

from opweave.ir.core import Op, ops_of, type_of
from opweave.ir.loops import Access, RarelyOp
from opweave.ir.prims import PRIMS, ConstantOp, ElementwiseOp, LookupOp
from opweave.opset.types.expr import Size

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


def is_scalar_when_rare(op: Op) -> bool:
    """Whether it is a rare path of plain arithmetic that vectors are no good for. One copy then serves every lane."""
    if not isinstance(op, RarelyOp) or any(type_of(result).dtype.is_bool for result in op.results):
        return False
    ops = ops_of(op.body)[:-1]
    divides = any(
        isinstance(it, PRIMS["rem"]) or (isinstance(it, PRIMS["div"]) and it.type.dtype.is_integer) for it in ops
    )
    is_plain = all(isinstance(it, ElementwiseOp | ConstantOp | LookupOp) for it in ops)
    return is_plain and (divides or any(isinstance(it, LookupOp) for it in ops))


def access_cost(stride: Size | None, lanes: int) -> int:
    """The cost of moving a vector whose lanes lie `stride` apart."""
    if isinstance(stride, int) and abs(stride) <= SHUFFLED_STRIDE:
        return 2 if abs(stride) <= 1 else 3 * abs(stride)
    return 3 * lanes

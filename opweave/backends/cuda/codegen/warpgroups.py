"""Writes Hopper's `wgmma`, which reads its factors from swizzled shared memory through descriptors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from opweave.backends.cuda.codegen.instructions import assembly
from opweave.backends.cuda.codegen.memory import SWIZZLE_BYTES, SWIZZLE_LINES, address_in
from opweave.backends.llvm.builder import VOID, Function, Type, Value
from opweave.ir import gpu_tiles
from opweave.ir.core import type_of
from opweave.ir.prims import ConstantOp
from opweave.opset.types.dtypes import bfloat16
from opweave.opset.types.expr import Size

if TYPE_CHECKING:
    from xdsl.ir import SSAValue

    from opweave.backends.cuda.codegen.kernel import KernelWriter, Lanes

_FLOAT = Type("float")
_DEPTH = 16
_MODE_OF_128_BYTES = 1


def _pinned(f: Function, values: Sequence[Value]) -> list[Value]:
    """Keeps LLVM from moving what computes or uses these registers past the instructions around."""
    return [assembly(f, x.type, "", "=f,0" if x.type == _FLOAT else "=r,0", x, effects=True) for x in values]


def _descriptors(writer: KernelWriter, buffer: SSAValue, position: Size, transposed: bool, steps: int) -> list[Value]:
    """One for each step along K. Addresses and strides are counted in 16 bytes."""
    f, pitch, atom = writer.f, 2 * type_of(buffer).shape[-1], SWIZZLE_BYTES * SWIZZLE_LINES
    assert isinstance(pitch, int)
    start = f.cast("ptrtoint", address_in(f, writer.indexes, buffer, writer.values[buffer][0], position), "i32")
    first = f.binary("or", f.binary("lshr", f.binary("and", start, 0x3FFFF), 4), atom // 16 << 16)
    strides = SWIZZLE_LINES * pitch // 16 << 32 | _MODE_OF_128_BYTES << 62

    def offset(step: int) -> int:
        atoms, within = divmod(2 * _DEPTH * step, SWIZZLE_BYTES)
        return _DEPTH * step * pitch if transposed else atoms * atom + within

    lower_words = (f.binary("add", first, offset(step) // 16) for step in range(steps))
    return [f.binary("or", f.cast("zext", word, "i64"), strides) for word in lower_words]


def multiply(
    writer: KernelWriter, op: gpu_tiles.WarpgroupMultiplyOp, left: Lanes, right: Lanes, upper: Lanes, lower: Lanes
) -> list[Lanes]:
    f, steps, in_memory = writer.f, op.depth // _DEPTH, type_of(op.operands[0]).is_tensor
    name = "bf16" if type_of(op.operands[1]).dtype is bfloat16 else "f16"
    rights = _descriptors(writer, op.operands[1], op.right, op.right_transposed, steps)
    if in_memory:
        lefts = [[it] for it in _descriptors(writer, op.operands[0], op.left, op.left_transposed, steps)]
    else:
        lefts = [_pinned(f, left[first : first + 4]) for first in range(0, 4 * steps, 4)]
    count = 2 * len(upper)
    is_first = all(isinstance(it.owner, ConstantOp) and it.owner.value == 0 for it in op.operands[2:])
    sums = [] if is_first else [x for n in range(0, len(upper), 2) for x in (*upper[n : n + 2], *lower[n : n + 2])]
    sums = _pinned(f, sums)

    def registers(first: int, length: int) -> str:
        return ", ".join(f"${number}" for number in range(first, first + length))

    factors = registers(count, 2) if in_memory else f"{{{registers(count, 4)}}}, ${count + 4}"
    transposes = f"{op.left_transposed:d}, " * in_memory + f"{op.right_transposed:d}"
    kind = Type("{" + ", ".join(["float"] * count) + "}")
    assembly(f, VOID, "wgmma.fence.sync.aligned;", "", effects=True)
    for rows, columns in zip(lefts, rights):
        text = f"wgmma.mma_async.sync.aligned.m64n{2 * count}k16.f32.{name}.{name} {{{registers(0, count)}}}, "
        text += f"{factors}, {bool(sums):d}, 1, 1, {transposes};"
        constraints = ["=f"] * count + ["l" if in_memory else "r"] * len(rows) + ["l", *map(str, range(len(sums)))]
        results = assembly(f, kind, text, ",".join(constraints), *rows, columns, *sums, effects=True)
        sums = [f.emit(_FLOAT, f"extractvalue {results}, {number}") for number in range(count)]
    assembly(f, VOID, "wgmma.commit_group.sync.aligned;", "", effects=True)
    return [[x for first in range(start, count, 4) for x in sums[first : first + 2]] for start in (0, 2)]


def wait(writer: KernelWriter, op: gpu_tiles.WarpgroupWaitOp, *sums: Lanes) -> list[Lanes]:
    assembly(writer.f, VOID, f"wgmma.wait_group.sync.aligned {op.pending};", "", effects=True)
    return [_pinned(writer.f, lanes) for lanes in sums]

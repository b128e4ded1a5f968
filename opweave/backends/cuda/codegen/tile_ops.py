"""Writes the ops of `ir/gpu_tiles.py`, as PTX text, because LLVM's names for these change between its versions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING

from opweave.backends.cuda.codegen import warpgroups
from opweave.backends.cuda.codegen.instructions import SHARED, assembly
from opweave.backends.cuda.codegen.memory import address_in
from opweave.backends.llvm.builder import I32, VOID, Function, Type, Value, constant
from opweave.ir import gpu_tiles
from opweave.ir.core import type_of, walk
from opweave.ir.loops import KernelOp
from opweave.opset.types.dtypes import bfloat16, float16, float32, float64
from opweave.opset.types.expr import Size

if TYPE_CHECKING:
    from xdsl.ir import SSAValue

    from opweave.backends.cuda.codegen.kernel import KernelWriter, Lanes

_FLOAT = Type("float")
_ARENA = "@dynamic_shared"
_IN_FLOATS = "=f,=f,=f,=f,r,r,r,r,r,r,f,f,f,f"
_FACTORS = {
    float16: ("m16n8k16", "f16"),
    bfloat16: ("m16n8k16", "bf16"),
    float32: ("m16n8k8", "tf32"),
    float64: ("m16n8k8", "f64"),
}


def dynamic_shared_bytes(kernel: KernelOp) -> int:
    return max((op.end for op in walk(kernel) if isinstance(op, gpu_tiles.DynamicSharedOp)), default=0)


def _dynamic_shared(writer: KernelWriter, op: gpu_tiles.DynamicSharedOp) -> list[Lanes]:
    declarations, alignment = writer.f.module.declarations, gpu_tiles.SWIZZLED_ALIGNMENT if op.swizzled else 16
    if op.swizzled or _ARENA not in declarations:
        declarations[_ARENA] = f"{_ARENA} = external addrspace(3) global [0 x i8], align {alignment}"
    return [[writer.f.offset(Value(SHARED, _ARENA), "i8", op.offset)]]


def _address(writer: KernelWriter, buffer: SSAValue, position: Size) -> Value:
    pointer = address_in(writer.f, writer.indexes, buffer, writer.values[buffer][0], position)
    return writer.f.cast("ptrtoint", pointer, "i32" if pointer.type == SHARED else "i64")


def _four(f: Function, kind: Type, text: str, constraints: str, *operands: Value) -> list[Value]:
    """An instruction of the whole warp that gives four registers."""
    results = assembly(f, Type(f"{{{kind}, {kind}, {kind}, {kind}}}"), text, constraints, *operands, effects=True)
    return [f.emit(kind, f"extractvalue {results}, {number}") for number in range(4)]


def _copy(writer: KernelWriter, op: gpu_tiles.CopyOp, *buffers: Lanes) -> list[Lanes]:
    f, size = writer.f, op.length * type_of(op.operands[0]).dtype.itemsize
    source, target = map(_address, [writer] * 2, op.operands, (op.source, op.target))
    condition = writer.indexes.all_positive(op.when)
    read = f.select(condition, size, constant(I32, 0)) if condition else constant(I32, size)
    text = f"cp.async.{'cg' if size == 16 else 'ca'}.shared.global [$0], [$1], {size}, $2;"
    assembly(f, VOID, text, "r,l,r", target, source, read, effects=True)
    return []


def _copies(writer: KernelWriter, op: gpu_tiles.CopiesOp) -> list[Lanes]:
    texts = {
        "commit": "cp.async.commit_group;",
        "wait": f"cp.async.wait_group {op.pending};",
        "publish": "fence.proxy.async.shared::cta;",
    }
    assembly(writer.f, VOID, texts[op.action], "", effects=True)
    return []


def _load_matrices(writer: KernelWriter, op: gpu_tiles.LoadMatricesOp, buffer: Lanes) -> list[Lanes]:
    text = f"ldmatrix.sync.aligned.m8n8.x4{'.trans' * op.transposed}.shared.b16 {{$0, $1, $2, $3}}, [$4];"
    addresses = (_address(writer, op.buffer, it) for it in writer.indexes.of_lanes(op.position, op.type.lanes)[::4])
    return [[word for address in addresses for word in _four(writer.f, I32, text, "=r,=r,=r,=r,r", address)]]


def _pack(writer: KernelWriter, op: gpu_tiles.PackOp, lanes: Lanes) -> list[Lanes]:
    text = f"cvt.rn.{_FACTORS[op.halves][1]}x2.f32 $0, $2, $1;"
    return [[assembly(writer.f, I32, text, "=r,f,f", *pair) for pair in zip(lanes[::2], lanes[1::2])]]


def _multiply(writer: KernelWriter, op: gpu_tiles.MultiplyOp, left: Lanes, right: Lanes, *sums: Lanes) -> list[Lanes]:
    f, (shape, name) = writer.f, _FACTORS[op.factors]
    registers = "{$0, $1, $2, $3}, {$4, $5, $6, $7}, {$8, $9}, {$10, $11, $12, $13}"
    total, constraints = ("f64", "=d," * 4 + "d," * 9 + "d") if op.factors is float64 else ("f32", _IN_FLOATS)
    text = f"mma.sync.aligned.{shape}.row.col.{total}.{name}.{name}.{total} {registers};"

    @cache
    def word(x: Value) -> Value:
        return assembly(f, I32, "cvt.rna.tf32.f32 $0, $1;", "=r,f", x) if op.factors is float32 else x

    upper, lower = list[Value](), list[Value]()
    for pair in (slice(first, first + 2) for first in range(0, len(right), 2)):
        operands = [*map(word, (*left, *right[pair])), *sums[0][pair], *sums[1][pair]]
        results = _four(f, operands[-1].type, text, constraints, *operands)
        upper += results[:2]
        lower += results[2:]
    return [upper, lower]


def _rough_exp2(writer: KernelWriter, op: gpu_tiles.RoughExp2Op, lanes: Lanes) -> list[Lanes]:
    return [[assembly(writer.f, _FLOAT, "ex2.approx.ftz.f32 $0, $1;", "=f,f", x) for x in lanes]]


TILE_WRITERS: dict[type, Callable[..., Sequence[Lanes]]] = {
    gpu_tiles.DynamicSharedOp: _dynamic_shared,
    gpu_tiles.CopyOp: _copy,
    gpu_tiles.CopiesOp: _copies,
    gpu_tiles.LoadMatricesOp: _load_matrices,
    gpu_tiles.PackOp: _pack,
    gpu_tiles.MultiplyOp: _multiply,
    gpu_tiles.WarpgroupMultiplyOp: warpgroups.multiply,
    gpu_tiles.WarpgroupWaitOp: warpgroups.wait,
    gpu_tiles.RoughExp2Op: _rough_exp2,
}

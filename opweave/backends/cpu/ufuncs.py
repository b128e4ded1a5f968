"""NumPy ufuncs whose inner loop is an elementwise kernel.

NumPy parses the call, broadcasts and allocates. One adaptor, shared by all kernels, takes its `(char **args,
npy_intp *dims, npy_intp *steps, void *data)`. A kernel wants contiguous operands, so the adaptor moves any other
through a block on the stack.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from opweave.backends.cpu import device
from opweave.backends.cpu.target import target_named
from opweave.backends.llvm import machine
from opweave.backends.llvm.builder import I1, I32, I64, POINTER, VOID, Function, Module, Type, Value, constant
from opweave.backends.program import Launch
from opweave.opset.types.dtypes import DType

MOST_OPERANDS = 4
_BLOCK_ELEMENTS = 256
_NO_IDENTITY = -1


class _Buffer(NamedTuple):
    """A kernel's argument. `data` holds the kernel's address, the number of its inputs, these, and the output's."""

    operand: Any  # its position in NumPy's `args`
    itemsize: Any
    may_be_output: Any


def _word(f: Function, words: Value, number: Value | int, kind: Type = I64) -> Value:
    return f.load(kind, f.offset(words, "i64", number))


def _move(module: Module) -> None:
    f = module.function("move", [POINTER, I64, POINTER, I64, I64, I64])
    target, target_step, source, source_step, count, itemsize = f.parameters
    for size in (8, 4, 2, 1):
        with (
            f.when(f.compare("eq", itemsize, size)),
            f.count(constant(I64, 0), count, carried=[target, source]) as loop,
        ):
            to, start = loop.carried
            f.store(f.load(Type(f"i{8 * size}"), start, 1), to, 1)
            loop.carried = [f.offset(to, "i8", target_step), f.offset(start, "i8", source_step)]


class _Adaptor:
    def __init__(self, module: Module) -> None:
        f = self.f = module.function(device.ENTRY, [POINTER] * 4)
        self.args, dims, self.steps, self.data = f.parameters
        self.length, self.inputs = _word(f, dims, 0), _word(f, self.data, 1)
        self.buffers = f.binary("add", self.inputs, 1)
        self.output = self.operand(self.inputs)
        self.blocks = f.stack_slot(f"[{(MOST_OPERANDS + 1) * _BLOCK_ELEMENTS} x i64]", 64)
        self.arguments = f.stack_slot(f"[{MOST_OPERANDS + 2} x i64]", 8)
        self.is_staged = f.stack_slot(f"[{MOST_OPERANDS + 1} x i64]", 8)

    def operand(self, number: Value) -> tuple[Value, Value, _Buffer]:
        """The address and step of a kernel's argument."""
        f = self.f
        row = f.offset(self.data, f"[{len(_Buffer._fields)} x i64]", number)
        buffer = _Buffer(*(_word(f, row, 2 + column) for column in range(len(_Buffer._fields))))
        return _word(f, self.args, buffer.operand), _word(f, self.steps, buffer.operand), buffer

    def extent(self, first: Value, step: Value, buffer: _Buffer) -> tuple[Value, Value]:
        f = self.f
        last = f.binary("add", first, f.binary("mul", step, f.binary("sub", self.length, 1)))
        return f.intrinsic("umin", first, last), f.binary("add", f.intrinsic("umax", first, last), buffer.itemsize)

    def choose_block(self) -> Value:
        """Note which arguments go through the stack, and give how many elements a call of the kernel may take."""
        f, (output, output_step, _) = self.f, self.output
        low, high = self.extent(*self.output)
        with f.count(constant(I64, 0), self.buffers, carried=[self.length]) as loop:
            address, step, buffer = self.operand(loop.counter)
            start, stop = self.extent(address, step, buffer)
            overlaps = f.binary("and", f.compare("ult", start, high), f.compare("ult", low, stop))
            lag, is_in_step = f.binary("sub", output, address), f.compare("eq", step, output_step)
            is_in_place = f.binary("and", f.compare("eq", lag, 0), f.compare("ne", buffer.may_be_output, 0))
            is_strided = f.binary("and", f.compare("ne", step, buffer.itemsize), f.compare("ne", self.length, 1))
            is_staged = f.binary("or", is_strided, f.select(is_in_place, 0, overlaps))
            f.store(is_staged, f.offset(self.is_staged, "i64", loop.counter))
            # In `reduce` and `accumulate`, an input is what the element before has just written.
            is_behind = f.select(f.compare("slt", step, 0), f.compare("sle", lag, step), f.compare("sge", lag, step))
            is_recurrence = f.binary("and", overlaps, f.select(is_in_step, is_behind, constant(I1, 1)))
            most = f.select(is_recurrence, 1, f.select(is_staged, _BLOCK_ELEMENTS, self.length))
            loop.carried = [f.intrinsic("smin", loop.carried[0], most)]
        return loop.results[0]

    def place(self, number: Value, start: Value) -> tuple[Value, Value, Value, Value, Value]:
        """Whether an argument is staged, its block and itemsize, and its element `start` and step."""
        f, (address, step, buffer) = self.f, self.operand(number)
        element = f.offset(f.cast("inttoptr", address, "ptr"), "i8", f.binary("mul", start, step))
        block = f.offset(self.blocks, f"[{_BLOCK_ELEMENTS} x i64]", number)
        return _word(f, self.is_staged, number, I1), block, buffer.itemsize, element, step

    def write(self) -> None:
        f, zero = self.f, constant(I64, 0)
        # NumPy warns of any flag that a loop raises, and a kernel computes on lanes and branches that it discards.
        if is_x86 := f.module.triple.startswith("x86"):
            f.call(VOID, "llvm.x86.sse.stmxcsr", flags := f.stack_slot(I32, 4))
        else:
            flags = f.call(I64, "llvm.aarch64.get.fpsr")
        most = self.choose_block()
        with f.count(zero, self.length, most) as outer:
            start = outer.counter
            count = f.intrinsic("smin", most, f.binary("sub", self.length, start))
            is_stale = f.binary("or", f.compare("eq", start, 0), f.compare("eq", most, 1))
            with f.count(zero, self.buffers) as each:
                is_staged, block, itemsize, element, step = self.place(each.counter, start)
                f.store(f.select(is_staged, block, element), f.offset(self.arguments, "i64", each.counter))
                is_read = f.binary("and", is_staged, f.compare("slt", each.counter, self.inputs))
                # The block of a broadcast operand is filled once.
                with f.when(f.binary("and", is_read, f.binary("or", is_stale, f.compare("ne", step, 0)))):
                    f.call(VOID, "move", block, itemsize, element, step, count, itemsize)
            f.store(count, f.offset(self.arguments, "i64", self.buffers))
            f.call(VOID, _word(f, self.data, 0, POINTER), self.arguments, zero, constant(I64, 1))
            is_staged, block, itemsize, element, step = self.place(self.inputs, start)
            with f.when(is_staged):
                f.call(VOID, "move", element, step, block, itemsize, count, itemsize)
        f.call(VOID, "llvm.x86.sse.ldmxcsr" if is_x86 else "llvm.aarch64.set.fpsr", flags)


def write_adaptor(module: Module) -> None:
    _move(module)
    _Adaptor(module).write()


@cache
def _adaptor(code_cache: Callable[..., bytes]) -> device.Kernel:
    host = target_named("host")

    def build() -> bytes:
        write_adaptor(module := host.new_module())
        return host.generate(str(module))

    return device.load(code_cache(f"ufunc adaptor {host} LLVM {machine.VERSION}", build))


def numpy_function(capsule: str, place: int) -> int:
    """The address of a function of NumPy's C interface."""
    opened = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object, ctypes.c_void_p)
    table = getattr(import_module("numpy._core._multiarray_umath"), capsule)
    return (ctypes.c_size_t * (place + 1)).from_address(
        opened(("PyCapsule_GetPointer", ctypes.pythonapi))(table, None)
    )[place]


@cache
def _from_func_and_data() -> Any:
    """`PyUFunc_FromFuncAndData`."""
    pointer, integer = ctypes.c_void_p, ctypes.c_int
    signature = ctypes.PYFUNCTYPE(ctypes.py_object, *[pointer] * 3, *[integer] * 4, pointer, pointer, integer)
    return signature(numpy_function("_UFUNC_API", 1))


def make_ufunc(
    name: str, dtypes: Sequence[DType], launch: Launch, kernel: device.Kernel, code_cache: Callable[..., bytes]
) -> np.ufunc:
    """`dtypes` are the operands' and then the result's. The launch's only size must be the number of elements."""
    count, adaptor = len(dtypes) - 1, _adaptor(code_cache)
    reused = {launch.inputs[position] for _, position in launch.reuses} | {count}
    buffers = [_Buffer(number, dtypes[number].itemsize, number in reused) for number in (*launch.inputs, count)]
    words = [kernel.address, len(launch.inputs), *(word for buffer in buffers for word in buffer)]
    data = (ctypes.c_int64 * len(words))(*words)
    loops, loop_data = ((ctypes.c_void_p * 1)(address) for address in (adaptor.address, ctypes.addressof(data)))
    types, label = bytes(dtype.numpy.num for dtype in dtypes), name.encode()
    # NumPy copies none of these, and a thread may be inside the loop while the interpreter shuts down.
    device.keep_forever((kernel, adaptor, data, loops, loop_data, types, label))
    return _from_func_and_data()(loops, loop_data, types, 1, count, 1, _NO_IDENTITY, label, None, 0)

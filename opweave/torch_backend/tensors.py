"""PyTorch's tensors as ours and ours as PyTorch's, on the same memory."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from opweave.backends import device_name
from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.interop import dlpack
from opweave.frontend.interop.capsules import Carrier
from opweave.opset.types import dtypes, strides
from opweave.opset.types.strides import Ints
from opweave.opset.types.tensors import TensorType, tensor_type
from opweave.runtime.memory.buffers import Buffer, window

DTYPES = {getattr(torch, name): dtype for name, dtype in dtypes.BY_NAME.items() if not dtype.is_complex}

# Stands for a size that depends on data. Only the order of the strides is read from it.
_SOME_SIZE = 1 << 10


def device_of(device: torch.device) -> str:
    if device.type == "cpu":
        return "cpu"
    return device_name(device.type, torch.cuda.current_device() if device.index is None else device.index)


def _example(size: Any) -> int:
    """A symbolic size's value in the call that was traced. `int` would tie the graph to that value."""
    if isinstance(size, int):
        return size
    if size.node.has_hint():
        return size.node.hint
    return int(size.node.expr.subs(dict.fromkeys(size.node.expr.free_symbols, _SOME_SIZE)))


def memory_order(value: torch.Tensor) -> Ints:
    return strides.memory_order(tuple(map(_example, value.stride())))


def _is_dense(value: torch.Tensor) -> bool:
    order, shape, steps = memory_order(value), value.shape, value.stride()
    return strides.is_contiguous(*(tuple(_example(sizes[axis]) for axis in order) for sizes in (shape, steps)))


def fills_its_storage(value: torch.Tensor) -> bool:
    """Most results do. That of `aten.copy` or `aten.slice_scatter` keeps the strides and the offset of an operand."""
    return _is_dense(value) and _example(value.storage_offset()) == 0


def in_memory_order(x: Tensor, order: Ints) -> Tensor:
    return call("aten.clone", call("aten.permute", x, order), memory_format="contiguous_format")


def storage_type(x: torch.Tensor) -> TensorType:
    """A row-major tensor that starts at the first element of `x` and holds all of them."""
    shape = tuple(x.shape)
    if not x.is_contiguous():
        permuted = tuple(shape[axis] for axis in memory_order(x))
        shape = permuted if _is_dense(x) else (strides.span(shape, x.stride())[1] + 1,)
    return tensor_type(DTYPES[x.dtype], shape, device_of(x.device))


def viewed_as(base: Tensor, x: torch.Tensor) -> Tensor:
    """`x`, given the tensor of its `storage_type`."""
    if x.is_contiguous():
        return base
    if _is_dense(x):
        return call("aten.permute", base, tuple(map(memory_order(x).index, range(x.ndim))))
    return call("opweave.strided", base, tuple(x.shape), x.stride(), 0)


def lender(x: Tensor, promised: torch.Tensor) -> Callable[[Buffer], torch.Tensor]:
    """What hands PyTorch a buffer that holds `x` in the memory order of `promised`."""
    steps = promised.stride()
    if not all(isinstance(step, int) for step in steps):
        steps = strides.dense(x.shape, memory_order(promised))
    if x.device != "cpu":
        return partial(_lent_on_a_card, tensor_type(x.dtype, x.shape, x.device, steps), dlpack.device_of(x))
    # NumPy carries the memory over. It has no bfloat16, and its own idea of the strides of short axes.
    layout = tensor_type(dtypes.int16 if x.dtype is dtypes.bfloat16 else x.dtype, x.shape, "cpu", steps)
    is_exact = x.size and (not layout.is_contiguous or steps == strides.contiguous(x.shape))
    shape, dtype = x.shape, promised.dtype

    def lend(buffer: Buffer) -> torch.Tensor:
        lent = torch.from_numpy(window(buffer, layout, writable=True))
        lent = lent if lent.dtype is dtype else lent.view(dtype)
        return lent if is_exact else lent.as_strided_(shape, steps)

    return lend


def _lent_on_a_card(layout: TensorType, device: tuple[int, int], buffer: Buffer) -> torch.Tensor:
    lent = torch.from_dlpack(Carrier(window(buffer, layout, writable=True), layout.dtype).packed(device, None, False))
    return lent if lent.stride() == layout.strides else lent.as_strided_(layout.shape, layout.strides)

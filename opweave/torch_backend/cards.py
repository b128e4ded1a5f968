"""Runs a program on PyTorch's CUDA tensors, in order with PyTorch's own work and without waiting for the card."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cache
from typing import Any

import torch

from opweave.frontend.capture.program import Program
from opweave.opset.types import strides
from opweave.runtime.memory.buffers import Buffer, DeviceBuffer, ForeignBuffer, heap_of
from opweave.runtime.memory.device_heap import DeviceHeap
from opweave.torch_backend.tensors import device_of


def is_on_one(x: Any) -> bool:
    return isinstance(x, torch.Tensor) and x.is_cuda


@cache
def _heap(device: torch.device) -> Any:
    return heap_of(device_of(device))


def _buffer(x: torch.Tensor) -> Buffer:
    heap: DeviceHeap | None = _heap(x.device)
    if heap and x.numel() and x.data_ptr() % heap.memory.alignment:
        x = x.as_strided((strides.span(tuple(x.shape), x.stride())[1] + 1,), (1,)).clone()
    return ForeignBuffer(x, x.data_ptr(), False, heap)


def run(
    program: Program, given: Sequence[torch.Tensor], numbers: Sequence[Any], cards: Collection[torch.device]
) -> dict[int, Buffer]:
    inputs = list(map(_buffer, given))
    # The driver keeps our stream in order with the default one, whose handle is 0.
    others = [stream for card in cards if (stream := torch.cuda.current_stream(card)).cuda_stream]
    for stream in others:
        torch.cuda.ExternalStream(_heap(stream.device).memory.stream, stream.device).wait_stream(stream)
    buffers = program.run(inputs.__getitem__, numbers)
    for stream in others:
        heap = _heap(stream.device)
        wait = heap.memory.lend(stream.cuda_stream)
        for buffer in map(buffers.__getitem__, program.finals):
            if isinstance(buffer, DeviceBuffer) and buffer.heap == heap:
                heap.note_loan(buffer.address, wait)
    return buffers

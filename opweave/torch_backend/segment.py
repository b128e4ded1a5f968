"""A run of nodes that we compute. It is recorded once for each set of sizes and strides; then only its plan runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx import Node, map_arg

from opweave.frontend.capture.program import Program
from opweave.frontend.capture.tracer import Tracer
from opweave.frontend.core import storage
from opweave.frontend.core.arguments import ARGUMENT_ERRORS
from opweave.frontend.core.call_cache import dependent_cache
from opweave.frontend.core.conversion import ReadWhileTracing
from opweave.frontend.core.tensor import Tensor
from opweave.runtime.blocks import Override, context
from opweave.runtime.cache.bounded import BoundedCache
from opweave.runtime.memory.buffers import Buffer, ForeignBuffer
from opweave.runtime.settings import active
from opweave.torch_backend import cards, operators, tensors

_MOST_SIGNATURES = 256
# How many counters each random operator of a graph has to itself.
_COUNTERS_PER_DRAW = 1 << 44


class Refused(Exception):
    """We have the node's operator, but not for its arguments."""

    def __init__(self, node: Node, reason: str) -> None:
        super().__init__(reason)
        self.node = node


class Options(NamedTuple):
    settings: Override
    buffer_of: Callable[[torch.Tensor], Buffer]


def any_buffer(x: torch.Tensor) -> Buffer:
    return ForeignBuffer(None, x.data_ptr(), False)


class Segment:
    def __init__(self, nodes: Sequence[Node], inputs: Sequence[Node], outputs: Sequence[Node], options: Options):
        self.nodes, self.outputs, self.options = nodes, outputs, options
        self.tensors = [node for node in inputs if isinstance(node.meta.get("val"), torch.Tensor)]
        self.numbers = [node for node in inputs if not isinstance(node.meta.get("val"), torch.Tensor)]
        shapes = (node.meta["val"].shape for node in self.tensors)
        self._dynamic = [at for at, shape in enumerate(shapes) if not all(isinstance(size, int) for size in shape)]
        self._replays: BoundedCache[tuple[Any, ...], _Replay] = dependent_cache(_MOST_SIGNATURES)

    def run(self, given: Sequence[torch.Tensor], numbers: Sequence[Any]) -> list[Any]:
        shapes = [given[at].shape for at in self._dynamic]
        key = (active.get().settings, repr(numbers), *shapes, *map(torch.Tensor.stride, given))
        replay = self._replays.get(key) or self._replays.remember(key, _Replay(self, given, numbers))
        return replay.run(given)

    def record(self, values: dict[Node, Any]) -> list[Any]:
        for node in self.nodes:
            try:
                values[node] = result = operators.record(node, *map_arg((node.args, node.kwargs), values.__getitem__))
            except ReadWhileTracing:
                raise Refused(node, "it would read a tensor's values") from None
            except (*ARGUMENT_ERRORS, NotImplementedError) as error:
                # PyTorch has checked the call on tensors without data, so the fault is not the caller's.
                raise Refused(node, str(error)) from None
            if isinstance(result, Tensor) and node.users:
                _check(node, result)
        for node in self.outputs:
            if isinstance(values[node], Tensor) and not tensors.fills_its_storage(node.meta["val"]):
                raise Refused(node, "its result is only a part of its storage")
        return [values[node] for node in self.outputs]


def _check(node: Node, result: Tensor) -> None:
    promised = node.meta["val"]
    fits = all(not isinstance(size, int) or size == own for size, own in zip(promised.shape, result.shape))
    if not fits or result.ndim != promised.ndim or result.dtype is not tensors.DTYPES[promised.dtype]:
        raise Refused(node, f"it would give {result._type}, and not {promised.dtype} of shape {tuple(promised.shape)}")


class _Replay:
    """It holds none of PyTorch's memory, and reads the addresses anew in each call."""

    def __init__(self, segment: Segment, given: Sequence[torch.Tensor], numbers: Sequence[Any]) -> None:
        tracer = Tracer(list(map(tensors.storage_type, given)))
        defaults = context(device="cpu", default_dtype=tensors.DTYPES[torch.get_default_dtype()])
        with defaults, segment.options.settings, tracer.tracing(active.get().keys):
            values = dict(zip(segment.tensors, map(tensors.viewed_as, tracer.stand_ins, given)))
            results = segment.record(values | dict(zip(segment.numbers, numbers)))
            promises = ((x, node.meta["val"]) for x, node in zip(results, segment.outputs) if isinstance(x, Tensor))
            stored = [storage.read(tensors.in_memory_order(x, tensors.memory_order(it))) for x, it in promises]
        self._program = program = Program(tracer, stored)
        self._buffer_of = segment.options.buffer_of
        self._draws = [start for _, start in program.actions if start is not None]
        program.recording.schedule(program.outputs)  # Compiled now, as a part of PyTorch's compile.
        self._cards = {x.device for x in (*given, *(it.meta["val"] for it in segment.outputs)) if cards.is_on_one(x)}
        finals = iter(program.finals)
        # For each result, its place and what lends it, or no place and a size.
        self._results: list[tuple[int | None, Callable[[Buffer], torch.Tensor]]] = [
            (next(finals), tensors.lender(x, node.meta["val"])) if isinstance(x, Tensor) else (None, x)
            for x, node in zip(results, segment.outputs)
        ]

    def run(self, given: Sequence[torch.Tensor]) -> list[Any]:
        numbers = self._seeded() if self._draws else self._program.numbers
        if self._cards:
            buffers = cards.run(self._program, given, numbers, self._cards)
        else:
            buffers = self._program.run(lambda place: self._buffer_of(given[place]), numbers)
        return [result if at is None else result(buffers[at]) for at, result in self._results]

    def _seeded(self) -> list[Any]:
        """The seed comes from PyTorch's generator, so that `torch.manual_seed` repeats a run."""
        numbers, seed = self._program.numbers[:], int(torch.empty((), dtype=torch.int64, device="cpu").random_())
        for count, start in enumerate(self._draws):
            numbers[start : start + 2] = seed, count * _COUNTERS_PER_DRAW
        return numbers

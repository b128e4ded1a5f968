"""A compiled graph as plain data: its buffers, and the kernel launches that fill them. Sizes may be symbolic."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

from opweave.opset.types import expr
from opweave.opset.types.expr import Size


class Launch(NamedTuple):
    kernel: str  # the key of its code
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    sizes: tuple[Size, ...]
    work: Size
    # These four are as on `loop.kernel`.
    updates: bool
    reuses: tuple[tuple[int, int], ...]
    setup: Size = 0
    packs: tuple[int, ...] = ()


class Program(NamedTuple):
    """Values are numbered as in the graph's inputs, and then come the buffers. Each buffer is written once."""

    input_count: int
    buffer_bytes: tuple[Size, ...]
    launches: tuple[Launch, ...]
    results: tuple[int, ...]

    def to_bytes(self) -> bytes:
        return json.dumps(self, default=str).encode()

    @classmethod
    def from_bytes(cls, data: bytes) -> Program:
        def size(value: Any) -> Size:
            return expr.parse(value) if isinstance(value, str) else value

        input_count, buffer_bytes, stored, results = json.loads(data)
        launches = tuple(
            Launch(
                key,
                tuple(ins),
                tuple(outs),
                tuple(map(size, sizes)),
                size(work),
                updates,
                tuple(map(tuple, reuses)),
                size(setup),
                tuple(packs),
            )
            for key, ins, outs, sizes, work, updates, reuses, setup, packs in stored
        )
        return cls(input_count, tuple(map(size, buffer_bytes)), launches, tuple(results))

"""Parameters that the user has declared frozen. Each keeps one buffer, and so its packed copies, until it is written.

PyTorch's version counter misses a write through `.data` or NumPy, which is why this takes a declaration.
"""

from __future__ import annotations

import weakref
from functools import partial
from typing import Any

import torch

from opweave.runtime.memory.buffers import ForeignBuffer, FrozenBuffer


class FrozenParameters:
    def __init__(self) -> None:
        self._known: dict[int, tuple[int, FrozenBuffer, weakref.ref[torch.Tensor]]] = {}

    def buffer_of(self, x: torch.Tensor) -> ForeignBuffer:
        address = x.data_ptr()
        if type(x) is not torch.nn.Parameter or x.is_inference():
            return ForeignBuffer(None, address, False)
        known = self._known.get(id(x))
        if known is None or known[0] != x._version or known[1].address != address:
            # The callback is given the reference, which `pop` takes as its default.
            forget: Any = partial(self._known.pop, id(x))
            known = self._known[id(x)] = x._version, FrozenBuffer(None, address, False), weakref.ref(x, forget)
        return known[1]

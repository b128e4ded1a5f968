"""Writes a kernel twice where sizes that are known only at run time decide whether its accesses can be wide."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from opweave.ir.loops import KernelOp
from opweave.opset.types.expr import Size, floor_div, minimum, symbol, total
from opweave.passes.cuda.tiled.shared_tiles import Source, Stager

_MULTIPLE = 8


def aligned(kernel: KernelOp) -> dict[str, Size]:
    """The kernel's symbols as they are at best."""
    return {name: _MULTIPLE * symbol(name) for name in kernel.symbol_names}


def versions(stager: Stager, sources: Callable[[Mapping[str, Size]], Sequence[Source]]) -> Iterator[Size]:
    """Sets the stager up for each version in turn, and gives an expression that is 1 if it is to run, or else 0."""

    def lengths(multiples: Iterable[str]) -> list[int]:
        return [it.length for it in sources({name: _MULTIPLE * symbol(name) for name in multiples})]

    needed = stager.kernel.symbol_names
    best = lengths(needed)
    for name in stager.kernel.symbol_names:
        if lengths(fewer := [other for other in needed if other != name]) == best:
            needed = fewer
    if not needed:
        yield 1
        return
    rounded = {name: _MULTIPLE * stager.named("eights", floor_div(symbol(name), _MULTIPLE)) for name in needed}
    is_ragged = minimum(1, total(symbol(name) - size for name, size in rounded.items()))
    with stager.given(rounded):
        yield 1 - is_ragged
    stager.shared_bytes = 0
    yield is_ragged

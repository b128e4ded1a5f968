"""A profile in words."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from opweave.tools.explain.report import GraphReport, KernelReport, LoopReport, NumpyCall, Stored

_NOTHING = "No graph has run. Work runs when its value is needed: read it, or call ow.evaluate, inside the block."
_COPY = "a buffer that is still needed as it was: before a write to it, or to give a result memory of its own"
_MOST_LISTED, _MOST_NUMPY_CALLS = 12, 40


def render(graphs: Sequence[GraphReport], numpy_calls: Sequence[NumpyCall], loops: Sequence[LoopReport]) -> str:
    parts = [*map(_graph, graphs), *[_numpy_calls(numpy_calls)] * bool(numpy_calls), *[_loops(loops)] * bool(loops)]
    return "\n\n".join(map("\n".join, parts)) or _NOTHING


def _loops(loops: Sequence[LoopReport]) -> Iterator[str]:
    yield f"loops: {sum(bool(it.compiled_iterations or it.part_of) for it in loops)} of {len(loops)} compiled"
    for it in loops:
        yield f"  {it.line}: {it.line.text}"
        if it.compiled_iterations:
            yield f"    compiled, for {_counted(it.compiled_iterations, 'iteration')}"
        if it.part_of:
            yield f"    compiled as part of the loop at {it.part_of}"
        if it.reason:
            yield f"    {'some iterations ran' if it.compiled_iterations else 'ran'} in Python: {it.reason}"
        if it.blamed:
            yield f"      {it.blamed}: {it.blamed.text}"


def _numpy_calls(calls: Sequence[NumpyCall]) -> Iterator[str]:
    count, seconds = sum(it.calls for it in calls), sum(it.total_seconds for it in calls)
    yield f"computed by NumPy: {_counted(count, 'call')}, {duration(seconds)}"
    for it in calls[:_MOST_NUMPY_CALLS]:
        yield f"  {it.function}: {duration(it.total_seconds)}, {_counted(it.calls, 'call')}"
        yield f"    {it.line}: {it.line.text}"
    if rest := calls[_MOST_NUMPY_CALLS:]:
        yield f"  and {len(rest)} more: {duration(sum(it.total_seconds for it in rest))}"


def _graph(graph: GraphReport) -> Iterator[str]:
    inputs = f" on {listed(graph.inputs)}" if graph.inputs else ""
    yield f"{graph.name}: {_counted(len(graph.ops), 'op')}{inputs}, {_counted(graph.runs, 'run')} on {graph.device}"
    yield f"  cache: {graph.cache}"
    yield f"  not fused with later ops: {listed(graph.ends, '; ')}"
    if graph.note:
        yield f"  {graph.note}"
    for kernel in graph.kernels:
        yield ""
        yield from _kernel(kernel)


def _kernel(kernel: KernelReport) -> Iterator[str]:
    yield f"  {kernel.name}: {', '.join(filter(None, figures(kernel).values()))}"
    if limit := kernel.limit:
        memory, arithmetic = _scaled(limit.bytes_per_second, "B/s"), _scaled(limit.flops_per_second, "flop/s")
        yield f"    limits: {memory} at this size, {arithmetic}"
    for line in kernel.lines[:_MOST_LISTED]:
        yield f"    {line}: {line.text}"
    if len(kernel.lines) > _MOST_LISTED:
        yield f"    and {len(kernel.lines) - _MOST_LISTED} more lines"
    yield f"    ops: {ops_text(kernel)}"
    for stored in kernel.stores:
        yield f"    {stored_text(stored)}"


def figures(kernel: KernelReport) -> dict[str, str]:
    limit = kernel.limit
    return {
        "time": duration(kernel.seconds),
        "bytes": "" if kernel.bytes is None else _scaled(kernel.bytes, "B"),
        "flops": "" if kernel.flops is None else _scaled(kernel.flops, "flop"),
        "share": f"{limit.share:.0%} of the {limit.bound} limit" if limit else "",
    }


def ops_text(kernel: KernelReport) -> str:
    if kernel.kind == "copy":
        return f"copies {_COPY}"
    if len(kernel.ops) <= _MOST_LISTED:
        return ", ".join(kernel.ops)
    return ", ".join(op if count == 1 else f"{op} x{count}" for op, count in Counter(kernel.ops).items())


def stored_text(stored: Stored) -> str:
    value = f"{stored.op} {stored.type}" + (f" ({stored.source})" if stored.source else "")
    apart = f", not fused into {listed(stored.read_by)}" if stored.read_by else ""
    return f"stores {value}{apart}: {stored.reason}"


def duration(seconds: float) -> str:
    unit, scale = ("s", 1.0) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("us", 1e6)
    return f"{_three_digits(seconds * scale)} {unit}"


def _scaled(amount: float, unit: str) -> str:
    power = sum(amount >= 1000**step for step in range(1, 5))
    return f"{_three_digits(amount / 1000**power)} {('', 'k', 'M', 'G', 'T')[power]}{unit}"


def _three_digits(number: float) -> str:
    return f"{number:.0f}" if number >= 100 else f"{number:.3g}"


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def listed(items: Sequence[str], separator: str = ", ") -> str:
    more = [f"and {len(items) - _MOST_LISTED} more"] * (len(items) > _MOST_LISTED)
    return separator.join([*items[:_MOST_LISTED], *more])

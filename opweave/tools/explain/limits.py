"""The machine's limits, measured with kernels of our own when they are first needed."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from functools import cache, reduce
from operator import add
from time import perf_counter

import numpy as np

from opweave.backends import backend_for
from opweave.backends.interface import KernelBackend, Options
from opweave.opset import prims
from opweave.opset.builder import Builder, Value
from opweave.opset.graph import Graph, Input
from opweave.opset.types.dtypes import float32
from opweave.opset.types.expr import symbol
from opweave.opset.types.tensors import tensor_type
from opweave.runtime.graph import evaluation
from opweave.runtime.memory.buffers import copied_from, wait_for
from opweave.runtime.plan.plans import KernelPlan, Planned
from opweave.runtime.plan.programs import load_program
from opweave.runtime.settings import Execution
from opweave.tools.explain.report import Limit
from opweave.tools.explain.work import Work

_LEAST_BYTES, _MOST_BYTES = 1 << 12, 1 << 28
# Enough independent chains to hide the latency of an FMA, and so long that the load and the store do not count.
_CHAINS, _CHAIN_LENGTH = 10, 32
_FMA_ELEMENTS = 1 << 20
_LEAST_RUNS, _LEAST_SECONDS = 6, 0.03


def limit_for(work: Work, seconds: float, planned: Planned, in_place: bool) -> Limit:
    """The roofline: a kernel cannot take less time than its bytes need, nor than its flops do."""
    options = Options(planned.execution.options.target)
    execution = planned.execution._replace(
        options=options, fuse="always", deterministic=False, plugins=(), observers=()
    )
    nbytes = 1 << round(math.log2(min(max(work.bytes, _LEAST_BYTES), _MOST_BYTES)))
    bandwidth, peak = _memory_rate(nbytes, in_place, planned.device, execution), _flop_rate(planned.device, execution)
    needs = {"memory": work.bytes / bandwidth, "arithmetic": (work.flops + work.float64_flops) / peak}
    bound = max(needs, key=needs.__getitem__)
    return Limit(bound, needs[bound] / seconds, bandwidth, peak)


@cache
def _memory_rate(nbytes: int, in_place: bool, device: str, execution: Execution) -> float:
    """For a kernel that moves this much, since a small one runs from a cache. In place, it needs half the cache."""
    elements = nbytes // (2 * float32.itemsize)
    return nbytes / _fastest(_negated, elements, (0,) if in_place else (), device, execution)


@cache
def _flop_rate(device: str, execution: Execution) -> float:
    flops = 2 * _CHAINS * _CHAIN_LENGTH + 2 * _CHAINS - 1
    return flops * _FMA_ELEMENTS / _fastest(_fma_chains, _FMA_ELEMENTS, (), device, execution)


def _negated(builder: Builder, x: Value) -> Value:
    return -x


def _fma_chains(builder: Builder, x: Value) -> Value:
    chains = [x + float(number) for number in range(1, _CHAINS + 1)]
    for _ in range(_CHAIN_LENGTH):
        chains = [prims.fma(chain, x, x) for chain in chains]
    return reduce(add, chains)


def _fastest(
    rule: Callable[[Builder, Value], Value], elements: int, donated: Collection[int], device: str, execution: Execution
) -> float:
    """It goes round the recorder, so that it leaves no trace in what the program compiles later."""
    backend = backend_for(device)
    assert isinstance(backend, KernelBackend)
    with evaluation.lock:
        loaded = load_program(
            f"limit {rule.__name__} {_CHAINS} {_CHAIN_LENGTH}",
            backend,
            execution,
            lambda compiler: compiler.module_of_rule([Input(float32, (symbol("s0"),))], ["s0"], rule),
        )
        graph = Graph((Input(float32, (elements,)),), (), (), ())
        plan = KernelPlan(graph, loaded, {"s0": elements}, device, execution, donated)
        layout = tensor_type(float32, (elements,), device)
        buffers = [copied_from(np.array(0.5), layout), *map(plan.allocate, plan.capacities)]
        frame = plan.pack(*(buffer.address for buffer in buffers))

        times: list[float] = []
        deadline = perf_counter() + _LEAST_SECONDS
        while len(times) < _LEAST_RUNS or perf_counter() < deadline:
            start = perf_counter()
            plan.launch(frame)
            wait_for(device)
            times.append(perf_counter() - start)
    return min(times)

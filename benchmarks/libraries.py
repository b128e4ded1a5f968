"""How each library takes its inputs, runs a workload to completion and gives its results back."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np


@dataclass(frozen=True)
class Library:
    to_array: Callable
    # From a workload to a function of its arrays, or None if the library has none for it.
    prepare: Callable
    finish: Callable = lambda result: None


def numpy():
    return Library(np.array, lambda workload: partial(workload.run, np))


def _torch(prepare):
    import torch

    torch.set_grad_enabled(False)
    return Library(torch.tensor, prepare)


class TorchNamespace:
    """torch itself, but for the calls whose signatures differ. A compatibility layer would slow it down."""

    def __init__(self):
        import torch

        names = "abs argmax argmin asin concat cos exp log mean reshape roll sin sqrt sum tanh where"
        for name in names.split():
            setattr(self, name, getattr(torch, name))
        self.cumulative_sum = torch.cumsum
        self.max, self.min, self.permute_dims = torch.amax, torch.amin, torch.permute


def torch_eager():
    return _torch(lambda workload: partial(workload.run, TorchNamespace()))


def torch_kernel():
    return _torch(lambda workload: workload.native)


def torch_compile():
    import torch._inductor.compile_fx

    return _torch(lambda workload: partial(torch.compile(workload.run, dynamic=False), TorchNamespace()))


def jax_jit():
    import jax

    jax.config.update("jax_enable_x64", True)
    return Library(
        lambda array: jax.numpy.array(array).block_until_ready(),
        lambda workload: jax.jit(partial(workload.run, jax.numpy)),
        jax.block_until_ready,
    )


def _opweave(wrap):
    import opweave as ow

    # First calls are timed with imports aside, and these are the ones that a first cache miss makes.
    import opweave.backends.cpu
    import opweave.backends.host_program
    import opweave.backends.llvm.kernel
    import opweave.runtime.plan.compiler

    # The same operands come again and again, and their packing is to count in every call.
    ow.context(packed_bytes=0).set_default()
    return Library(ow.asarray, lambda workload: wrap(ow, partial(workload.run, ow)), ow.evaluate)


OURS = {
    "opweave": partial(_opweave, lambda ow, function: function),
    "ow.jit": partial(_opweave, lambda ow, function: ow.jit(function)),
}
PEERS = {
    "NumPy": numpy,
    "torch eager": torch_eager,
    "torch kernel": torch_kernel,
    "torch.compile": torch_compile,
    "jax.jit": jax_jit,
}

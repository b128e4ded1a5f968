"""Interprets a module of any stage."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from opweave.backends.reference import tensors
from opweave.backends.reference.kernel import run_kernel
from opweave.ir import loops, prims
from opweave.ir.core import Op, functions, ops_of, type_of
from opweave.ir.stages import InvalidIR, stage_of
from opweave.opset.types.expr import evaluate
from opweave.passes.pipeline import decomposing_passes
from opweave.passes.running import run_passes


def interpret(module: ModuleOp, arguments: Sequence[Any], symbols: Mapping[str, int]) -> list[np.ndarray]:
    if (count := len(functions(module))) != 1:
        raise ValueError(f"the reference back end runs a module of one function, and this has {count}")
    if stage_of(module) == "loops":
        return _launch_kernels(module, arguments, symbols)
    return tensors.interpret(decomposed(module), arguments, symbols)


def decomposed(module: ModuleOp) -> ModuleOp:
    """The module itself, or if it is of the graph stage a copy in primitives."""
    if stage_of(module) == "graph":
        module = module.clone()
        run_passes(module, decomposing_passes(), verify_each=True)
    return module


def _launch_kernels(module: ModuleOp, arguments: Sequence[Any], symbols: Mapping[str, int]) -> list[np.ndarray]:
    [function] = functions(module)
    kernels = {kernel.symbol: kernel for kernel in loops.kernels(module)}
    values: dict[SSAValue, np.ndarray] = {
        parameter: np.asarray(argument, type_of(parameter).dtype.numpy)
        for parameter, argument in zip(function.body.args, arguments, strict=True)
    }
    for op in ops_of(function.body)[:-1]:
        if not isinstance(op, loops.LaunchOp | prims.EmptyOp):
            raise InvalidIR(op, "the reference back end cannot interpret it")
        outputs = [_new_buffer(op, result, symbols) for result in op.results]
        if isinstance(op, loops.LaunchOp):
            kernel, inputs = kernels[op.kernel], [values[operand] for operand in op.operands]
            if kernel.updates:
                if (inputs[0].size, inputs[0].dtype) != (outputs[0].size, outputs[0].dtype):
                    raise InvalidIR(op, f"@{kernel.symbol} updates its first input, which does not fit its output")
                outputs[0].reshape(-1)[:] = inputs[0].reshape(-1)
            sizes = {name: evaluate(size, symbols) for name, size in zip(kernel.symbol_names, op.sizes)}
            run_kernel(kernel, inputs + outputs, sizes)
        values.update(zip(op.results, outputs))
    return [values[result] for result in function.yielded]


def _new_buffer(op: Op, result: SSAValue, symbols: Mapping[str, int]) -> np.ndarray:
    shape = [evaluate(size, symbols) for size in type_of(result).shape]
    if any(extent < 0 for extent in shape):
        raise InvalidIR(op, f"the shape {shape} has a negative size")
    return np.zeros(shape, type_of(result).dtype.numpy)

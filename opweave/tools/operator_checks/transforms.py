"""The checks of an operator under `vmap` and `autocast`."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from opweave.frontend.core.dispatcher import asarray, dispatch
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.transforms.autocast.block import autocast as autocasting
from opweave.frontend.transforms.vmap.mapping import vmap as mapping
from opweave.opset.operator import Operator
from opweave.opset.types import dtypes
from opweave.opset.types.dtypes import DType, as_dtype
from opweave.runtime.blocks import context
from opweave.tools.operator_checks.answers import require_repeated
from opweave.tools.operator_checks.running import Results, called, calling, flattened, read
from opweave.tools.operator_checks.samples import Sample, samples_of
from opweave.tools.operator_checks.verdicts import NotApplicable


def _with_arrays(sample: Sample, arrays: Any) -> Sample:
    given = iter(arrays)
    return sample.changed(lambda _: next(given))


def _other_example(op: Operator, array: np.ndarray) -> np.ndarray:
    """Values that are as valid: the same ones in another order, or for a matrix that may be special, scaled."""
    return np.asarray(array * 2 if op.external and array.dtype.kind in "fc" else np.flip(array)).copy()


def _choices(count: int) -> Iterator[tuple[bool, ...]]:
    """Which tensors are mapped: all, and each alone."""
    yield (True,) * count
    if count > 1:
        yield from (tuple(at == chosen for at in range(count)) for chosen in range(count))


def _under_vmap(sample: Sample, examples: list[list[np.ndarray]], chosen: tuple[bool, ...], axis: int) -> Results:
    def function(*tensors: Tensor) -> Results:
        # A shared tensor cannot take each example's writes.
        given = iter([x if is_mapped else x.clone() for x, is_mapped in zip(tensors, chosen)])
        results = flattened(dispatch(sample.op, (), sample.mapped(lambda _: next(given))))
        return [it for it in results if isinstance(it, Tensor)]

    stacks = [np.stack(arrays, axis) if is_mapped else arrays[0] for *arrays, is_mapped in zip(*examples, chosen)]
    in_axes = [axis if is_mapped else None for is_mapped in chosen]
    with calling(sample):
        return mapping(function, in_axes, randomness="same")(*map(asarray, stacks))


def _is_valid(sample: Sample) -> bool:
    try:
        read([called(sample)])
    except (ValueError, IndexError):
        return False
    return True


def is_mappable(op: Operator) -> bool:
    refuses = "data_dependent" in op.tags or getattr(op.batching, "path", None) == "rules.none"
    return not refuses and bool(op.batching or op.composite or not op.origin)


def vmap(op: Operator, dtype: DType) -> None:
    """Mapped over any of its tensors, it gives what a loop does."""
    if op.origin and not (op.batching or op.composite):
        raise NotApplicable("it has no batching rule")
    if not is_mappable(op):
        raise NotApplicable("it refuses mapped tensors")
    samples = [sample for sample in samples_of(op, dtype) if sample.arrays]
    if not samples:
        raise NotApplicable("it takes no tensors")
    # Random numbers follow the order of memory, too.
    axes = itertools.cycle([0] if op.tags & {"reads_layout", "random"} else [-1, 0])
    cases: list[tuple[Sample, list[Results]]] = []
    for sample in samples:
        for chosen in _choices(len(sample.arrays)):
            if op.name.startswith("aten.index") and any(it and x.dtype == bool for x, it in zip(sample.arrays, chosen)):
                continue  # a mask decides a shape
            other = [_other_example(op, x) if is_mapped else x for x, is_mapped in zip(sample.arrays, chosen)]
            if any(x.dtype.kind == "i" for x in other) and not _is_valid(_with_arrays(sample, other)):
                other = sample.arrays  # integers such as offsets may have to be in order
            examples = [sample.arrays, other]
            loop = [[it for it in called(_with_arrays(sample, x)) if isinstance(it, Tensor)] for x in examples]
            cases.append((sample, [_under_vmap(sample, examples, chosen, next(axes)), *loop]))
    for sample, batch in cases:
        found, *loop = read(batch)
        require_repeated(sample, found, [np.stack(results) for results in zip(*loop)])


def autocast(op: Operator, dtype: DType) -> None:
    """It gives what it does for operands that were converted by hand, as its policy says."""
    samples = samples_of(op, dtype)
    if op.autocast is None and op.composite and op.origin:
        raise NotApplicable("it inherits the policies of its parts")
    if op.autocast is None and op.dissolves:
        raise NotApplicable("autocast sees only its parts")
    if not any(x.dtype == np.float32 for sample in samples for x in sample.arrays):
        raise NotApplicable("it takes no float32")

    def converted(sample: Sample, to: DType | None) -> Sample:
        eligible = (dtypes.float32, dtypes.bfloat16)
        return sample.changed(lambda x: x.astype(to.numpy) if to and as_dtype(x.dtype) in eligible else x)

    # Halves, where the policy is to widen them.
    is_widened = op.autocast and op.autocast(dtypes.bfloat16, {dtypes.bfloat16}) is dtypes.float32
    for sample in samples:
        given = converted(sample, dtypes.bfloat16 if is_widened else None)
        wanted = op.autocast and op.autocast(dtypes.bfloat16, {dtypes.float32})
        # Halves are never computed at the call, and only the same kernels give the same bits.
        with context(fuse="never"):
            with autocasting(dtypes.bfloat16):
                found = called(given)
            found, expected = read([found, called(converted(given, wanted))])
        require_repeated(given, found, expected, exactly=True)

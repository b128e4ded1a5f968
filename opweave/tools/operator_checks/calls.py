"""The checks. Each takes an operator, and the dtype of those of its samples' tensors that name none."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from opweave.backends.meta import META
from opweave.frontend.api.ops import ops
from opweave.frontend.core.dispatcher import asarray, dispatch
from opweave.frontend.core.tensor import Tensor, alias_of
from opweave.frontend.core.wrappers import innermost
from opweave.opset import forms
from opweave.opset.operator import Operator
from opweave.opset.schema import Schema
from opweave.opset.types.dtypes import BY_NAME, DType
from opweave.runtime.blocks import context
from opweave.tools.operator_checks import running
from opweave.tools.operator_checks.answers import answer_if_any, require_repeated, require_right, require_same
from opweave.tools.operator_checks.derivatives import gradcheck
from opweave.tools.operator_checks.extremes import extreme_scalars, hard_points, large_counts
from opweave.tools.operator_checks.oracles import oracle_of
from opweave.tools.operator_checks.running import called, calling, computed, flattened, read
from opweave.tools.operator_checks.samples import Sample, sample_from, samples_of, usual_dtype
from opweave.tools.operator_checks.transforms import autocast, vmap
from opweave.tools.operator_checks.verdicts import Failed, NotApplicable, require_types, require_values, type_text

Check = Callable[[Operator, DType], None]


def _samples(op: Operator, dtype: DType) -> list[Sample]:
    if samples := samples_of(op, dtype):
        return samples
    if "write" in op.tags:
        raise NotApplicable("only assignments record it")
    raise Failed(f"{op} has no samples")


def oracle(op: Operator, dtype: DType) -> None:
    """It gives what an independent implementation gives."""
    samples = _samples(op, dtype)
    batch, answer = computed(samples), oracle_of(op)
    for sample, found in zip(samples, batch):
        if not require_right(answer, sample, found, dtype.numpy):
            with calling(sample):
                answer(sample)


def meta(op: Operator, dtype: DType) -> None:
    """Without data it gives the same shapes, strides and dtypes, or says that it cannot."""
    for sample in _samples(op, dtype):
        real = called(sample)
        try:
            with context(device=META):
                found = called(sample)
        except ValueError as error:
            if "data_dependent" in op.tags and META in str(error):
                continue
            raise
        require_types(found, real, sample)
        for ours, theirs in zip(found, real):
            if isinstance(ours, Tensor) and (ours.device, ours.stride()) != (META, theirs.stride()):
                raise Failed(f"{sample}: gives strides {ours.stride()} on {ours.device}, not {theirs.stride()} on meta")


def fused(op: Operator, dtype: DType) -> None:
    """Fusion changes no value beyond the order of sums, and no bit of a pointwise operator's."""
    samples = _samples(op, dtype)
    with context(fuse="never"):
        apart = computed(samples)
    with context(fuse="always"):
        together = computed(samples)
    for sample, found, expected in zip(samples, together, apart):
        require_repeated(sample, found, expected, exactly="pointwise" in op.tags)


def strided(op: Operator, dtype: DType) -> None:
    """Where its operands' elements lie in memory does not matter."""
    if "reads_layout" in op.tags:
        raise NotApplicable("its result depends on its operand's strides")
    samples = _samples(op, dtype)
    for sample, found, expected in zip(samples, computed(samples, running.strided), computed(samples)):
        # Random numbers are drawn in the order of memory, as in PyTorch.
        require_same(sample, found, expected)


def _emptied(sample: Sample) -> Iterator[Sample]:
    """The first and the last size of its first tensor become 0, wherever they occur."""

    def cut(array: np.ndarray, size: int) -> np.ndarray:
        return array[(*(slice(0 if extent == size else None) for extent in array.shape), ...)]

    shape = sample.arrays[0].shape if sample.arrays else ()
    for size in dict.fromkeys(shape[:1] + shape[-1:]):
        emptied = sample.changed(partial(cut, size=size))
        # An index that is left may now be out of range.
        if not any(array.size and array.dtype == np.int64 for array in emptied.arrays):
            yield emptied


def empty(op: Operator, dtype: DType) -> None:
    """It takes the tensors without elements that its oracle takes."""
    answer = oracle_of(op)
    candidates = [it for sample in _samples(op, dtype) for it in _emptied(sample)]
    known = [(it, expected) for it in candidates if (expected := answer_if_any(answer, it)) is not None]
    if not known:
        raise NotApplicable("its oracle takes no empty tensors")
    for (sample, expected), found in zip(known, computed(sample for sample, _ in known)):
        require_same(sample, found, expected)


def aliasing(op: Operator, dtype: DType) -> None:
    """It changes and shares only what its schema says that it does."""
    for sample in _samples(op, dtype):
        tensors = sample.mapped(asarray)
        with calling(sample):
            results = [it for it in flattened(dispatch(op, (), tensors)) if isinstance(it, Tensor)]
        for declared in op.schema.arguments:
            for given, array in zip(
                flattened(tensors.get(declared.name)), flattened(sample.arguments.get(declared.name))
            ):
                if not isinstance(given, Tensor):
                    continue
                if not declared.type.is_written and "unmarked_writes" not in op.tags:
                    require_values([np.asarray(given)], [array], what=f"{sample}, in {declared.name}", exactly=True)
                if not declared.type.alias and any(_storage_of(it) is _storage_of(given) for it in results):
                    raise Failed(f"{sample}: a result shares the storage of {declared.name}")


def _storage_of(x: Tensor) -> Tensor:
    return alias_of(innermost(x)).base


def _overload(schema: Schema | None) -> Callable[..., Any]:
    if schema is None:
        raise NotApplicable("it has no such form")
    return getattr(getattr(getattr(ops, schema.namespace), schema.name), schema.overload or "default")


def out(op: Operator, dtype: DType) -> None:
    """Its `out` form stores the same values, through a view."""
    form = _overload(forms.out_schema(op))
    for sample in _samples(op, dtype):
        [expected] = computed([sample])
        target = running.strided(np.ones_like(expected[0]))
        with calling(sample):
            if form(**sample.mapped(asarray), out=target) is not target:
                raise Failed("it does not return out")
        require_repeated(sample, read([[target]])[0], expected)


def in_place(op: Operator, dtype: DType) -> None:
    """Its in-place form stores the same values in its first argument, where they fit."""
    form = _overload(forms.in_place_schema(op))
    for sample in _samples(op, dtype):
        [expected] = computed([sample])
        target, *_ = (tensors := sample.mapped(asarray)).values()
        if isinstance(target, Tensor) and type_text(target) == type_text(expected[0]):
            with calling(sample):
                if form(tensors.pop(op.argument_names[0]), **tensors) is not target:
                    raise Failed("it does not return its first argument")
            require_repeated(sample, read([[target]])[0], expected)


def errors(op: Operator, dtype: DType) -> None:
    """Each call among its `errors` raises what the entry says."""
    if not op.errors:
        raise NotApplicable("its entry lists no errors")
    for spec in op.errors:
        sample = sample_from(op, spec, dtype)
        try:
            computed([sample])
        except Exception as error:
            if spec["raises"] not in [kind.__name__ for kind in type(error).__mro__]:
                raise Failed(f"{sample}: raises {error!r}, not {spec['raises']}") from error
        else:
            raise Failed(f"{sample}: raises nothing, not {spec['raises']}")


def each_dtype(op: Operator, dtype: DType) -> None:
    """In another dtype it is right, or raises a TypeError that names the operator and the dtype."""
    usual = map(str, _samples(op, usual_dtype(op)))
    pending = []
    for sample in (it for it, before in zip(_samples(op, dtype), usual) if str(it) != before):
        try:
            pending.append((sample, called(sample)))
        except TypeError as error:
            # Beside a number, a bool is promoted before it is refused.
            names = BY_NAME if dtype.is_bool and "pointwise" in op.tags else [dtype.name]
            if op.name not in str(error) or not any(name in str(error) for name in names):
                raise Failed(f"{sample}: the error must name {op} and {dtype}, and says: {error}") from error
        except Exception:
            # In this dtype the sample may be no valid call, as with a singular matrix or a number out of range.
            if answer_if_any(oracle_of(op), sample) is not None:
                raise
    if not pending:
        raise NotApplicable(f"it takes no {dtype}")
    batch, answer = read([results for _, results in pending]), oracle_of(op)
    compared = [require_right(answer, sample, found, dtype.numpy) for (sample, _), found in zip(pending, batch)]
    if not any(compared):
        raise NotApplicable(f"its oracle has no answer for {dtype}")


CHECKS: list[Check] = [oracle, meta, fused, strided, empty, aliasing, out, in_place, errors, each_dtype]
CHECKS += [gradcheck, vmap, autocast, large_counts, extreme_scalars, hard_points]

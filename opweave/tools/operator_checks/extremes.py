"""The checks at the edges: halves with large counts and extreme scalars, and derivatives at their hard points."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from opweave.frontend.core.dispatcher import asarray, dispatch
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.transforms.autograd.transforms import vjp
from opweave.frontend.transforms.jit import jit
from opweave.frontend.transforms.vmap.mapping import vmap
from opweave.opset.operator import Operator
from opweave.opset.types import dtypes
from opweave.opset.types.dtypes import DType, as_dtype
from opweave.opset.types.promotion import ACCEPTED_KINDS
from opweave.tools.operator_checks.answers import answer_if_any, has_fixed_values, in_dtypes_of
from opweave.tools.operator_checks.derivatives import has_derivative
from opweave.tools.operator_checks.oracles import oracle_of
from opweave.tools.operator_checks.running import Results, called, calling, computed, flattened, read
from opweave.tools.operator_checks.samples import Sample, samples_of
from opweave.tools.operator_checks.transforms import is_mappable
from opweave.tools.operator_checks.verdicts import NotApplicable, require_near, require_values

# Past the largest float16, and far past where a sum of ones stops growing in either half.
_LARGE_COUNT = 70_000
_MOST_ELEMENTS = 1 << 20
_MOST_ENLARGED, _MOST_RESULTS = 4, 16
# Too large and too small for float16, and between two values of either half.
_SCALARS = (1e5, 1e-8, 0.3337)
_INVALID = (TypeError, ValueError, IndexError, OverflowError)


def _float_samples(op: Operator, dtype: DType) -> list[Sample]:
    if not has_fixed_values(op) or dtypes.Kind.FLOAT not in ACCEPTED_KINDS[op.accepts]:
        raise NotApplicable("it has no fixed values on floats")
    return [it for it in samples_of(op, dtype) if any(x.dtype == dtype.numpy for x in it.arrays)]


def _is_valid(sample: Sample) -> bool:
    try:
        called(sample)
    except _INVALID:
        return False
    return True


def _float_results(sample: Sample, *floats: Tensor) -> list[Tensor]:
    """The results that have gradients, with `floats` in place of the sample's."""
    given = iter(floats)
    arguments = sample.mapped(lambda x: next(given).clone() if as_dtype(x.dtype).is_float else asarray(x))
    results = flattened(dispatch(sample.op, (), arguments))[: 1 if "gives_statistics" in sample.op.tags else None]
    return [it for it in results if isinstance(it, Tensor) and it.dtype.is_float]


def _floats(sample: Sample) -> list[Tensor]:
    return [asarray(x) for x in sample.arrays if as_dtype(x.dtype).is_float]


def _pulled(function: Callable[..., list[Tensor]], weigh: Callable[[Any], np.ndarray], *floats: Tensor) -> Results:
    results, pull = vjp(function, *floats)
    return list(pull([asarray(weigh(it.shape), dtype=it.dtype) for it in results]))


def _small_weights(shape: Any) -> np.ndarray:
    """Exact in any dtype, and so small that the sum of many still fits a half."""
    return (np.arange(np.prod(shape, dtype=int)) % 11 + 1).reshape(shape) / 512


def _values_and_gradients(sample: Sample) -> Results:
    results = called(sample)
    if has_derivative(sample.op):
        # Some arguments have no derivative.
        with contextlib.suppress(NotImplementedError), calling(sample):
            results += _pulled(partial(_float_results, sample), _small_weights, *_floats(sample))
    return read([results])[0]


def _enlarged(sample: Sample) -> Iterator[Sample]:
    """Each size in turn is repeated to a large count, wherever it occurs. Floats are positive, lest sums cancel."""

    def repeated(x: np.ndarray, size: int) -> np.ndarray:
        x = np.tile(x, [-(-_LARGE_COUNT // size) if extent == size else 1 for extent in x.shape])
        return np.asarray(abs(x) / 4, x.dtype) if as_dtype(x.dtype).is_float else x

    for size in dict.fromkeys(extent for x in sample.arrays for extent in x.shape[::-1] if extent):
        if all(x.size * (_LARGE_COUNT / size) ** x.shape.count(size) <= _MOST_ELEMENTS for x in sample.arrays):
            large = sample.changed(partial(repeated, size=size))
            with contextlib.suppress(*_INVALID):
                results = called(large)
                if len(results) <= _MOST_RESULTS and all(getattr(it, "size", 1) <= _MOST_ELEMENTS for it in results):
                    read([results])
                    yield large


def large_counts(op: Operator, dtype: DType) -> None:
    """On more halves than a half can count, its results and gradients are those of float32, rounded."""
    if "overwrites" in op.tags or op.name.startswith("aten.index_put"):
        raise NotApplicable("it adds to its operand in place, and rounds each time")
    finite = [it for it in _float_samples(op, dtypes.float16) if all(np.isfinite(x).all() for x in it.arrays)]
    if "pointwise" in op.tags:
        # Its only sums are those in the gradient of an operand that is broadcast.
        finite = [it for it in finite if len({x.shape for x in it.arrays}) > 1]
    samples = list(itertools.islice(itertools.chain.from_iterable(map(_enlarged, finite)), _MOST_ENLARGED))
    if not samples:
        raise NotApplicable("no sample can be enlarged in float16")
    for sample in samples:
        found = _values_and_gradients(sample)
        wide = _values_and_gradients(sample.changed(lambda x: x.astype(np.float32) if x.dtype == np.float16 else x))
        # A derivative may start from the rounded result, and `log_softmax`'s takes the exponential of one near -11.
        require_near(found, in_dtypes_of(found, wide), what=sample, epsilons=16)


def _with_scalars(sample: Sample) -> Iterator[Sample]:
    """Each number in turn is extreme. So is each later operand of a pointwise operator, as a number and of rank 0."""
    for declared in sample.op.schema.arguments[1:]:
        given = sample.arguments.get(declared.name, declared.default)
        values: Sequence[Any] = ()
        if declared.type.base == "Scalar" and given is not None:
            values = _SCALARS
        elif "pointwise" in sample.op.tags and isinstance(given, np.ndarray) and given.dtype != bool:
            values = (*_SCALARS, *(np.asarray(it, np.float32) for it in _SCALARS))
        yield from (Sample(sample.op, sample.arguments | {declared.name: value}) for value in values)


def extreme_scalars(op: Operator, dtype: DType) -> None:
    """Beside halves, a scalar that a half cannot hold is rounded just where its oracle rounds it."""
    firsts = [it for half in (dtypes.float16, dtypes.bfloat16) for it in _float_samples(op, half)[:1]]
    candidates = [it for sample in firsts for it in _with_scalars(sample) if _is_valid(it)]
    if not candidates or op.schema.namespace != "aten" or op.promotion == "logical":
        raise NotApplicable("it takes no scalar beside halves by ATen's rules")
    answer = oracle_of(op)
    known = [(it, expected) for it in candidates if (expected := answer_if_any(answer, it)) is not None]
    if not known:
        raise NotApplicable("its oracle takes no such scalar")
    for (sample, expected), found in zip(known, computed(sample for sample, _ in known)):
        require_near(found, expected, what=sample, epsilons=2)


def _identity(x: np.ndarray) -> np.ndarray:
    return np.broadcast_to(np.eye(*x.shape[-2:]), x.shape) if x.ndim > 1 else np.ones_like(x)


# Zeros; ties and singular matrices; kinks; saturation; repeated singular values.
_HARD_POINTS = (np.zeros_like, np.ones_like, np.round, lambda x: np.round(x) * 400, _identity)


def _weights(shape: Any) -> np.ndarray:
    return np.cos(np.arange(np.prod(shape, dtype=int))).reshape(shape)


def _hard_samples(op: Operator) -> Iterator[Sample]:
    def moved(x: np.ndarray, point: Callable[[np.ndarray], Any]) -> np.ndarray:
        return np.array(point(x), x.dtype) if x.dtype == np.float64 else x

    for sample, point in itertools.product(_float_samples(op, dtypes.float64)[:2], _HARD_POINTS):
        hard = sample.changed(partial(moved, point=point))
        with contextlib.suppress(*_INVALID):
            computed([hard])
            yield hard


def _under_transforms(sample: Sample) -> Iterator[Results]:
    """The gradients plainly, under `jit`, and with `vmap` outside and inside, on a batch of one."""
    function, floats = partial(_float_results, sample), _floats(sample)
    gradients = partial(_pulled, function, _weights)
    yield gradients(*floats)
    if "data_dependent" not in sample.op.tags:
        yield jit(lambda *floats: gradients(*floats))(*floats)
    if is_mappable(sample.op):
        batch = [x[None] for x in floats]
        yield [it[0] for it in vmap(gradients)(*batch)]
        yield [it[0] for it in _pulled(vmap(function), _weights, *batch)]


def hard_points(op: Operator, dtype: DType) -> None:
    """At zeros, ties, saturation and singular matrices, gradients are PyTorch's where those are finite.

    They are the same under `jit` and `vmap`.
    """
    if not has_derivative(op):
        raise NotApplicable("it has no derivative")
    compared = 0
    for sample in _hard_samples(op):
        with contextlib.suppress(NotImplementedError), calling(sample):
            found, *others = read(list(_under_transforms(sample)))
            for other in others:
                require_values(other, found, what=f"{sample}, under jit or vmap")
            if (expected := _gradients_by_pytorch(sample)) is not None:
                known = [np.where(np.isfinite(theirs), theirs, ours) for ours, theirs in zip(found, expected)]
                require_near(found, known, what=f"the gradient of {sample}", epsilons=1 << 29, least=1)
            compared += 1
    if not compared:
        raise NotApplicable("no sample has gradients in float64")


def _gradients_by_pytorch(sample: Sample) -> Results | None:
    if sample.op.oracle is not None or sample.op.schema.namespace != "aten":
        return None
    oracle_of(sample.op)  # which skips the check if PyTorch is missing
    from opweave.tools.operator_checks.oracles import pytorch

    return answer_if_any(partial(pytorch.gradients, weigh=_weights), sample)

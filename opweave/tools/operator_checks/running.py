"""Calls an operator on samples, and reads what it gives."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from opweave.frontend.api.bit_generator import DEFAULT
from opweave.frontend.core.dispatcher import asarray, dispatch
from opweave.frontend.core.storage import evaluate
from opweave.frontend.core.tensor import Tensor
from opweave.tools.operator_checks.samples import Sample

Results = list[Any]
MakeTensor = Callable[[np.ndarray], Tensor]


def flattened(results: Any) -> Results:
    if isinstance(results, tuple | list):
        return [leaf for item in results for leaf in flattened(item)]
    return [results]


@contextmanager
def calling(sample: Sample) -> Iterator[None]:
    """An error in this block names the sample, and random numbers in it are always the same."""
    state, DEFAULT.state = DEFAULT.state, (0, 0)
    try:
        yield
    except Exception as error:
        error.add_note(f"in {sample}")
        raise
    finally:
        DEFAULT.state = state


def called(sample: Sample, make_tensor: MakeTensor = asarray) -> Results:
    """The results, still pending."""
    with calling(sample):
        return flattened(dispatch(sample.op, (), sample.mapped(make_tensor)))


def read(batch: Sequence[Results]) -> list[Results]:
    """With arrays for tensors. One evaluation serves the whole batch, since each may cost a compilation."""
    evaluate([it for results in batch for it in results if isinstance(it, Tensor)])
    return [[np.asarray(it) if isinstance(it, Tensor) else it for it in results] for results in batch]


def computed(samples: Iterable[Sample], make_tensor: MakeTensor = asarray) -> list[Results]:
    return read([called(sample, make_tensor) for sample in samples])


def strided(array: np.ndarray) -> Tensor:
    """The same values at an offset, with gaps, and with the axes in the opposite order in memory."""
    spread = np.ones([2 * extent + 1 for extent in array.shape[::-1]] + [2], array.dtype)
    places: tuple[slice | int, ...] = (*[slice(1, None, 2)] * array.ndim, 1)
    spread[places] = array.T
    return asarray(spread)[places].permute(tuple(reversed(range(array.ndim))))

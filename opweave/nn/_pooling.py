"""Pooling. The functions for one, two and three axes differ only in the operator that they call."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from opweave.frontend.core.arguments import names_errors
from opweave.frontend.core.dispatcher import as_tensor, call
from opweave.frontend.core.tensor import Tensor


def named_for_rank(function: Callable[..., Any], rank: int) -> Callable[..., Any]:
    function.__name__ = function.__qualname__ = f"{function.__name__}{rank}d"
    return names_errors(function)


def _avg_pool(rank: int) -> Callable[..., Tensor]:
    def avg_pool(
        input: Tensor,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Tensor:
        """The mean of each window. By default the windows lie side by side."""
        options = {} if divisor_override is None else {"divisor_override": divisor_override}
        geometry = (kernel_size, () if stride is None else stride, padding, ceil_mode)
        return call(f"aten.avg_pool{rank}d", input, *geometry, count_include_pad, **options)

    return named_for_rank(avg_pool, rank)


def _max_pool(rank: int) -> Callable[..., Any]:
    def max_pool(
        input: Tensor,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Any:
        """The largest of each window, and if asked its position in the flattened image."""
        geometry = (kernel_size, () if stride is None else stride, padding, dilation, ceil_mode)
        results = call(f"aten.max_pool{rank}d_with_indices", input, *geometry)
        return results if return_indices else results[0]

    return named_for_rank(max_pool, rank)


def _sizes(x: Tensor, sizes: Any) -> Any:
    """None keeps an axis as it is."""
    if not isinstance(sizes, tuple | list) or len(sizes) > x.ndim:
        return sizes
    return [x.shape[axis] if size is None else size for axis, size in enumerate(sizes, -len(sizes))]


def _adaptive_avg_pool(rank: int) -> Callable[..., Tensor]:
    def adaptive_avg_pool(input: Tensor, output_size: Any) -> Tensor:
        """The means of as many windows as `output_size` says."""
        x = as_tensor(input)
        return call(f"aten.{'_' * (rank > 1)}adaptive_avg_pool{rank}d", x, _sizes(x, output_size))

    return named_for_rank(adaptive_avg_pool, rank)


def _adaptive_max_pool(rank: int) -> Callable[..., Any]:
    def adaptive_max_pool(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
        """The largest of as many windows as `output_size` says, and if asked their positions."""
        x = as_tensor(input)
        results = call(f"aten.adaptive_max_pool{rank}d", x, _sizes(x, output_size))
        return results if return_indices else results[0]

    return named_for_rank(adaptive_max_pool, rank)


avg_pool1d, avg_pool2d, avg_pool3d = map(_avg_pool, (1, 2, 3))
max_pool1d, max_pool2d, max_pool3d = map(_max_pool, (1, 2, 3))
adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d = map(_adaptive_avg_pool, (1, 2, 3))
adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d = map(_adaptive_max_pool, (1, 2, 3))

"""Functions that change the size of an image."""

from __future__ import annotations

import math
from typing import Any

from opweave.frontend.composites.layers.pads import continued
from opweave.frontend.core.arguments import as_integers, as_number, names_errors
from opweave.frontend.core.dispatcher import as_tensor, call
from opweave.frontend.core.tensor import Tensor
from opweave.opset.rules.shape_rules import check_choice

# For each mode, its operator by the number of axes that it resizes.
_RESIZERS = {
    "nearest": {rank: f"aten.upsample_nearest{rank}d.vec" for rank in (1, 2, 3)},
    "nearest-exact": {rank: f"aten._upsample_nearest_exact{rank}d.vec" for rank in (1, 2, 3)},
    "area": {1: "aten.adaptive_avg_pool1d", 2: "aten._adaptive_avg_pool2d", 3: "aten._adaptive_avg_pool3d"},
    "linear": {1: "aten.upsample_linear1d.vec"},
    "bilinear": {2: "aten.upsample_bilinear2d.vec"},
    "bicubic": {2: "aten.upsample_bicubic2d.vec"},
    "trilinear": {3: "aten.upsample_trilinear3d.vec"},
}
_SAMPLING_MODES = ("bilinear", "nearest", "bicubic")
_PADDING_MODES = ("zeros", "border", "reflection")


def _for_each_axis(value: Any, rank: int) -> list[Any] | None:
    if value is None:
        return None
    values = value if isinstance(value, tuple | list) else [value] * rank
    if len(values) != rank:
        raise ValueError(f"expected a number for each of {rank} axes, not {value}")
    return list(map(as_number, values))


@names_errors
def interpolate(
    input: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """The axes after the batch and the channels, resized to `size` or by `scale_factor`."""
    x = as_tensor(input)
    check_choice("mode", mode, tuple(_RESIZERS))
    if (name := _RESIZERS[mode].get(x.ndim - 2)) is None:
        raise ValueError(f"the mode {mode!r} does not take the shape {x.shape}")
    if antialias:
        raise NotImplementedError("interpolate: antialias is not supported")
    sizes, factors = _for_each_axis(size, x.ndim - 2), _for_each_axis(scale_factor, x.ndim - 2)
    if (sizes is None) == (factors is None):
        raise ValueError("needs either a size or a scale_factor")
    if factors and (recompute_scale_factor or mode == "area"):
        sizes, factors = [math.floor(extent * factor) for extent, factor in zip(x.shape[2:], factors)], None
    if mode.endswith(("linear", "cubic")):
        return call(name, x, sizes, bool(align_corners), factors)
    if align_corners is not None:
        raise ValueError(f"align_corners does not apply to the mode {mode!r}")
    return call(name, x, sizes) if mode == "area" else call(name, x, sizes, factors)


@names_errors
def grid_sample(
    input: Tensor, grid: Tensor, mode: str = "bilinear", padding_mode: str = "zeros", align_corners: bool | None = None
) -> Tensor:
    """Images read at the points `(x, y)` of a grid, in which -1 and 1 are their edges."""
    check_choice("mode", mode, _SAMPLING_MODES)
    check_choice("padding_mode", padding_mode, _PADDING_MODES)
    modes = _SAMPLING_MODES.index(mode), _PADDING_MODES.index(padding_mode)
    return call("aten.grid_sampler_2d", input, grid, *modes, bool(align_corners))


@names_errors
def pad(input: Tensor, pad: Any, mode: str = "constant", value: float | None = None) -> Tensor:
    """A border of these widths, in pairs from the last axis backwards. A negative width cuts."""
    check_choice("mode", mode, ("constant", "reflect", "replicate", "circular"))
    if mode == "constant":
        return call("aten.constant_pad_nd", input, pad, 0 if value is None else value)
    if value:
        raise ValueError(f"a value does not apply to the mode {mode!r}")
    x, widths = as_tensor(input), as_integers(pad)
    if len(widths) not in (2, 4, 6):
        raise ValueError(f"the mode {mode!r} needs 2, 4 or 6 widths, not {widths}")
    rank = len(widths) // 2
    if mode != "circular":
        return call(f"aten.{'reflection' if mode == 'reflect' else 'replication'}_pad{rank}d", x, widths)
    cut = call("aten.constant_pad_nd", x, [min(width, 0) for width in widths])
    return continued("wrap", rank, cut, tuple(max(width, 0) for width in widths))

"""Keeps the special cases of eager `interpolate`, which the formula that PyTorch traces in its place does not have.

That formula is applied before any back end's decompositions, so the call is replaced in Dynamo's graph.
"""

from __future__ import annotations

from typing import Any

import torch
from torch.fx import GraphModule
from torch.nn import functional

from opweave.frontend.composites.layers.resampling import snaps


def _interpolate(
    input: torch.Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> torch.Tensor:
    if scale_factor is not None and not antialias and (mode == "nearest" or mode.endswith("linear")):
        extents = input.shape[2:]
        factors = scale_factor if isinstance(scale_factor, tuple | list) else [scale_factor] * len(extents)
        sizes = [torch.sym_int(extent * factor) for extent, factor in zip(extents, factors)]

        def applied(factor: Any, extent: Any, new: Any) -> Any:
            # A whole factor is left alone first, since each comparison of dynamic sizes is a guard.
            if isinstance(factor, int | float) and factor % 1 == 0:
                return factor
            whole = 1.0 if new == extent else 2.0 if mode == "nearest" and new == 2 * extent else None
            if whole and (mode != "nearest" or snaps(input.shape[1], sizes, input.movedim(1, -1).is_contiguous())):
                return whole
            return factor

        scale_factor = list(map(applied, factors, extents, sizes))
    return functional.interpolate(input, size, scale_factor, mode, align_corners, recompute_scale_factor, antialias)


def keep_special_cases(module: GraphModule) -> None:
    for part in module.modules():
        if isinstance(part, GraphModule):
            calls = [node for node in part.graph.nodes if node.target is functional.interpolate]
            for node in calls:
                node.target = _interpolate
            if calls:
                part.recompile()

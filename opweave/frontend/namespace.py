"""Gathers the public names of the package."""

from __future__ import annotations

import dataclasses
import inspect
import math
from typing import Any

from opweave.frontend import methods
from opweave.frontend.api import (
    complex_parts,
    contractions,
    creation,
    data_types,
    differences,
    functions,
    manipulation,
    padding,
    searching,
    selecting,
    sets,
    sorting,
    tiling,
)
from opweave.frontend.api.inspection import NamespaceInfo
from opweave.opset.types import dtypes
from opweave.runtime.memory.buffers import collect, heaps, release_cache
from opweave.runtime.stats import counters

_COMPOSED = (complex_parts, contractions, differences, padding, tiling, searching, sets, sorting)


def stats() -> dict[str, int]:
    """Counters of what the runtime has done in this process, such as `kernels_launched` and `graphs_compiled`."""
    collect()
    return dataclasses.asdict(counters)


def empty_cache() -> None:
    """Give back the freed memory that is kept for reuse, on the host and on each device, so that others can have it."""
    release_cache(0)
    for heap in list(heaps.values()):
        heap.release_cache()


def array_api_names() -> dict[str, Any]:
    methods.install()
    written = {
        name: function
        for module in (creation, data_types, manipulation, selecting, *_COMPOSED)
        for name, function in vars(module).items()
        if inspect.isfunction(function) and function.__module__ == module.__name__ and name[0] != "_"
    }
    constants = {"e": math.e, "inf": math.inf, "nan": math.nan, "newaxis": None, "pi": math.pi}
    special = {"clip": functions.clip, "positive": functions.positive, "__array_namespace_info__": NamespaceInfo}
    return {**functions.declared_functions(), **written, **special, **constants, **dtypes.BY_NAME}

"""Eager array code, run as fused, vectorised, threaded kernels. The namespace follows the Python Array API."""

import os as _os
from importlib import import_module as _import_module
from typing import TYPE_CHECKING, Any

from opweave.frontend.conversion import asarray
from opweave.frontend.dlpack import from_dlpack
from opweave.frontend.jit import jit
from opweave.frontend.namespace import array_api_names, stats
from opweave.frontend.ops import ops
from opweave.frontend.storage import evaluate
from opweave.frontend.tensor import Tensor
from opweave.runtime.settings import context

if TYPE_CHECKING:
    from collections.abc import Callable

    from opweave.tools.explain.profile import Profile
    from opweave.tools.export import ExportedFunction

__version__ = "0.1.0"

_names = array_api_names()
globals().update(_names)
__all__ = ["Tensor", "asarray", "context", "evaluate", "export", "from_dlpack", "jit", "load", "ops", "stats"]
__all__ += ["profile", *sorted(_names)]


def export(function: "Callable[..., Any]", /, *args: Any, **kwargs: Any) -> "ExportedFunction":
    """Record a function at the dtypes and shapes of these arguments. `.save(path)` then writes it to a file."""
    from opweave.tools import export as exporting

    return exporting.export(function, *args, **kwargs)


def load(path: str | _os.PathLike[str]) -> "Callable[..., Any]":
    """The function in a `.ow` file. Each of its ops is checked, and no code from the file is run."""
    from opweave.tools import export as exporting

    return exporting.load(path)


def profile() -> "Profile":
    """Time and explain the ops that are called in a `with` block: `with ow.profile() as p: ...`, then `print(p)`."""
    from opweave.tools.explain.profile import Profile

    return Profile()


if _stages := _os.environ.get("OPWEAVE_DUMP"):
    from opweave.tools.dump import dump_to_stderr as _dump_to_stderr

    _dump_to_stderr(_stages)


def __getattr__(name: str) -> Any:
    # Imported on first use, so that programs without it start no slower.
    if name == "nn":
        return _import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

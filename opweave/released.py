"""Keeps the module paths of earlier releases importable. Their pickles name them, and one was documented."""

from __future__ import annotations

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_API = "complex_parts contractions creation data_types differences functions inspection library manipulation ops "
_API += "padding searching selecting sets sorting bit_generator linalg"
# From the old path to the new one, below `opweave`. What was inside a package has moved with it.
_MOVED = {
    "frontend.vmap.transform": "frontend.transforms.vmap.mapping",
    **{f"frontend.linalg.{name}": "frontend.api.linalg" for name in ("factorisations", "norms", "products", "solvers")},
    **{f"frontend.{name}": f"frontend.api.{name}" for name in _API.split()},
    **{f"frontend.{name}": f"frontend.transforms.{name}" for name in ("autocast", "autograd", "vmap")},
    **{f"frontend.{name}": f"frontend.kinds.{name}" for name in ("nested", "quantized", "sharded", "sparse")},
    **{f"frontend.{name}": f"frontend.core.{name}" for name in ("storage", "tensor")},
    "frontend.conversion": "frontend.interop.dlpack",
    "frontend.dlpack": "frontend.interop.dlpack",
    "frontend.jit": "frontend.transforms.jit",
    "frontend.repeating": "frontend.api.tiling",
    "opset.dtypes": "opset.types.dtypes",
    "backends.cuda.sim": "testing.ptx",
}


def _new_path(path: str) -> str | None:
    package, _, inside = path.partition(".")
    if package == "opweave":
        for old, new in _MOVED.items():
            if inside == old or inside.startswith(f"{old}."):
                return f"opweave.{new}{inside.removeprefix(old)}"
    return None


class _Finder:
    """An old module is empty, and looks each name up in the new one, or else in `opweave` itself."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if _new_path(name) else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        homes = import_module(str(_new_path(module.__name__))), sys.modules["opweave"]
        vars(module)["__getattr__"] = lambda name: getattr(homes[not hasattr(homes[0], name)], name)
        vars(module)["__all__"] = getattr(homes[0], "__all__", [])


def install() -> None:
    sys.meta_path.append(_Finder())

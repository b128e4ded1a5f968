"""What the formulas in opset.yaml can name. Those that are too long for a line are functions in these modules."""

from __future__ import annotations

import math
import re
from importlib import import_module
from typing import Any

from opweave.frontend.composites.operands import widened
from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.transforms.autograd.variables import zeros

_MODULES = re.compile(r"\b(attention|fourier|layers|linalg|moves|places|pointwise|products|reductions)\.")
# Attention's formula calls `vjp`, so it lies above the rules that import this package.
_PATHS = {"attention": "..attention"}


def where(condition: Tensor, chosen: Any, otherwise: Any) -> Tensor:
    return call("aten.where.self", condition, chosen, otherwise)


def type_of(x: Any) -> Any:
    """A tensor that a formula names only in this way, or by its shape or dtype, is not saved."""
    return tuple(map(type_of, x)) if type(x) is tuple else x._type if type(x) is Tensor else x


def names_for(formula: str) -> dict[str, Any]:
    modules = {name: import_module(_PATHS.get(name, f".{name}"), __name__) for name in _MODULES.findall(formula)}
    return {"math": math, **{it.__name__: it for it in (call, type_of, where, widened, zeros)}, **modules}

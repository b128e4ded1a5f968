"""Takes complex tensors apart into real ones, and puts them together again."""

from __future__ import annotations

from typing import Any, NamedTuple

from opweave.frontend.core import storage
from opweave.frontend.core.complex_layout import is_interleaved, viewing
from opweave.frontend.core.dispatcher import call
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.core.wrappers import details_of, inner, is_plain_base
from opweave.opset.registry import OPERATORS
from opweave.opset.rules.shape_rules import broadcast_shapes
from opweave.opset.types.dtypes import DType
from opweave.runtime.graph.evaluation import is_under_way, lock

_PAIR = OPERATORS["opweave.pair"]


class Parts(NamedTuple):
    """Real tensors that are only to be read, and that broadcast against each other."""

    re: Tensor
    im: Tensor


def is_complex(x: Any) -> bool:
    return type(x) is complex or (type(x) is Tensor and x.dtype.is_complex)


def stored_pairs(z: Tensor) -> Tensor:
    """The view that writes go through. For a conjugate its imaginary parts have the other sign."""
    return inner(z)


def is_conjugate(z: Tensor) -> bool:
    return z.dtype.is_complex and details_of(z)


def from_pairs(pairs: Tensor) -> Tensor:
    """The complex tensor for a new result, however that is laid out."""
    return viewing(pairs if is_interleaved(pairs) else pairs.contiguous())


def from_parts(re: Tensor, im: Tensor) -> Tensor:
    if re.shape != im.shape:
        shape = broadcast_shapes(re.shape, im.shape)
        re, im = (part if part.shape == shape else part.expand(shape) for part in (re, im))
    return viewing(call("opweave.pair", re, im))


def parts(z: Tensor) -> Parts:
    pairs = stored_pairs(z)
    re, im = _paired(pairs) or (call("aten.select.int", pairs, -1, index) for index in (0, 1))
    return Parts(re, -im if is_conjugate(z) else im)


def _paired(pairs: Tensor) -> tuple[Tensor, ...]:
    """The operands of a pairing that has not run. A chain of operators that reads these interleaves only its end."""
    if not is_plain_base(pairs):
        return ()
    node = storage.version(pairs)
    with lock:
        is_pair = getattr(node.call, "op", None) is _PAIR and not is_under_way(node)
        return tuple(map(storage.new_base, node.args)) if is_pair else ()


def real_in(x: Any, dtype: DType, device: str) -> Tensor:
    """A real tensor or number, in the dtype of the parts of `dtype`."""
    if type(x) is Tensor:
        return x if x.dtype is dtype.real else call("aten._to_copy", x, dtype=dtype.real)
    return call("aten.full", (), x, dtype=dtype.real, device=device)


def parts_in(x: Any, dtype: DType, device: str) -> Parts:
    """The parts of any tensor or number, as if it had the complex `dtype`."""
    if type(x) is complex:
        return Parts(real_in(x.real, dtype, device), real_in(x.imag, dtype, device))
    if is_complex(x):
        return Parts(*(real_in(part, dtype, device) for part in parts(x)))
    re = real_in(x, dtype, device)
    return Parts(re, call("aten.full", re.shape, 0, dtype=re.dtype, device=re.device))


def pairs_in(x: Tensor, dtype: DType, conjugate: bool = False) -> Tensor:
    """Pairs, only to be read, that hold any tensor in the complex `dtype`, or that hold its conjugate."""
    if x.dtype is dtype and is_conjugate(x) == conjugate:
        return stored_pairs(x)
    re, im = parts_in(x, dtype, x.device)
    return stored_pairs(from_parts(re, -im if conjugate else im))

"""Gives `Tensor` its methods and operators: those that opset.yaml declares, and Python's and NumPy's protocols."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from opweave.backends import check_device
from opweave.backends.meta import META
from opweave.frontend.api import complex_parts, data_types, functions, indexing, manipulation, sorting
from opweave.frontend.core import conversion, dispatcher, entry_points, writes
from opweave.frontend.core.arguments import as_integer, as_integers, is_operand, public
from opweave.frontend.core.call_cache import memoised
from opweave.frontend.core.conversion import snapshot
from opweave.frontend.core.dispatcher import call, dispatch
from opweave.frontend.core.keys import has_values
from opweave.frontend.core.tensor import Tensor, is_wrapped
from opweave.frontend.core.wrappers import key_of
from opweave.frontend.gradient_methods import GradientMethods
from opweave.frontend.interop import dlpack
from opweave.frontend.interop.numpy_protocols import array_function, array_ufunc
from opweave.opset.operator import Operator
from opweave.opset.registry import OPERATORS
from opweave.opset.rules.shape_rules import normal_axis
from opweave.runtime.settings import active


def is_like_function(op: Operator) -> bool:
    """Whether its method takes what its function does. If not, it takes what its schema says."""
    return "reduction" in op.tags or len(op.argument_names) == op.schema.positional_count <= 2


def declared_methods(op: Operator) -> Iterator[tuple[str, Callable[..., Any]]]:
    for name, method, form in _forms(op):
        yield name, functions.named(method, name, op, form)


def _forms(op: Operator) -> Iterator[tuple[str, Callable[..., Any], str]]:
    """Each method with its name, and what its docstring adds to the operator's."""
    in_place = "In place: the result is written to this tensor."
    for name in op.method:
        method = functions.function_for(op) if is_like_function(op) else _with_schema_signature(op)
        yield name, method, ""
        if "pointwise" in op.tags:
            yield f"{name}_", entry_points.augmented(op, f"{name}_", method), in_place
    if op.operator and op.schema.positional_count == 1:
        yield f"__{op.operator}__", entry_points.unary(op), ""
    elif op.operator:
        forward = entry_points.binary(op, declines=True)
        yield f"__{op.operator}__", forward, ""
        if op.promotion != "compare":
            reflected = entry_points.binary(op, reflected=True, declines=True)
            yield f"__r{op.operator}__", reflected, "This tensor is the second operand."
            yield f"__i{op.operator}__", entry_points.augmented(op, op.name, forward), in_place


def _with_schema_signature(op: Operator) -> Callable[..., Tensor]:
    return lambda *args, **kwargs: dispatch(op, args, kwargs)


def _unpacked(sizes: tuple[Any, ...]) -> Any:
    """Methods take `x.reshape(2, 3)` as well as `x.reshape((2, 3))`."""
    return sizes[0] if len(sizes) == 1 else sizes


def _element(x: Tensor, target: str) -> Any:
    if x.size != 1:
        error = ValueError if target == "bool" else TypeError
        raise error(f"only a tensor of one element converts to {target}, and the shape is {x.shape}")
    return conversion.as_number(x)


class _Methods(GradientMethods):
    """What `Tensor` has besides its properties and the declared methods."""

    index_put_ = indexing.index_put
    __getitem__ = indexing.get_item
    __setitem__ = indexing.set_item
    __pos__ = functions.positive
    __hash__ = object.__hash__
    astype = data_types.astype
    clip = functions.clip
    squeeze = manipulation.squeeze
    unsqueeze = manipulation.expand_dims
    flip = manipulation.flip
    argsort = sorting.argsort
    median = sorting.median
    topk = sorting.topk
    conj = conjugate = complex_parts.conj
    angle = complex_parts.angle
    real = property(complex_parts.real, lambda self, value: writes.write(complex_parts.real(self), value))
    imag = property(complex_parts.imag, lambda self, value: writes.write(call("aten.imag", self), value))
    mT = property(manipulation.matrix_transpose)

    @property
    @memoised
    def T(self: Any) -> Tensor:
        """A view with the axes in reverse order."""
        return call("aten.permute", self, range(self.ndim)[::-1])

    @memoised
    def reshape(self: Any, *shape: Any) -> Tensor:
        """The elements in another shape, in which one size may be -1. It is a view where it can be."""
        return manipulation.reshape(self, _unpacked(shape))

    @public
    def flatten(self: Any, start_dim: int = 0, end_dim: int = -1) -> Tensor:
        """A range of axes merged into one. As in PyTorch, and unlike in NumPy, it is a view where it can be."""
        shape = self.shape or (1,)
        first, last = (normal_axis(as_integer(axis), len(shape)) for axis in (start_dim, end_dim))
        if first > last:
            raise ValueError(f"axis {start_dim} comes after axis {end_dim}")
        return self.reshape((*shape[:first], math.prod(shape[first : last + 1]), *shape[last + 1 :]))

    def ravel(self: Any) -> Tensor:
        """The elements along one axis, in row-major order. It is a view if this tensor is contiguous."""
        return self.contiguous().reshape(-1)

    def view(self: Any, *shape: Any) -> Tensor:
        """A view in another shape, in which one size may be -1. It raises if that would need a copy."""
        return manipulation.reshape(self, _unpacked(shape), copy=False)

    @public
    def transpose(self: Any, *axes: Any) -> Tensor:
        """Two separate axes are swapped, as in PyTorch. Anything else is an order of all axes, as in NumPy."""
        if len(axes) == 2:
            return self.swapaxes(*axes)
        order = _unpacked(axes) if axes else None
        return self.T if order is None else self.permute(as_integers(order))

    def permute(self: Any, *axes: Any) -> Tensor:
        """A view with the axes in the given order."""
        return call("aten.permute", self, _unpacked(axes))

    def expand(self: Any, *shape: Any) -> Tensor:
        """A view that is broadcast to a shape, in which -1 keeps the size of an axis."""
        return call("aten.expand", self, _unpacked(shape))

    @memoised
    @public
    def swapaxes(self: Any, first: int, second: int) -> Tensor:
        """A view with two axes swapped."""
        order = list(range(self.ndim))
        first, second = normal_axis(first, self.ndim), normal_axis(second, self.ndim)
        order[first], order[second] = second, first
        return call("aten.permute", self, order)

    @public
    def sort(self: Any, axis: int = -1, descending: bool = False, *, stable: bool = True) -> sorting.Ranked:
        """The values in order and their positions, as in PyTorch. Unlike NumPy's method it changes nothing."""
        return sorting.Ranked(*call("aten.sort", self, axis, descending))

    def clone(self: Any) -> Tensor:
        """A copy with storage of its own. Gradients flow back through it."""
        return call("aten.clone", self)

    copy = clone

    def __copy__(self: Any) -> Tensor:
        """A leaf's copy is a leaf of its own."""
        if not (self.requires_grad and self.is_leaf):
            return self.clone()
        leaf = self.detach().clone().requires_grad_()
        leaf.grad = None if self.grad is None else self.grad.detach().clone()
        return leaf

    def __deepcopy__(self: Any, memo: Any) -> Tensor:
        return self.__copy__()

    def __reduce__(self: Any) -> tuple[Any, ...]:
        flags = [(None, {"requires_grad": True})] * self.requires_grad
        return partial(dlpack.asarray, device=self.device), (snapshot(self),), *flags

    def contiguous(self: Any) -> Tensor:
        """This tensor if it is row-major without gaps, and otherwise a copy that is."""
        return self if self.is_contiguous() else call("aten.clone", self, memory_format="contiguous_format")

    def copy_(self: Any, value: Any) -> Tensor:
        """Write a number or a tensor, broadcast to this shape, to every element. It returns this tensor."""
        writes.write(self, value)
        return self

    fill_ = copy_

    def zero_(self: Any) -> Tensor:
        """Write zero to every element. It returns this tensor."""
        return self.copy_(0)

    def numel(self: Any) -> int:
        """The number of elements."""
        return self.size

    def numpy(self: Any) -> np.ndarray:
        """The values as a read-only NumPy array, which later writes to this tensor do not change."""
        return snapshot(self)

    def to_device(self: Any, device: str, /, *, stream: None = None) -> Tensor:
        """A copy on another device, or this tensor if it is there already."""
        is_other_kind = is_wrapped(self) and check_device(device) != self.device
        if is_other_kind and (moved := key_of(self).moved(self, device)) is not None:
            return moved
        if self.requires_grad and check_device(device) != self.device:
            from opweave.frontend.transforms.autograd.transfers import Moved

            return Moved.apply(self, device)
        if device == META != self.device:
            return call("aten.full", self.shape, 0, dtype=self.dtype, device=META)
        return self if check_device(device) == self.device else dispatcher.asarray(snapshot(self), device=device)

    def item(self: Any) -> Any:
        """The only element, as a Python number."""
        return _element(self, "a Python number")

    def tolist(self: Any) -> Any:
        """The values as nested lists of Python numbers, or as one number at rank 0."""
        return snapshot(self).tolist()

    def __bool__(self: Any) -> bool:
        return bool(_element(self, "bool"))

    def __int__(self: Any) -> int:
        return int(_element(self, "int"))

    def __float__(self: Any) -> float:
        return float(_element(self, "float"))

    def __complex__(self: Any) -> complex:
        return complex(_element(self, "complex"))

    def __round__(self: Any, digits: int | None = None) -> Any:
        return round(_element(self, "a Python number"), digits)

    def __floor__(self: Any) -> int:
        return math.floor(_element(self, "int"))

    def __ceil__(self: Any) -> int:
        return math.ceil(_element(self, "int"))

    __trunc__ = __int__

    def __divmod__(self: Any, other: Any) -> Any:
        return (self // other, self % other) if is_operand(other) else NotImplemented

    def __rdivmod__(self: Any, other: Any) -> Any:
        return (self.__rfloordiv__(other), self.__rmod__(other)) if is_operand(other) else NotImplemented

    def __index__(self: Any) -> int:
        if not self.dtype.is_integer or self.ndim:
            raise TypeError(f"only an integer tensor of rank 0 is an index, not {self.dtype} of shape {self.shape}")
        return int(self)

    def __len__(self: Any) -> int:
        if not self.ndim:
            raise TypeError("a tensor of rank 0 has no length")
        return self.shape[0]

    def __contains__(self: Any, value: Any) -> bool:
        matches = self == value
        return isinstance(matches, Tensor) and bool(matches.any())

    def __iter__(self: Any) -> Iterator[Tensor]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self: Any) -> str:
        device = "" if self.device == "cpu" else f", device={self.device!r}"
        if summary := is_wrapped(self) and key_of(self).summary(self):
            return f"Tensor(<{summary}>, shape={self.shape}, dtype={self.dtype}{device})"
        if active.get().tracer or self.device == META or not has_values(self):
            values = "..." if self.device == META else "<traced>" if has_values(self) else "<mapped>"
            return f"Tensor({values}, shape={self.shape}, dtype={self.dtype}{device})"
        values = np.array2string(snapshot(self), separator=", ", prefix="Tensor(")
        shape = f", shape={self.shape}" if not 0 < self.size <= np.get_printoptions()["threshold"] else ""
        return f"Tensor({values}{shape}, dtype={self.dtype}{device})"

    def __format__(self: Any, spec: str) -> str:
        if spec:
            return format(self.item(), spec)
        # So that f"{loss}" is the number, as it is in NumPy and PyTorch.
        return repr(self) if self.ndim or active.get().tracer or not has_values(self) else str(snapshot(self))

    def __array__(self: Any, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        array = snapshot(self)
        return array if dtype is None and not copy else np.array(array, dtype, copy=copy)

    __array_ufunc__ = array_ufunc
    __array_function__ = array_function

    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any:
        if api_version not in (None, "2021.12", "2022.12", "2023.12", "2024.12", "2025.12"):
            raise ValueError(f"the Array API's version {api_version!r} is not supported; the latest here is 2025.12")
        return sys.modules["opweave"]

    __dlpack__ = dlpack.to_capsule
    __dlpack_device__ = dlpack.device_of


def written_members() -> dict[str, Any]:
    return {
        name: it
        for name, it in (vars(GradientMethods) | vars(_Methods)).items()
        if isinstance(it, property) or callable(it)
    }


def install() -> None:
    for op in OPERATORS.with_public_names():
        for name, method in declared_methods(op):
            setattr(Tensor, name, method)
    for name, member in written_members().items():
        setattr(Tensor, name, member)

# Written by tools/generate.py. Do not edit it.
# ruff: noqa: E501, RUF100

import collections.abc
from typing import Any, TypeAlias

import numpy
from numpy.typing import ArrayLike

import opweave.frontend.api.sorting
from opweave.frontend.core.tensor import Tensor

Operand: TypeAlias = Tensor | complex | ArrayLike

class TensorMethods:
    @property
    def T(self) -> Tensor: ...
    def __abs__(self, /) -> Tensor:
        """The absolute value of each element, which for a complex number is its magnitude. Calls `aten.abs`."""
    def __add__(self, other: Operand, /) -> Tensor:
        """The sum of two operands, element by element. Calls `aten.add.Tensor`."""
    def __and__(self, other: Operand, /) -> Tensor:
        """The bits that are set in both operands, element by element. Calls `aten.bitwise_and.Tensor`."""
    def __array__(self, dtype: Any = ..., copy: bool | None = ...) -> numpy.ndarray: ...
    def __array_function__(
        self,
        function: Any,
        types: collections.abc.Collection[Any],
        args: collections.abc.Sequence[Any],
        kwargs: collections.abc.Mapping[str, Any],
    ) -> Any: ...
    def __array_namespace__(self, /, *, api_version: str | None = ...) -> Any: ...
    def __array_ufunc__(self, ufunc: numpy.ufunc, method: str, *operands: Any, **options: Any) -> Any: ...
    def __bool__(self) -> bool: ...
    def __ceil__(self) -> int: ...
    def __complex__(self) -> complex: ...
    def __contains__(self, value: Any) -> bool: ...
    def __copy__(self) -> Tensor: ...
    def __deepcopy__(self, memo: Any) -> Tensor: ...
    def __divmod__(self, other: Any) -> Any: ...
    def __dlpack__(
        self,
        /,
        *,
        stream: int | None = ...,
        max_version: tuple[int, int] | None = ...,
        dl_device: tuple[int, int] | None = ...,
        copy: bool | None = ...,
    ) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...
    def __eq__(self, other: Operand, /) -> Tensor:  # type: ignore[override]
        """Whether two operands are equal, element by element. Calls `aten.eq.Tensor`."""
    def __float__(self) -> float: ...
    def __floor__(self) -> int: ...
    def __floordiv__(self, other: Operand, /) -> Tensor:
        """The first operand divided by the second and rounded down, element by element. Calls `aten.floor_divide`."""
    def __format__(self, spec: str) -> str: ...
    def __ge__(self, other: Operand, /) -> Tensor:
        """Whether the first operand is greater than or equal to the second, element by element. Calls `aten.ge.Tensor`."""
    def __getitem__(self, key: Any) -> Tensor: ...
    def __gt__(self, other: Operand, /) -> Tensor:
        """Whether the first operand is greater than the second, element by element. Calls `aten.gt.Tensor`."""
    def __hash__(self) -> int: ...
    def __iadd__(self, other: Operand, /) -> Tensor:
        """The sum of two operands, element by element. In place: the result is written to this tensor. Calls `aten.add.Tensor`."""
    def __iand__(self, other: Operand, /) -> Tensor:
        """The bits that are set in both operands, element by element. In place: the result is written to this tensor. Calls `aten.bitwise_and.Tensor`."""
    def __ifloordiv__(self, other: Operand, /) -> Tensor:
        """The first operand divided by the second and rounded down, element by element. In place: the result is written to this tensor. Calls `aten.floor_divide`."""
    def __ilshift__(self, other: Operand, /) -> Tensor:
        """Each element of the first operand shifted left by as many bits as the second says. In place: the result is written to this tensor. Calls `aten.bitwise_left_shift.Tensor`."""
    def __imatmul__(self, other: Operand, /) -> Tensor:
        """The matrix product over the last two axes, where the others broadcast and an operand of rank 1 is a vector. In place: the result is written to this tensor. Calls `aten.matmul`."""
    def __imod__(self, other: Operand, /) -> Tensor:
        """The remainder of each division, with the sign of the divisor, as for Python's `%`. In place: the result is written to this tensor. Calls `aten.remainder.Tensor`."""
    def __imul__(self, other: Operand, /) -> Tensor:
        """The product of two operands, element by element. In place: the result is written to this tensor. Calls `aten.mul.Tensor`."""
    def __index__(self) -> int: ...
    def __int__(self) -> int: ...
    def __invert__(self, /) -> Tensor:
        """Each integer with all its bits flipped, or each bool negated. Calls `aten.bitwise_not`."""
    def __ior__(self, other: Operand, /) -> Tensor:
        """The bits that are set in at least one of two operands, element by element. In place: the result is written to this tensor. Calls `aten.bitwise_or.Tensor`."""
    def __ipow__(self, other: Operand, /) -> Tensor:
        """The first operand raised to the power of the second, element by element. In place: the result is written to this tensor. Calls `aten.pow.Tensor_Tensor`."""
    def __irshift__(self, other: Operand, /) -> Tensor:
        """Each element of the first operand shifted right by as many bits as the second says, keeping its sign. In place: the result is written to this tensor. Calls `aten.bitwise_right_shift.Tensor`."""
    def __isub__(self, other: Operand, /) -> Tensor:
        """The first operand minus the second, element by element. In place: the result is written to this tensor. Calls `aten.sub.Tensor`."""
    def __iter__(self) -> collections.abc.Iterator[Tensor]: ...
    def __itruediv__(self, other: Operand, /) -> Tensor:
        """The true quotient of two operands, element by element, which is a float for integers too. In place: the result is written to this tensor. Calls `aten.div.Tensor`."""
    def __ixor__(self, other: Operand, /) -> Tensor:
        """The bits that are set in exactly one of two operands, element by element. In place: the result is written to this tensor. Calls `aten.bitwise_xor.Tensor`."""
    def __le__(self, other: Operand, /) -> Tensor:
        """Whether the first operand is less than or equal to the second, element by element. Calls `aten.le.Tensor`."""
    def __len__(self) -> int: ...
    def __lshift__(self, other: Operand, /) -> Tensor:
        """Each element of the first operand shifted left by as many bits as the second says. Calls `aten.bitwise_left_shift.Tensor`."""
    def __lt__(self, other: Operand, /) -> Tensor:
        """Whether the first operand is less than the second, element by element. Calls `aten.lt.Tensor`."""
    def __matmul__(self, other: Operand, /) -> Tensor:
        """The matrix product over the last two axes, where the others broadcast and an operand of rank 1 is a vector. Calls `aten.matmul`."""
    def __mod__(self, other: Operand, /) -> Tensor:
        """The remainder of each division, with the sign of the divisor, as for Python's `%`. Calls `aten.remainder.Tensor`."""
    def __mul__(self, other: Operand, /) -> Tensor:
        """The product of two operands, element by element. Calls `aten.mul.Tensor`."""
    def __ne__(self, other: Operand, /) -> Tensor:  # type: ignore[override]
        """Whether two operands differ, element by element. Calls `aten.ne.Tensor`."""
    def __neg__(self, /) -> Tensor:
        """Each element with its sign reversed. Calls `aten.neg`."""
    def __or__(self, other: Operand, /) -> Tensor:
        """The bits that are set in at least one of two operands, element by element. Calls `aten.bitwise_or.Tensor`."""
    def __pos__(self, /, *, out: Any = ...) -> Tensor: ...
    def __pow__(self, other: Operand, /) -> Tensor:
        """The first operand raised to the power of the second, element by element. Calls `aten.pow.Tensor_Tensor`."""
    def __radd__(self, other: Operand, /) -> Tensor:
        """The sum of two operands, element by element. This tensor is the second operand. Calls `aten.add.Tensor`."""
    def __rand__(self, other: Operand, /) -> Tensor:
        """The bits that are set in both operands, element by element. This tensor is the second operand. Calls `aten.bitwise_and.Tensor`."""
    def __rdivmod__(self, other: Any) -> Any: ...
    def __reduce__(self) -> tuple[Any, ...]: ...
    def __repr__(self) -> str: ...
    def __rfloordiv__(self, other: Operand, /) -> Tensor:
        """The first operand divided by the second and rounded down, element by element. This tensor is the second operand. Calls `aten.floor_divide`."""
    def __rlshift__(self, other: Operand, /) -> Tensor:
        """Each element of the first operand shifted left by as many bits as the second says. This tensor is the second operand. Calls `aten.bitwise_left_shift.Tensor`."""
    def __rmatmul__(self, other: Operand, /) -> Tensor:
        """The matrix product over the last two axes, where the others broadcast and an operand of rank 1 is a vector. This tensor is the second operand. Calls `aten.matmul`."""
    def __rmod__(self, other: Operand, /) -> Tensor:
        """The remainder of each division, with the sign of the divisor, as for Python's `%`. This tensor is the second operand. Calls `aten.remainder.Tensor`."""
    def __rmul__(self, other: Operand, /) -> Tensor:
        """The product of two operands, element by element. This tensor is the second operand. Calls `aten.mul.Tensor`."""
    def __ror__(self, other: Operand, /) -> Tensor:
        """The bits that are set in at least one of two operands, element by element. This tensor is the second operand. Calls `aten.bitwise_or.Tensor`."""
    def __round__(self, digits: int | None = ...) -> Any: ...
    def __rpow__(self, other: Operand, /) -> Tensor:
        """The first operand raised to the power of the second, element by element. This tensor is the second operand. Calls `aten.pow.Tensor_Tensor`."""
    def __rrshift__(self, other: Operand, /) -> Tensor:
        """Each element of the first operand shifted right by as many bits as the second says, keeping its sign. This tensor is the second operand. Calls `aten.bitwise_right_shift.Tensor`."""
    def __rshift__(self, other: Operand, /) -> Tensor:
        """Each element of the first operand shifted right by as many bits as the second says, keeping its sign. Calls `aten.bitwise_right_shift.Tensor`."""
    def __rsub__(self, other: Operand, /) -> Tensor:
        """The first operand minus the second, element by element. This tensor is the second operand. Calls `aten.sub.Tensor`."""
    def __rtruediv__(self, other: Operand, /) -> Tensor:
        """The true quotient of two operands, element by element, which is a float for integers too. This tensor is the second operand. Calls `aten.div.Tensor`."""
    def __rxor__(self, other: Operand, /) -> Tensor:
        """The bits that are set in exactly one of two operands, element by element. This tensor is the second operand. Calls `aten.bitwise_xor.Tensor`."""
    def __setitem__(self, key: Any, value: Any, accumulate: bool = ...) -> None: ...
    def __sub__(self, other: Operand, /) -> Tensor:
        """The first operand minus the second, element by element. Calls `aten.sub.Tensor`."""
    def __truediv__(self, other: Operand, /) -> Tensor:
        """The true quotient of two operands, element by element, which is a float for integers too. Calls `aten.div.Tensor`."""
    def __trunc__(self) -> int: ...
    def __xor__(self, other: Operand, /) -> Tensor:
        """The bits that are set in exactly one of two operands, element by element. Calls `aten.bitwise_xor.Tensor`."""
    def abs(self, /, *, out: Tensor | None = None) -> Tensor:
        """The absolute value of each element, which for a complex number is its magnitude. Calls `aten.abs`."""
    def abs_(self, /) -> Tensor:
        """The absolute value of each element, which for a complex number is its magnitude. In place: the result is written to this tensor. Calls `aten.abs`."""
    def acos(self, /, *, out: Tensor | None = None) -> Tensor:
        """The inverse cosine of each element, in radians. Calls `aten.acos`."""
    def acos_(self, /) -> Tensor:
        """The inverse cosine of each element, in radians. In place: the result is written to this tensor. Calls `aten.acos`."""
    def acosh(self, /, *, out: Tensor | None = None) -> Tensor:
        """The inverse hyperbolic cosine of each element. Calls `aten.acosh`."""
    def acosh_(self, /) -> Tensor:
        """The inverse hyperbolic cosine of each element. In place: the result is written to this tensor. Calls `aten.acosh`."""
    def add(self, other: Operand, *, alpha: complex = ...) -> Tensor:
        """The sum of two operands, element by element. Calls `aten.add.Tensor`."""
    def add_(self, other: Operand, *, alpha: complex = ...) -> Tensor:
        """The sum of two operands, element by element. In place: the result is written to this tensor. Calls `aten.add.Tensor`."""
    def all(
        self,
        /,
        axis: int | collections.abc.Sequence[int] | None = None,
        keepdims: bool = False,
        *,
        dim: int | collections.abc.Sequence[int] | None = None,
        keepdim: bool = False,
        out: Tensor | None = None,
    ) -> Tensor:
        """Whether every element is nonzero along the given axes, by default all. Calls `aten.all.dims`."""
    def amax(
        self,
        /,
        axis: int | collections.abc.Sequence[int] | None = None,
        keepdims: bool = False,
        *,
        dim: int | collections.abc.Sequence[int] | None = None,
        keepdim: bool = False,
        out: Tensor | None = None,
    ) -> Tensor:
        """The greatest element along the given axes, by default all, or NaN if there is one. Calls `aten.amax`."""
    def amin(
        self,
        /,
        axis: int | collections.abc.Sequence[int] | None = None,
        keepdims: bool = False,
        *,
        dim: int | collections.abc.Sequence[int] | None = None,
        keepdim: bool = False,
        out: Tensor | None = None,
    ) -> Tensor:
        """The least element along the given axes, by default all, or NaN if there is one. Calls `aten.amin`."""
    def angle(self, /) -> Tensor:
        """The angle from the positive real axis, in radians."""
    def any(
        self,
        /,
        axis: int | collections.abc.Sequence[int] | None = None,
        keepdims: bool = False,
        *,
        dim: int | collections.abc.Sequence[int] | None = None,
        keepdim: bool = False,
        out: Tensor | None = None,
    ) -> Tensor:
        """Whether any element is nonzero along the given axes, by default all. Calls `aten.any.dims`."""
    def argmax(
        self,
        /,
        axis: int | collections.abc.Sequence[int] | None = None,
        keepdims: bool = False,
        *,
        dim: int | collections.abc.Sequence[int] | None = None,
        keepdim: bool = False,
        out: Tensor | None = None,
    ) -> Tensor:
        """The index of the first greatest element along an axis, or by default in the flattened tensor. Calls `aten.argmax`."""
    def argmin(
        self,
        /,
        axis: int | collections.abc.Sequence[int] | None = None,
        keepdims: bool = False,
        *,
        dim: int | collections.abc.Sequence[int] | None = None,
        keepdim: bool = False,
        out: Tensor | None = None,
    ) -> Tensor:
        """The index of the first least element along an axis, or by default in the flattened tensor. Calls `aten.argmin`."""
    def argsort(self, /, axis: int = ..., descending: bool = ..., *, stable: bool = ...) -> Tensor:
        """The positions that would put `x` in order along an axis."""
    def asin(self, /, *, out: Tensor | None = None) -> Tensor:
        """The inverse sine of each element, in radians. Calls `aten.asin`."""
    def asin_(self, /) -> Tensor:
        """The inverse sine of each element, in radians. In place: the result is written to this tensor. Calls `aten.asin`."""
    def asinh(self, /, *, out: Tensor | None = None) -> Tensor:
        """The inverse hyperbolic sine of each element. Calls `aten.asinh`."""
    def asinh_(self, /) -> Tensor:
        """The inverse hyperbolic sine of each element. In place: the result is written to this tensor. Calls `aten.asinh`."""
    def astype(self, dtype: Any, /, *, copy: bool = ..., device: str | None = ...) -> Tensor:
        """`x` in another dtype. With `copy=False`, `x` itself if it has that dtype already."""
    def atan(self, /, *, out: Tensor | None = None) -> Tensor:
        """The inverse tangent of each element, in radians. Calls `aten.atan`."""
    def atan2(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """The angle from -pi to pi of each point, given its vertical coordinate and then its horizontal one. Calls `aten.atan2`."""
    def atan2_(self, other: Operand, /) -> Tensor:
        """The angle from -pi to pi of each point, given its vertical coordinate and then its horizontal one. In place: the result is written to this tensor. Calls `aten.atan2`."""
    def atan_(self, /) -> Tensor:
        """The inverse tangent of each element, in radians. In place: the result is written to this tensor. Calls `aten.atan`."""
    def atanh(self, /, *, out: Tensor | None = None) -> Tensor:
        """The inverse hyperbolic tangent of each element. Calls `aten.atanh`."""
    def atanh_(self, /) -> Tensor:
        """The inverse hyperbolic tangent of each element. In place: the result is written to this tensor. Calls `aten.atanh`."""
    def backward(
        self, gradient: Tensor | None = ..., retain_graph: bool | None = ..., create_graph: bool = ...
    ) -> None:
        """Add the gradient of this scalar to `.grad` of each leaf that it depends on."""
    def bitwise_and(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """The bits that are set in both operands, element by element. Calls `aten.bitwise_and.Tensor`."""
    def bitwise_and_(self, other: Operand, /) -> Tensor:
        """The bits that are set in both operands, element by element. In place: the result is written to this tensor. Calls `aten.bitwise_and.Tensor`."""
    def bitwise_left_shift(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """Each element of the first operand shifted left by as many bits as the second says. Calls `aten.bitwise_left_shift.Tensor`."""
    def bitwise_left_shift_(self, other: Operand, /) -> Tensor:
        """Each element of the first operand shifted left by as many bits as the second says. In place: the result is written to this tensor. Calls `aten.bitwise_left_shift.Tensor`."""
    def bitwise_not(self, /, *, out: Tensor | None = None) -> Tensor:
        """Each integer with all its bits flipped, or each bool negated. Calls `aten.bitwise_not`."""
    def bitwise_not_(self, /) -> Tensor:
        """Each integer with all its bits flipped, or each bool negated. In place: the result is written to this tensor. Calls `aten.bitwise_not`."""
    def bitwise_or(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """The bits that are set in at least one of two operands, element by element. Calls `aten.bitwise_or.Tensor`."""
    def bitwise_or_(self, other: Operand, /) -> Tensor:
        """The bits that are set in at least one of two operands, element by element. In place: the result is written to this tensor. Calls `aten.bitwise_or.Tensor`."""
    def bitwise_right_shift(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """Each element of the first operand shifted right by as many bits as the second says, keeping its sign. Calls `aten.bitwise_right_shift.Tensor`."""
    def bitwise_right_shift_(self, other: Operand, /) -> Tensor:
        """Each element of the first operand shifted right by as many bits as the second says, keeping its sign. In place: the result is written to this tensor. Calls `aten.bitwise_right_shift.Tensor`."""
    def bitwise_xor(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """The bits that are set in exactly one of two operands, element by element. Calls `aten.bitwise_xor.Tensor`."""
    def bitwise_xor_(self, other: Operand, /) -> Tensor:
        """The bits that are set in exactly one of two operands, element by element. In place: the result is written to this tensor. Calls `aten.bitwise_xor.Tensor`."""
    def ceil(self, /, *, out: Tensor | None = None) -> Tensor:
        """Each element rounded up to a whole number. Calls `aten.ceil`."""
    def ceil_(self, /) -> Tensor:
        """Each element rounded up to a whole number. In place: the result is written to this tensor. Calls `aten.ceil`."""
    def clamp(self, min: Operand | None = ..., max: Operand | None = ...) -> Tensor:
        """Each element held between `min` and `max`, one of which may be left out. Calls `aten.clamp.Tensor`."""
    def clamp_(self, min: Operand | None = ..., max: Operand | None = ...) -> Tensor:
        """Each element held between `min` and `max`, one of which may be left out. In place: the result is written to this tensor. Calls `aten.clamp.Tensor`."""
    def clip(self, /, min: Any = ..., max: Any = ..., *, out: Any = ...) -> Tensor:
        """`x` held between two bounds, in its own dtype unless a bound is of a higher kind."""
    def clone(self) -> Tensor:
        """A copy with storage of its own. Gradients flow back through it."""
    def conj(self, /) -> Tensor:
        """The complex conjugate as a view, or a copy for a real dtype."""
    def conjugate(self, /) -> Tensor:
        """The complex conjugate as a view, or a copy for a real dtype."""
    def contiguous(self) -> Tensor:
        """This tensor if it is row-major without gaps, and otherwise a copy that is."""
    def copy(self) -> Tensor:
        """A copy with storage of its own. Gradients flow back through it."""
    def copy_(self, value: Any) -> Tensor:
        """Write a number or a tensor, broadcast to this shape, to every element. It returns this tensor."""
    def copysign(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """The magnitude of the first operand with the sign of the second, element by element. Calls `aten.copysign.Tensor`."""
    def copysign_(self, other: Operand, /) -> Tensor:
        """The magnitude of the first operand with the sign of the second, element by element. In place: the result is written to this tensor. Calls `aten.copysign.Tensor`."""
    def cos(self, /, *, out: Tensor | None = None) -> Tensor:
        """The cosine of each element, which is an angle in radians. Calls `aten.cos`."""
    def cos_(self, /) -> Tensor:
        """The cosine of each element, which is an angle in radians. In place: the result is written to this tensor. Calls `aten.cos`."""
    def cosh(self, /, *, out: Tensor | None = None) -> Tensor:
        """The hyperbolic cosine of each element. Calls `aten.cosh`."""
    def cosh_(self, /) -> Tensor:
        """The hyperbolic cosine of each element. In place: the result is written to this tensor. Calls `aten.cosh`."""
    def cumprod(self, dim: int, *, dtype: Any | None = ...) -> Tensor:
        """The running product along the axis `dim`. Calls `opweave.cumprod`."""
    def cumsum(self, dim: int, *, dtype: Any | None = ...) -> Tensor:
        """The running sum along the axis `dim`. Calls `opweave.cumsum`."""
    def detach(self) -> Tensor:
        """A view that gradients do not flow through."""
    def div(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """The true quotient of two operands, element by element, which is a float for integers too. Calls `aten.div.Tensor`."""
    def div_(self, other: Operand, /) -> Tensor:
        """The true quotient of two operands, element by element, which is a float for integers too. In place: the result is written to this tensor. Calls `aten.div.Tensor`."""
    def eq(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """Whether two operands are equal, element by element. Calls `aten.eq.Tensor`."""
    def eq_(self, other: Operand, /) -> Tensor:
        """Whether two operands are equal, element by element. In place: the result is written to this tensor. Calls `aten.eq.Tensor`."""
    def erf(self, /, *, out: Tensor | None = None) -> Tensor:
        """The error function of each element. Calls `aten.erf`."""
    def erf_(self, /) -> Tensor:
        """The error function of each element. In place: the result is written to this tensor. Calls `aten.erf`."""
    def erfc(self, /, *, out: Tensor | None = None) -> Tensor:
        """The complementary error function of each element, `1 - erf(x)`, which stays accurate for large `x`. Calls `aten.erfc`."""
    def erfc_(self, /) -> Tensor:
        """The complementary error function of each element, `1 - erf(x)`, which stays accurate for large `x`. In place: the result is written to this tensor. Calls `aten.erfc`."""
    def exp(self, /, *, out: Tensor | None = None) -> Tensor:
        """The number e raised to the power of each element. Calls `aten.exp`."""
    def exp_(self, /) -> Tensor:
        """The number e raised to the power of each element. In place: the result is written to this tensor. Calls `aten.exp`."""
    def expand(self, *shape: Any) -> Tensor:
        """A view that is broadcast to a shape, in which -1 keeps the size of an axis."""
    def expm1(self, /, *, out: Tensor | None = None) -> Tensor:
        """The exponential of each element minus one, which stays accurate near zero. Calls `aten.expm1`."""
    def expm1_(self, /) -> Tensor:
        """The exponential of each element minus one, which stays accurate near zero. In place: the result is written to this tensor. Calls `aten.expm1`."""
    def fill_(self, value: Any) -> Tensor:
        """Write a number or a tensor, broadcast to this shape, to every element. It returns this tensor."""
    def flatten(self, start_dim: int = ..., end_dim: int = ...) -> Tensor:
        """A range of axes merged into one. As in PyTorch, and unlike in NumPy, it is a view where it can be."""
    def flip(self, /, axis: Any = ...) -> Tensor:
        """A view with the given axes, or all of them, reversed."""
    def floor(self, /, *, out: Tensor | None = None) -> Tensor:
        """Each element rounded down to a whole number. Calls `aten.floor`."""
    def floor_(self, /) -> Tensor:
        """Each element rounded down to a whole number. In place: the result is written to this tensor. Calls `aten.floor`."""
    def floor_divide(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """The first operand divided by the second and rounded down, element by element. Calls `aten.floor_divide`."""
    def floor_divide_(self, other: Operand, /) -> Tensor:
        """The first operand divided by the second and rounded down, element by element. In place: the result is written to this tensor. Calls `aten.floor_divide`."""
    def fmod(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """The remainder of each division, with the sign of the dividend, as for C's `fmod`. Calls `aten.fmod.Tensor`."""
    def fmod_(self, other: Operand, /) -> Tensor:
        """The remainder of each division, with the sign of the dividend, as for C's `fmod`. In place: the result is written to this tensor. Calls `aten.fmod.Tensor`."""
    def ge(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """Whether the first operand is greater than or equal to the second, element by element. Calls `aten.ge.Tensor`."""
    def ge_(self, other: Operand, /) -> Tensor:
        """Whether the first operand is greater than or equal to the second, element by element. In place: the result is written to this tensor. Calls `aten.ge.Tensor`."""
    @property
    def grad(self) -> Tensor | None: ...
    @grad.setter
    def grad(self, value: Any) -> None: ...
    def gt(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """Whether the first operand is greater than the second, element by element. Calls `aten.gt.Tensor`."""
    def gt_(self, other: Operand, /) -> Tensor:
        """Whether the first operand is greater than the second, element by element. In place: the result is written to this tensor. Calls `aten.gt.Tensor`."""
    def hypot(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """The square root of the sum of the squares of two operands, element by element. Calls `aten.hypot`."""
    def hypot_(self, other: Operand, /) -> Tensor:
        """The square root of the sum of the squares of two operands, element by element. In place: the result is written to this tensor. Calls `aten.hypot`."""
    @property
    def imag(self) -> Tensor: ...
    @imag.setter
    def imag(self, value: Any) -> None: ...
    def index_put_(self, indices: Any, values: Any, accumulate: bool = ...) -> Tensor:
        """`x[indices] = values`. With `accumulate` they are added instead, each time that an element is named."""
    @property
    def is_leaf(self) -> bool: ...
    def isfinite(self, /, *, out: Tensor | None = None) -> Tensor:
        """Whether each element is neither infinite nor NaN. Calls `aten.isfinite`."""
    def isfinite_(self, /) -> Tensor:
        """Whether each element is neither infinite nor NaN. In place: the result is written to this tensor. Calls `aten.isfinite`."""
    def isinf(self, /, *, out: Tensor | None = None) -> Tensor:
        """Whether each element is infinite, with either sign. Calls `aten.isinf`."""
    def isinf_(self, /) -> Tensor:
        """Whether each element is infinite, with either sign. In place: the result is written to this tensor. Calls `aten.isinf`."""
    def isnan(self, /, *, out: Tensor | None = None) -> Tensor:
        """Whether each element is NaN. Calls `aten.isnan`."""
    def isnan_(self, /) -> Tensor:
        """Whether each element is NaN. In place: the result is written to this tensor. Calls `aten.isnan`."""
    def item(self) -> Any:
        """The only element, as a Python number."""
    def le(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """Whether the first operand is less than or equal to the second, element by element. Calls `aten.le.Tensor`."""
    def le_(self, other: Operand, /) -> Tensor:
        """Whether the first operand is less than or equal to the second, element by element. In place: the result is written to this tensor. Calls `aten.le.Tensor`."""
    def log(self, /, *, out: Tensor | None = None) -> Tensor:
        """The natural logarithm of each element. Calls `aten.log`."""
    def log10(self, /, *, out: Tensor | None = None) -> Tensor:
        """The logarithm of each element to base 10. Calls `aten.log10`."""
    def log10_(self, /) -> Tensor:
        """The logarithm of each element to base 10. In place: the result is written to this tensor. Calls `aten.log10`."""
    def log1p(self, /, *, out: Tensor | None = None) -> Tensor:
        """The natural logarithm of one plus each element, which stays accurate near zero. Calls `aten.log1p`."""
    def log1p_(self, /) -> Tensor:
        """The natural logarithm of one plus each element, which stays accurate near zero. In place: the result is written to this tensor. Calls `aten.log1p`."""
    def log2(self, /, *, out: Tensor | None = None) -> Tensor:
        """The logarithm of each element to base 2. Calls `aten.log2`."""
    def log2_(self, /) -> Tensor:
        """The logarithm of each element to base 2. In place: the result is written to this tensor. Calls `aten.log2`."""
    def log_(self, /) -> Tensor:
        """The natural logarithm of each element. In place: the result is written to this tensor. Calls `aten.log`."""
    def logaddexp(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """The logarithm of the sum of the exponentials of two operands, element by element, without overflow. Calls `aten.logaddexp`."""
    def logaddexp_(self, other: Operand, /) -> Tensor:
        """The logarithm of the sum of the exponentials of two operands, element by element, without overflow. In place: the result is written to this tensor. Calls `aten.logaddexp`."""
    def logical_and(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """Whether both operands are nonzero, element by element. Calls `aten.logical_and`."""
    def logical_and_(self, other: Operand, /) -> Tensor:
        """Whether both operands are nonzero, element by element. In place: the result is written to this tensor. Calls `aten.logical_and`."""
    def logical_not(self, /, *, out: Tensor | None = None) -> Tensor:
        """Whether each element is zero or false. Calls `aten.logical_not`."""
    def logical_not_(self, /) -> Tensor:
        """Whether each element is zero or false. In place: the result is written to this tensor. Calls `aten.logical_not`."""
    def logical_or(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """Whether at least one of two operands is nonzero, element by element. Calls `aten.logical_or`."""
    def logical_or_(self, other: Operand, /) -> Tensor:
        """Whether at least one of two operands is nonzero, element by element. In place: the result is written to this tensor. Calls `aten.logical_or`."""
    def logical_xor(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """Whether exactly one of two operands is nonzero, element by element. Calls `aten.logical_xor`."""
    def logical_xor_(self, other: Operand, /) -> Tensor:
        """Whether exactly one of two operands is nonzero, element by element. In place: the result is written to this tensor. Calls `aten.logical_xor`."""
    def logsumexp(
        self,
        /,
        axis: int | collections.abc.Sequence[int] | None = None,
        keepdims: bool = False,
        *,
        dim: int | collections.abc.Sequence[int] | None = None,
        keepdim: bool = False,
        out: Tensor | None = None,
    ) -> Tensor:
        """The logarithm of the sum of the exponentials along the given axes, without overflow. Calls `aten.logsumexp`."""
    def lt(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """Whether the first operand is less than the second, element by element. Calls `aten.lt.Tensor`."""
    def lt_(self, other: Operand, /) -> Tensor:
        """Whether the first operand is less than the second, element by element. In place: the result is written to this tensor. Calls `aten.lt.Tensor`."""
    @property
    def mT(self) -> Tensor: ...
    def matmul(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """The matrix product over the last two axes, where the others broadcast and an operand of rank 1 is a vector. Calls `aten.matmul`."""
    def max(
        self,
        /,
        axis: int | collections.abc.Sequence[int] | None = None,
        keepdims: bool = False,
        *,
        dim: int | collections.abc.Sequence[int] | None = None,
        keepdim: bool = False,
        out: Tensor | None = None,
    ) -> Tensor:
        """The greatest element along the given axes, by default all, or NaN if there is one. Calls `aten.amax`."""
    def maximum(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """The greater of two operands, element by element, or NaN where either is NaN. Calls `aten.maximum`."""
    def maximum_(self, other: Operand, /) -> Tensor:
        """The greater of two operands, element by element, or NaN where either is NaN. In place: the result is written to this tensor. Calls `aten.maximum`."""
    def mean(
        self,
        /,
        axis: int | collections.abc.Sequence[int] | None = None,
        keepdims: bool = False,
        *,
        dtype: Any = None,
        dim: int | collections.abc.Sequence[int] | None = None,
        keepdim: bool = False,
        out: Tensor | None = None,
    ) -> Tensor:
        """The arithmetic mean of the elements along the given axes, by default all. Calls `aten.mean.dim`."""
    def median(self, /, axis: Any = ..., *, keepdims: bool = ..., keepdim: bool = ...) -> Tensor:
        """The middle element, or as in NumPy the mean of the two middle ones. It is NaN if any element is."""
    def min(
        self,
        /,
        axis: int | collections.abc.Sequence[int] | None = None,
        keepdims: bool = False,
        *,
        dim: int | collections.abc.Sequence[int] | None = None,
        keepdim: bool = False,
        out: Tensor | None = None,
    ) -> Tensor:
        """The least element along the given axes, by default all, or NaN if there is one. Calls `aten.amin`."""
    def minimum(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """The lesser of two operands, element by element, or NaN where either is NaN. Calls `aten.minimum`."""
    def minimum_(self, other: Operand, /) -> Tensor:
        """The lesser of two operands, element by element, or NaN where either is NaN. In place: the result is written to this tensor. Calls `aten.minimum`."""
    def mul(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """The product of two operands, element by element. Calls `aten.mul.Tensor`."""
    def mul_(self, other: Operand, /) -> Tensor:
        """The product of two operands, element by element. In place: the result is written to this tensor. Calls `aten.mul.Tensor`."""
    def ne(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """Whether two operands differ, element by element. Calls `aten.ne.Tensor`."""
    def ne_(self, other: Operand, /) -> Tensor:
        """Whether two operands differ, element by element. In place: the result is written to this tensor. Calls `aten.ne.Tensor`."""
    def neg(self, /, *, out: Tensor | None = None) -> Tensor:
        """Each element with its sign reversed. Calls `aten.neg`."""
    def neg_(self, /) -> Tensor:
        """Each element with its sign reversed. In place: the result is written to this tensor. Calls `aten.neg`."""
    def nextafter(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """The float that follows each element of the first operand in the direction of the second. Calls `aten.nextafter`."""
    def nextafter_(self, other: Operand, /) -> Tensor:
        """The float that follows each element of the first operand in the direction of the second. In place: the result is written to this tensor. Calls `aten.nextafter`."""
    def numel(self) -> int:
        """The number of elements."""
    def numpy(self) -> numpy.ndarray:
        """The values as a read-only NumPy array, which later writes to this tensor do not change."""
    def permute(self, *axes: Any) -> Tensor:
        """A view with the axes in the given order."""
    def pow(self, exponent: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """The first operand raised to the power of the second, element by element. Calls `aten.pow.Tensor_Tensor`."""
    def pow_(self, exponent: Operand, /) -> Tensor:
        """The first operand raised to the power of the second, element by element. In place: the result is written to this tensor. Calls `aten.pow.Tensor_Tensor`."""
    def prod(
        self,
        /,
        axis: int | collections.abc.Sequence[int] | None = None,
        keepdims: bool = False,
        *,
        dtype: Any = None,
        dim: int | collections.abc.Sequence[int] | None = None,
        keepdim: bool = False,
        out: Tensor | None = None,
    ) -> Tensor:
        """The product of the elements along the given axes, by default all. Calls `opweave.prod`."""
    def ravel(self) -> Tensor:
        """The elements along one axis, in row-major order. It is a view if this tensor is contiguous."""
    @property
    def real(self) -> Tensor: ...
    @real.setter
    def real(self, value: Any) -> None: ...
    def reciprocal(self, /, *, out: Tensor | None = None) -> Tensor:
        """One divided by each element. Calls `aten.reciprocal`."""
    def reciprocal_(self, /) -> Tensor:
        """One divided by each element. In place: the result is written to this tensor. Calls `aten.reciprocal`."""
    def register_hook(self, hook: collections.abc.Callable[[Tensor], Tensor | None]) -> Any:
        """Have `hook` see this tensor's gradient, and replace it if it gives one. The result has `remove()`."""
    def relu(self, /, *, out: Tensor | None = None) -> Tensor:
        """Each element, or zero where it is negative. Calls `aten.relu`."""
    def relu_(self, /) -> Tensor:
        """Each element, or zero where it is negative. In place: the result is written to this tensor. Calls `aten.relu`."""
    def remainder(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """The remainder of each division, with the sign of the divisor, as for Python's `%`. Calls `aten.remainder.Tensor`."""
    def remainder_(self, other: Operand, /) -> Tensor:
        """The remainder of each division, with the sign of the divisor, as for Python's `%`. In place: the result is written to this tensor. Calls `aten.remainder.Tensor`."""
    @property
    def requires_grad(self) -> bool: ...
    @requires_grad.setter
    def requires_grad(self, value: Any) -> None: ...
    def requires_grad_(self, requires_grad: bool = ...) -> Tensor:
        """Make this tensor a leaf, whose `.grad` each `backward()` adds to."""
    def reshape(self, *shape: Any) -> Tensor:
        """The elements in another shape, in which one size may be -1. It is a view where it can be."""
    def retain_grad(self) -> None:
        """Keep `.grad` for a tensor that is no leaf."""
    def round(self, /, *, out: Tensor | None = None) -> Tensor:
        """Each element rounded to the nearest whole number, with ties going to the even one. Calls `aten.round`."""
    def round_(self, /) -> Tensor:
        """Each element rounded to the nearest whole number, with ties going to the even one. In place: the result is written to this tensor. Calls `aten.round`."""
    def rsqrt(self, /, *, out: Tensor | None = None) -> Tensor:
        """One divided by the square root of each element. Calls `aten.rsqrt`."""
    def rsqrt_(self, /) -> Tensor:
        """One divided by the square root of each element. In place: the result is written to this tensor. Calls `aten.rsqrt`."""
    def sigmoid(self, /, *, out: Tensor | None = None) -> Tensor:
        """The logistic function of each element, `1 / (1 + exp(-x))`. Calls `aten.sigmoid`."""
    def sigmoid_(self, /) -> Tensor:
        """The logistic function of each element, `1 / (1 + exp(-x))`. In place: the result is written to this tensor. Calls `aten.sigmoid`."""
    def sign(self, /, *, out: Tensor | None = None) -> Tensor:
        """The sign of each element as -1, 0 or 1, or a complex number divided by its magnitude. Calls `aten.sign`."""
    def sign_(self, /) -> Tensor:
        """The sign of each element as -1, 0 or 1, or a complex number divided by its magnitude. In place: the result is written to this tensor. Calls `aten.sign`."""
    def signbit(self, /, *, out: Tensor | None = None) -> Tensor:
        """Whether the sign bit of each element is set, as it is for negative numbers and for -0.0. Calls `aten.signbit`."""
    def signbit_(self, /) -> Tensor:
        """Whether the sign bit of each element is set, as it is for negative numbers and for -0.0. In place: the result is written to this tensor. Calls `aten.signbit`."""
    def sin(self, /, *, out: Tensor | None = None) -> Tensor:
        """The sine of each element, which is an angle in radians. Calls `aten.sin`."""
    def sin_(self, /) -> Tensor:
        """The sine of each element, which is an angle in radians. In place: the result is written to this tensor. Calls `aten.sin`."""
    def sinh(self, /, *, out: Tensor | None = None) -> Tensor:
        """The hyperbolic sine of each element. Calls `aten.sinh`."""
    def sinh_(self, /) -> Tensor:
        """The hyperbolic sine of each element. In place: the result is written to this tensor. Calls `aten.sinh`."""
    def sort(
        self, axis: int = ..., descending: bool = ..., *, stable: bool = ...
    ) -> opweave.frontend.api.sorting.Ranked:
        """The values in order and their positions, as in PyTorch. Unlike NumPy's method it changes nothing."""
    def sqrt(self, /, *, out: Tensor | None = None) -> Tensor:
        """The square root of each element. Calls `aten.sqrt`."""
    def sqrt_(self, /) -> Tensor:
        """The square root of each element. In place: the result is written to this tensor. Calls `aten.sqrt`."""
    def square(self, /, *, out: Tensor | None = None) -> Tensor:
        """Each element multiplied by itself. Calls `aten.square`."""
    def square_(self, /) -> Tensor:
        """Each element multiplied by itself. In place: the result is written to this tensor. Calls `aten.square`."""
    def squeeze(self, /, axis: Any = ...) -> Tensor:
        """A view without the given axes of size 1, or without all of them."""
    def std(
        self,
        /,
        axis: int | collections.abc.Sequence[int] | None = None,
        *,
        keepdims: bool = False,
        correction: float = 0,
        ddof: float = 0,
        dim: int | collections.abc.Sequence[int] | None = None,
        keepdim: bool = False,
        out: Tensor | None = None,
    ) -> Tensor:
        """The standard deviation along the given axes, by default all, which is the square root of `var`. Calls `aten.std.correction`."""
    def sub(self, other: Operand, *, alpha: complex = ...) -> Tensor:
        """The first operand minus the second, element by element. Calls `aten.sub.Tensor`."""
    def sub_(self, other: Operand, *, alpha: complex = ...) -> Tensor:
        """The first operand minus the second, element by element. In place: the result is written to this tensor. Calls `aten.sub.Tensor`."""
    def sum(
        self,
        /,
        axis: int | collections.abc.Sequence[int] | None = None,
        keepdims: bool = False,
        *,
        dtype: Any = None,
        dim: int | collections.abc.Sequence[int] | None = None,
        keepdim: bool = False,
        out: Tensor | None = None,
    ) -> Tensor:
        """The sum of the elements along the given axes, by default all. Calls `aten.sum.dim_IntList`."""
    def swapaxes(self, first: int, second: int) -> Tensor:
        """A view with two axes swapped."""
    def tan(self, /, *, out: Tensor | None = None) -> Tensor:
        """The tangent of each element, which is an angle in radians. Calls `aten.tan`."""
    def tan_(self, /) -> Tensor:
        """The tangent of each element, which is an angle in radians. In place: the result is written to this tensor. Calls `aten.tan`."""
    def tanh(self, /, *, out: Tensor | None = None) -> Tensor:
        """The hyperbolic tangent of each element. Calls `aten.tanh`."""
    def tanh_(self, /) -> Tensor:
        """The hyperbolic tangent of each element. In place: the result is written to this tensor. Calls `aten.tanh`."""
    def to_device(self, device: str, /, *, stream: None = ...) -> Tensor:
        """A copy on another device, or this tensor if it is there already."""
    def tolist(self) -> Any:
        """The values as nested lists of Python numbers, or as one number at rank 0."""
    def topk(
        self, k: int, axis: int = ..., largest: bool = ..., sorted: bool = ...
    ) -> opweave.frontend.api.sorting.Ranked:
        """The `k` largest or smallest elements along an axis, in order, and their positions. The first of equals wins."""
    def transpose(self, *axes: Any) -> Tensor:
        """Two separate axes are swapped, as in PyTorch. Anything else is an order of all axes, as in NumPy."""
    def trunc(self, /, *, out: Tensor | None = None) -> Tensor:
        """Each element rounded towards zero to a whole number. Calls `aten.trunc`."""
    def trunc_(self, /) -> Tensor:
        """Each element rounded towards zero to a whole number. In place: the result is written to this tensor. Calls `aten.trunc`."""
    def unsqueeze(self, /, axis: Any = ...) -> Tensor:
        """A view with new axes of size 1."""
    def var(
        self,
        /,
        axis: int | collections.abc.Sequence[int] | None = None,
        *,
        keepdims: bool = False,
        correction: float = 0,
        ddof: float = 0,
        dim: int | collections.abc.Sequence[int] | None = None,
        keepdim: bool = False,
        out: Tensor | None = None,
    ) -> Tensor:
        """The variance along the given axes, by default all, with the count less `correction` as the divisor. Calls `aten.var.correction`."""
    def view(self, *shape: Any) -> Tensor:
        """A view in another shape, in which one size may be -1. It raises if that would need a copy."""
    def zero_(self) -> Tensor:
        """Write zero to every element. It returns this tensor."""

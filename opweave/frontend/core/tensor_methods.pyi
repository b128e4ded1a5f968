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
        """Calls `aten.abs`."""
    def __add__(self, other: Operand, /) -> Tensor:
        """Calls `aten.add.Tensor`."""
    def __and__(self, other: Operand, /) -> Tensor:
        """Calls `aten.bitwise_and.Tensor`."""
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
        """Calls `aten.eq.Tensor`."""
    def __float__(self) -> float: ...
    def __floor__(self) -> int: ...
    def __floordiv__(self, other: Operand, /) -> Tensor:
        """Calls `aten.floor_divide`."""
    def __format__(self, spec: str) -> str: ...
    def __ge__(self, other: Operand, /) -> Tensor:
        """Calls `aten.ge.Tensor`."""
    def __getitem__(self, key: Any) -> Tensor: ...
    def __gt__(self, other: Operand, /) -> Tensor:
        """Calls `aten.gt.Tensor`."""
    def __hash__(self) -> int: ...
    def __iadd__(self, other: Operand, /) -> Tensor:
        """Calls `aten.add.Tensor`."""
    def __iand__(self, other: Operand, /) -> Tensor:
        """Calls `aten.bitwise_and.Tensor`."""
    def __ifloordiv__(self, other: Operand, /) -> Tensor:
        """Calls `aten.floor_divide`."""
    def __ilshift__(self, other: Operand, /) -> Tensor:
        """Calls `aten.bitwise_left_shift.Tensor`."""
    def __imatmul__(self, other: Operand, /) -> Tensor:
        """Calls `aten.matmul`."""
    def __imod__(self, other: Operand, /) -> Tensor:
        """Calls `aten.remainder.Tensor`."""
    def __imul__(self, other: Operand, /) -> Tensor:
        """Calls `aten.mul.Tensor`."""
    def __index__(self) -> int: ...
    def __int__(self) -> int: ...
    def __invert__(self, /) -> Tensor:
        """Calls `aten.bitwise_not`."""
    def __ior__(self, other: Operand, /) -> Tensor:
        """Calls `aten.bitwise_or.Tensor`."""
    def __ipow__(self, other: Operand, /) -> Tensor:
        """Calls `aten.pow.Tensor_Tensor`."""
    def __irshift__(self, other: Operand, /) -> Tensor:
        """Calls `aten.bitwise_right_shift.Tensor`."""
    def __isub__(self, other: Operand, /) -> Tensor:
        """Calls `aten.sub.Tensor`."""
    def __iter__(self) -> collections.abc.Iterator[Tensor]: ...
    def __itruediv__(self, other: Operand, /) -> Tensor:
        """Calls `aten.div.Tensor`."""
    def __ixor__(self, other: Operand, /) -> Tensor:
        """Calls `aten.bitwise_xor.Tensor`."""
    def __le__(self, other: Operand, /) -> Tensor:
        """Calls `aten.le.Tensor`."""
    def __len__(self) -> int: ...
    def __lshift__(self, other: Operand, /) -> Tensor:
        """Calls `aten.bitwise_left_shift.Tensor`."""
    def __lt__(self, other: Operand, /) -> Tensor:
        """Calls `aten.lt.Tensor`."""
    def __matmul__(self, other: Operand, /) -> Tensor:
        """Calls `aten.matmul`."""
    def __mod__(self, other: Operand, /) -> Tensor:
        """Calls `aten.remainder.Tensor`."""
    def __mul__(self, other: Operand, /) -> Tensor:
        """Calls `aten.mul.Tensor`."""
    def __ne__(self, other: Operand, /) -> Tensor:  # type: ignore[override]
        """Calls `aten.ne.Tensor`."""
    def __neg__(self, /) -> Tensor:
        """Calls `aten.neg`."""
    def __or__(self, other: Operand, /) -> Tensor:
        """Calls `aten.bitwise_or.Tensor`."""
    def __pos__(self, /, *, out: Any = ...) -> Tensor: ...
    def __pow__(self, other: Operand, /) -> Tensor:
        """Calls `aten.pow.Tensor_Tensor`."""
    def __radd__(self, other: Operand, /) -> Tensor:
        """Calls `aten.add.Tensor`."""
    def __rand__(self, other: Operand, /) -> Tensor:
        """Calls `aten.bitwise_and.Tensor`."""
    def __rdivmod__(self, other: Any) -> Any: ...
    def __reduce__(self) -> tuple[Any, ...]: ...
    def __repr__(self) -> str: ...
    def __rfloordiv__(self, other: Operand, /) -> Tensor:
        """Calls `aten.floor_divide`."""
    def __rlshift__(self, other: Operand, /) -> Tensor:
        """Calls `aten.bitwise_left_shift.Tensor`."""
    def __rmatmul__(self, other: Operand, /) -> Tensor:
        """Calls `aten.matmul`."""
    def __rmod__(self, other: Operand, /) -> Tensor:
        """Calls `aten.remainder.Tensor`."""
    def __rmul__(self, other: Operand, /) -> Tensor:
        """Calls `aten.mul.Tensor`."""
    def __ror__(self, other: Operand, /) -> Tensor:
        """Calls `aten.bitwise_or.Tensor`."""
    def __round__(self, digits: int | None = ...) -> Any: ...
    def __rpow__(self, other: Operand, /) -> Tensor:
        """Calls `aten.pow.Tensor_Tensor`."""
    def __rrshift__(self, other: Operand, /) -> Tensor:
        """Calls `aten.bitwise_right_shift.Tensor`."""
    def __rshift__(self, other: Operand, /) -> Tensor:
        """Calls `aten.bitwise_right_shift.Tensor`."""
    def __rsub__(self, other: Operand, /) -> Tensor:
        """Calls `aten.sub.Tensor`."""
    def __rtruediv__(self, other: Operand, /) -> Tensor:
        """Calls `aten.div.Tensor`."""
    def __rxor__(self, other: Operand, /) -> Tensor:
        """Calls `aten.bitwise_xor.Tensor`."""
    def __setitem__(self, key: Any, value: Any, accumulate: bool = ...) -> None: ...
    def __sub__(self, other: Operand, /) -> Tensor:
        """Calls `aten.sub.Tensor`."""
    def __truediv__(self, other: Operand, /) -> Tensor:
        """Calls `aten.div.Tensor`."""
    def __trunc__(self) -> int: ...
    def __xor__(self, other: Operand, /) -> Tensor:
        """Calls `aten.bitwise_xor.Tensor`."""
    def abs(self, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.abs`."""
    def abs_(self, /) -> Tensor:
        """Calls `aten.abs`."""
    def acos(self, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.acos`."""
    def acos_(self, /) -> Tensor:
        """Calls `aten.acos`."""
    def acosh(self, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.acosh`."""
    def acosh_(self, /) -> Tensor:
        """Calls `aten.acosh`."""
    def add(self, other: Operand, *, alpha: complex = ...) -> Tensor:
        """Calls `aten.add.Tensor`."""
    def add_(self, other: Operand, *, alpha: complex = ...) -> Tensor:
        """Calls `aten.add.Tensor`."""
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
        """Calls `aten.all.dims`."""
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
        """Calls `aten.amax`."""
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
        """Calls `aten.amin`."""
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
        """Calls `aten.any.dims`."""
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
        """Calls `aten.argmax`."""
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
        """Calls `aten.argmin`."""
    def argsort(self, /, axis: int = ..., descending: bool = ..., *, stable: bool = ...) -> Tensor:
        """The positions that would put `x` in order along an axis."""
    def asin(self, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.asin`."""
    def asin_(self, /) -> Tensor:
        """Calls `aten.asin`."""
    def asinh(self, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.asinh`."""
    def asinh_(self, /) -> Tensor:
        """Calls `aten.asinh`."""
    def astype(self, dtype: Any, /, *, copy: bool = ..., device: str | None = ...) -> Tensor:
        """`x` in another dtype. With `copy=False`, `x` itself if it has that dtype already."""
    def atan(self, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.atan`."""
    def atan2(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.atan2`."""
    def atan2_(self, other: Operand, /) -> Tensor:
        """Calls `aten.atan2`."""
    def atan_(self, /) -> Tensor:
        """Calls `aten.atan`."""
    def atanh(self, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.atanh`."""
    def atanh_(self, /) -> Tensor:
        """Calls `aten.atanh`."""
    def backward(
        self, gradient: Tensor | None = ..., retain_graph: bool | None = ..., create_graph: bool = ...
    ) -> None:
        """Add the gradient of this scalar to `.grad` of each leaf that it depends on."""
    def bitwise_and(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.bitwise_and.Tensor`."""
    def bitwise_and_(self, other: Operand, /) -> Tensor:
        """Calls `aten.bitwise_and.Tensor`."""
    def bitwise_left_shift(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.bitwise_left_shift.Tensor`."""
    def bitwise_left_shift_(self, other: Operand, /) -> Tensor:
        """Calls `aten.bitwise_left_shift.Tensor`."""
    def bitwise_not(self, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.bitwise_not`."""
    def bitwise_not_(self, /) -> Tensor:
        """Calls `aten.bitwise_not`."""
    def bitwise_or(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.bitwise_or.Tensor`."""
    def bitwise_or_(self, other: Operand, /) -> Tensor:
        """Calls `aten.bitwise_or.Tensor`."""
    def bitwise_right_shift(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.bitwise_right_shift.Tensor`."""
    def bitwise_right_shift_(self, other: Operand, /) -> Tensor:
        """Calls `aten.bitwise_right_shift.Tensor`."""
    def bitwise_xor(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.bitwise_xor.Tensor`."""
    def bitwise_xor_(self, other: Operand, /) -> Tensor:
        """Calls `aten.bitwise_xor.Tensor`."""
    def ceil(self, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.ceil`."""
    def ceil_(self, /) -> Tensor:
        """Calls `aten.ceil`."""
    def clamp(self, min: Operand | None = ..., max: Operand | None = ...) -> Tensor:
        """Calls `aten.clamp.Tensor`."""
    def clamp_(self, min: Operand | None = ..., max: Operand | None = ...) -> Tensor:
        """Calls `aten.clamp.Tensor`."""
    def clip(self, /, min: Any = ..., max: Any = ..., *, out: Any = ...) -> Tensor:
        """`x` held between two bounds, in its own dtype unless a bound is of a higher kind."""
    def clone(self) -> Tensor: ...
    def conj(self, /) -> Tensor:
        """The complex conjugate as a view, or a copy for a real dtype."""
    def conjugate(self, /) -> Tensor:
        """The complex conjugate as a view, or a copy for a real dtype."""
    def contiguous(self) -> Tensor: ...
    def copy(self) -> Tensor: ...
    def copy_(self, value: Any) -> Tensor: ...
    def copysign(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.copysign.Tensor`."""
    def copysign_(self, other: Operand, /) -> Tensor:
        """Calls `aten.copysign.Tensor`."""
    def cos(self, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.cos`."""
    def cos_(self, /) -> Tensor:
        """Calls `aten.cos`."""
    def cosh(self, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.cosh`."""
    def cosh_(self, /) -> Tensor:
        """Calls `aten.cosh`."""
    def cumprod(self, dim: int, *, dtype: Any | None = ...) -> Tensor:
        """Calls `opweave.cumprod`."""
    def cumsum(self, dim: int, *, dtype: Any | None = ...) -> Tensor:
        """Calls `opweave.cumsum`."""
    def detach(self) -> Tensor:
        """A view that gradients do not flow through."""
    def div(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.div.Tensor`."""
    def div_(self, other: Operand, /) -> Tensor:
        """Calls `aten.div.Tensor`."""
    def eq(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.eq.Tensor`."""
    def eq_(self, other: Operand, /) -> Tensor:
        """Calls `aten.eq.Tensor`."""
    def erf(self, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.erf`."""
    def erf_(self, /) -> Tensor:
        """Calls `aten.erf`."""
    def erfc(self, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.erfc`."""
    def erfc_(self, /) -> Tensor:
        """Calls `aten.erfc`."""
    def exp(self, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.exp`."""
    def exp_(self, /) -> Tensor:
        """Calls `aten.exp`."""
    def expand(self, *shape: Any) -> Tensor: ...
    def expm1(self, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.expm1`."""
    def expm1_(self, /) -> Tensor:
        """Calls `aten.expm1`."""
    def fill_(self, value: Any) -> Tensor: ...
    def flatten(self, start_dim: int = ..., end_dim: int = ...) -> Tensor:
        """A range of axes merged into one. As in PyTorch, and unlike in NumPy, it is a view where it can be."""
    def flip(self, /, axis: Any = ...) -> Tensor:
        """A view with the given axes, or all of them, reversed."""
    def floor(self, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.floor`."""
    def floor_(self, /) -> Tensor:
        """Calls `aten.floor`."""
    def floor_divide(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.floor_divide`."""
    def floor_divide_(self, other: Operand, /) -> Tensor:
        """Calls `aten.floor_divide`."""
    def fmod(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.fmod.Tensor`."""
    def fmod_(self, other: Operand, /) -> Tensor:
        """Calls `aten.fmod.Tensor`."""
    def ge(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.ge.Tensor`."""
    def ge_(self, other: Operand, /) -> Tensor:
        """Calls `aten.ge.Tensor`."""
    @property
    def grad(self) -> Tensor | None: ...
    @grad.setter
    def grad(self, value: Any) -> None: ...
    def gt(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.gt.Tensor`."""
    def gt_(self, other: Operand, /) -> Tensor:
        """Calls `aten.gt.Tensor`."""
    def hypot(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.hypot`."""
    def hypot_(self, other: Operand, /) -> Tensor:
        """Calls `aten.hypot`."""
    @property
    def imag(self) -> Tensor: ...
    @imag.setter
    def imag(self, value: Any) -> None: ...
    def index_put_(self, indices: Any, values: Any, accumulate: bool = ...) -> Tensor:
        """`x[indices] = values`. With `accumulate` they are added instead, each time that an element is named."""
    @property
    def is_leaf(self) -> bool: ...
    def isfinite(self, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.isfinite`."""
    def isfinite_(self, /) -> Tensor:
        """Calls `aten.isfinite`."""
    def isinf(self, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.isinf`."""
    def isinf_(self, /) -> Tensor:
        """Calls `aten.isinf`."""
    def isnan(self, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.isnan`."""
    def isnan_(self, /) -> Tensor:
        """Calls `aten.isnan`."""
    def item(self) -> Any: ...
    def le(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.le.Tensor`."""
    def le_(self, other: Operand, /) -> Tensor:
        """Calls `aten.le.Tensor`."""
    def log(self, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.log`."""
    def log10(self, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.log10`."""
    def log10_(self, /) -> Tensor:
        """Calls `aten.log10`."""
    def log1p(self, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.log1p`."""
    def log1p_(self, /) -> Tensor:
        """Calls `aten.log1p`."""
    def log2(self, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.log2`."""
    def log2_(self, /) -> Tensor:
        """Calls `aten.log2`."""
    def log_(self, /) -> Tensor:
        """Calls `aten.log`."""
    def logaddexp(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.logaddexp`."""
    def logaddexp_(self, other: Operand, /) -> Tensor:
        """Calls `aten.logaddexp`."""
    def logical_and(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.logical_and`."""
    def logical_and_(self, other: Operand, /) -> Tensor:
        """Calls `aten.logical_and`."""
    def logical_not(self, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.logical_not`."""
    def logical_not_(self, /) -> Tensor:
        """Calls `aten.logical_not`."""
    def logical_or(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.logical_or`."""
    def logical_or_(self, other: Operand, /) -> Tensor:
        """Calls `aten.logical_or`."""
    def logical_xor(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.logical_xor`."""
    def logical_xor_(self, other: Operand, /) -> Tensor:
        """Calls `aten.logical_xor`."""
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
        """Calls `aten.logsumexp`."""
    def lt(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.lt.Tensor`."""
    def lt_(self, other: Operand, /) -> Tensor:
        """Calls `aten.lt.Tensor`."""
    @property
    def mT(self) -> Tensor: ...
    def matmul(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.matmul`."""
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
        """Calls `aten.amax`."""
    def maximum(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.maximum`."""
    def maximum_(self, other: Operand, /) -> Tensor:
        """Calls `aten.maximum`."""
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
        """Calls `aten.mean.dim`."""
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
        """Calls `aten.amin`."""
    def minimum(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.minimum`."""
    def minimum_(self, other: Operand, /) -> Tensor:
        """Calls `aten.minimum`."""
    def mul(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.mul.Tensor`."""
    def mul_(self, other: Operand, /) -> Tensor:
        """Calls `aten.mul.Tensor`."""
    def ne(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.ne.Tensor`."""
    def ne_(self, other: Operand, /) -> Tensor:
        """Calls `aten.ne.Tensor`."""
    def neg(self, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.neg`."""
    def neg_(self, /) -> Tensor:
        """Calls `aten.neg`."""
    def nextafter(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.nextafter`."""
    def nextafter_(self, other: Operand, /) -> Tensor:
        """Calls `aten.nextafter`."""
    def numel(self) -> int: ...
    def numpy(self) -> numpy.ndarray: ...
    def permute(self, *axes: Any) -> Tensor: ...
    def pow(self, exponent: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.pow.Tensor_Tensor`."""
    def pow_(self, exponent: Operand, /) -> Tensor:
        """Calls `aten.pow.Tensor_Tensor`."""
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
        """Calls `opweave.prod`."""
    def ravel(self) -> Tensor: ...
    @property
    def real(self) -> Tensor: ...
    @real.setter
    def real(self, value: Any) -> None: ...
    def reciprocal(self, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.reciprocal`."""
    def reciprocal_(self, /) -> Tensor:
        """Calls `aten.reciprocal`."""
    def register_hook(self, hook: collections.abc.Callable[[Tensor], Tensor | None]) -> Any:
        """Have `hook` see this tensor's gradient, and replace it if it gives one. The result has `remove()`."""
    def relu(self, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.relu`."""
    def relu_(self, /) -> Tensor:
        """Calls `aten.relu`."""
    def remainder(self, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.remainder.Tensor`."""
    def remainder_(self, other: Operand, /) -> Tensor:
        """Calls `aten.remainder.Tensor`."""
    @property
    def requires_grad(self) -> bool: ...
    @requires_grad.setter
    def requires_grad(self, value: Any) -> None: ...
    def requires_grad_(self, requires_grad: bool = ...) -> Tensor:
        """Make this tensor a leaf, whose `.grad` each `backward()` adds to."""
    def reshape(self, *shape: Any) -> Tensor: ...
    def retain_grad(self) -> None:
        """Keep `.grad` for a tensor that is no leaf."""
    def round(self, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.round`."""
    def round_(self, /) -> Tensor:
        """Calls `aten.round`."""
    def rsqrt(self, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.rsqrt`."""
    def rsqrt_(self, /) -> Tensor:
        """Calls `aten.rsqrt`."""
    def sigmoid(self, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.sigmoid`."""
    def sigmoid_(self, /) -> Tensor:
        """Calls `aten.sigmoid`."""
    def sign(self, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.sign`."""
    def sign_(self, /) -> Tensor:
        """Calls `aten.sign`."""
    def signbit(self, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.signbit`."""
    def signbit_(self, /) -> Tensor:
        """Calls `aten.signbit`."""
    def sin(self, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.sin`."""
    def sin_(self, /) -> Tensor:
        """Calls `aten.sin`."""
    def sinh(self, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.sinh`."""
    def sinh_(self, /) -> Tensor:
        """Calls `aten.sinh`."""
    def sort(
        self, axis: int = ..., descending: bool = ..., *, stable: bool = ...
    ) -> opweave.frontend.api.sorting.Ranked:
        """The values in order and their positions, as in PyTorch. Unlike NumPy's method it changes nothing."""
    def sqrt(self, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.sqrt`."""
    def sqrt_(self, /) -> Tensor:
        """Calls `aten.sqrt`."""
    def square(self, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.square`."""
    def square_(self, /) -> Tensor:
        """Calls `aten.square`."""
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
        """Calls `aten.std.correction`."""
    def sub(self, other: Operand, *, alpha: complex = ...) -> Tensor:
        """Calls `aten.sub.Tensor`."""
    def sub_(self, other: Operand, *, alpha: complex = ...) -> Tensor:
        """Calls `aten.sub.Tensor`."""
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
        """Calls `aten.sum.dim_IntList`."""
    def swapaxes(self, first: int, second: int) -> Tensor: ...
    def tan(self, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.tan`."""
    def tan_(self, /) -> Tensor:
        """Calls `aten.tan`."""
    def tanh(self, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.tanh`."""
    def tanh_(self, /) -> Tensor:
        """Calls `aten.tanh`."""
    def to_device(self, device: str, /, *, stream: None = ...) -> Tensor: ...
    def tolist(self) -> Any: ...
    def topk(
        self, k: int, axis: int = ..., largest: bool = ..., sorted: bool = ...
    ) -> opweave.frontend.api.sorting.Ranked:
        """The `k` largest or smallest elements along an axis, in order, and their positions. The first of equals wins."""
    def transpose(self, *axes: Any) -> Tensor:
        """Two separate axes are swapped, as in PyTorch. Anything else is an order of all axes, as in NumPy."""
    def trunc(self, /, *, out: Tensor | None = None) -> Tensor:
        """Calls `aten.trunc`."""
    def trunc_(self, /) -> Tensor:
        """Calls `aten.trunc`."""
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
        """Calls `aten.var.correction`."""
    def view(self, *shape: Any) -> Tensor: ...
    def zero_(self) -> Tensor: ...

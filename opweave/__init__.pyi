# Written by tools/generate.py. Do not edit it.
# ruff: noqa: E501, RUF100

import builtins
import collections.abc
import os
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from numpy.typing import ArrayLike

import opweave.frontend.api.inspection
from opweave import autograd as autograd
from opweave import dispatch as dispatch
from opweave import fft as fft
from opweave import linalg as linalg
from opweave import nested as nested
from opweave import nn as nn
from opweave import numpy as numpy
from opweave import optim as optim
from opweave import quantized as quantized
from opweave import random as random
from opweave import sharded as sharded
from opweave import sparse as sparse
from opweave.frontend.api.complex_parts import angle as angle
from opweave.frontend.api.complex_parts import conj as conj
from opweave.frontend.api.complex_parts import imag as imag
from opweave.frontend.api.complex_parts import real as real
from opweave.frontend.api.contractions import einsum as einsum
from opweave.frontend.api.contractions import tensordot as tensordot
from opweave.frontend.api.contractions import vecdot as vecdot
from opweave.frontend.api.creation import arange as arange
from opweave.frontend.api.creation import empty as empty
from opweave.frontend.api.creation import empty_like as empty_like
from opweave.frontend.api.creation import eye as eye
from opweave.frontend.api.creation import full as full
from opweave.frontend.api.creation import full_like as full_like
from opweave.frontend.api.creation import linspace as linspace
from opweave.frontend.api.creation import ones as ones
from opweave.frontend.api.creation import ones_like as ones_like
from opweave.frontend.api.creation import tril as tril
from opweave.frontend.api.creation import triu as triu
from opweave.frontend.api.creation import zeros as zeros
from opweave.frontend.api.creation import zeros_like as zeros_like
from opweave.frontend.api.data_types import astype as astype
from opweave.frontend.api.data_types import can_cast as can_cast
from opweave.frontend.api.data_types import finfo as finfo
from opweave.frontend.api.data_types import iinfo as iinfo
from opweave.frontend.api.data_types import isdtype as isdtype
from opweave.frontend.api.data_types import result_type as result_type
from opweave.frontend.api.differences import diff as diff
from opweave.frontend.api.functions import clip as clip
from opweave.frontend.api.functions import positive as positive
from opweave.frontend.api.library import Library as Library
from opweave.frontend.api.manipulation import broadcast_arrays as broadcast_arrays
from opweave.frontend.api.manipulation import broadcast_shapes as broadcast_shapes
from opweave.frontend.api.manipulation import broadcast_to as broadcast_to
from opweave.frontend.api.manipulation import concat as concat
from opweave.frontend.api.manipulation import expand_dims as expand_dims
from opweave.frontend.api.manipulation import flip as flip
from opweave.frontend.api.manipulation import matrix_transpose as matrix_transpose
from opweave.frontend.api.manipulation import meshgrid as meshgrid
from opweave.frontend.api.manipulation import moveaxis as moveaxis
from opweave.frontend.api.manipulation import permute_dims as permute_dims
from opweave.frontend.api.manipulation import reshape as reshape
from opweave.frontend.api.manipulation import roll as roll
from opweave.frontend.api.manipulation import squeeze as squeeze
from opweave.frontend.api.manipulation import stack as stack
from opweave.frontend.api.manipulation import unstack as unstack
from opweave.frontend.api.ops import ops as ops
from opweave.frontend.api.padding import pad as pad
from opweave.frontend.api.searching import count_nonzero as count_nonzero
from opweave.frontend.api.searching import isin as isin
from opweave.frontend.api.searching import searchsorted as searchsorted
from opweave.frontend.api.searching import where as where
from opweave.frontend.api.selecting import cumulative_prod as cumulative_prod
from opweave.frontend.api.selecting import cumulative_sum as cumulative_sum
from opweave.frontend.api.selecting import nonzero as nonzero
from opweave.frontend.api.selecting import take as take
from opweave.frontend.api.selecting import take_along_axis as take_along_axis
from opweave.frontend.api.sets import unique_all as unique_all
from opweave.frontend.api.sets import unique_counts as unique_counts
from opweave.frontend.api.sets import unique_inverse as unique_inverse
from opweave.frontend.api.sets import unique_values as unique_values
from opweave.frontend.api.sorting import argsort as argsort
from opweave.frontend.api.sorting import median as median
from opweave.frontend.api.sorting import sort as sort
from opweave.frontend.api.sorting import topk as topk
from opweave.frontend.api.tiling import repeat as repeat
from opweave.frontend.api.tiling import tile as tile
from opweave.frontend.core.storage import evaluate as evaluate
from opweave.frontend.core.tensor import Tensor as Tensor
from opweave.frontend.interop.dlpack import asarray as asarray
from opweave.frontend.interop.dlpack import from_dlpack as from_dlpack
from opweave.frontend.namespace import stats as stats
from opweave.frontend.transforms.autocast.block import autocast as autocast
from opweave.frontend.transforms.autograd.checkpoint import checkpoint as checkpoint
from opweave.frontend.transforms.autograd.custom import custom_vjp as custom_vjp
from opweave.frontend.transforms.autograd.jacobians import hessian as hessian
from opweave.frontend.transforms.autograd.jacobians import jacfwd as jacfwd
from opweave.frontend.transforms.autograd.jacobians import jacrev as jacrev
from opweave.frontend.transforms.autograd.leaves import enable_grad as enable_grad
from opweave.frontend.transforms.autograd.leaves import is_grad_enabled as is_grad_enabled
from opweave.frontend.transforms.autograd.leaves import no_grad as no_grad
from opweave.frontend.transforms.autograd.transforms import grad as grad
from opweave.frontend.transforms.autograd.transforms import jvp as jvp
from opweave.frontend.transforms.autograd.transforms import value_and_grad as value_and_grad
from opweave.frontend.transforms.autograd.transforms import vjp as vjp
from opweave.frontend.transforms.jit import jit as jit
from opweave.frontend.transforms.vmap.mapping import vmap as vmap
from opweave.opset.types.dtypes import DType
from opweave.runtime.blocks import context as context
from opweave.tools.explain.profile import Profile
from opweave.tools.export import ExportedFunction

Operand: TypeAlias = Tensor | complex | ArrayLike

def export(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> ExportedFunction:
    """Record a function at the dtypes and shapes of these arguments. `.save(path)` then writes it to a file."""

def save(path: str | os.PathLike[str], value: Any, /, *, metadata: Mapping[str, str] | None = None) -> None:
    """Write a tensor as `.npy`, or a dict of them as `.safetensors` or `.npz`. It appears whole or not at all."""

def load(path: str | os.PathLike[str], *, device: str | None = None) -> Any:
    """The tensor in a `.npy` file, the dict of them in `.safetensors` or `.npz`, or the function in a `.ow` file."""

def profile() -> Profile:
    """Time and explain the ops that are called in a `with` block: `with ow.profile() as p: ...`, then `print(p)`."""

__array_api_version__: str
__array_namespace_info__ = opweave.frontend.api.inspection.NamespaceInfo
__version__: str

def abs(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.abs`."""

def acos(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.acos`."""

def acosh(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.acosh`."""

def add(x: Operand, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.add.Tensor`."""

def all(
    x: Operand,
    /,
    axis: int | collections.abc.Sequence[int] | None = None,
    keepdims: builtins.bool = False,
    *,
    dim: int | collections.abc.Sequence[int] | None = None,
    keepdim: builtins.bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """Calls `aten.all.dims`."""

def any(
    x: Operand,
    /,
    axis: int | collections.abc.Sequence[int] | None = None,
    keepdims: builtins.bool = False,
    *,
    dim: int | collections.abc.Sequence[int] | None = None,
    keepdim: builtins.bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """Calls `aten.any.dims`."""

def argmax(
    x: Operand,
    /,
    axis: int | collections.abc.Sequence[int] | None = None,
    keepdims: builtins.bool = False,
    *,
    dim: int | collections.abc.Sequence[int] | None = None,
    keepdim: builtins.bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """Calls `aten.argmax`."""

def argmin(
    x: Operand,
    /,
    axis: int | collections.abc.Sequence[int] | None = None,
    keepdims: builtins.bool = False,
    *,
    dim: int | collections.abc.Sequence[int] | None = None,
    keepdim: builtins.bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """Calls `aten.argmin`."""

def asin(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.asin`."""

def asinh(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.asinh`."""

def atan(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.atan`."""

def atan2(x: Operand, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.atan2`."""

def atanh(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.atanh`."""

bfloat16: DType

def bitwise_and(x: Operand, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.bitwise_and.Tensor`."""

def bitwise_invert(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.bitwise_not`."""

def bitwise_left_shift(x: Operand, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.bitwise_left_shift.Tensor`."""

def bitwise_or(x: Operand, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.bitwise_or.Tensor`."""

def bitwise_right_shift(x: Operand, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.bitwise_right_shift.Tensor`."""

def bitwise_xor(x: Operand, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.bitwise_xor.Tensor`."""

bool: DType

def ceil(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.ceil`."""

complex128: DType
complex64: DType

def copysign(x: Operand, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.copysign.Tensor`."""

def cos(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.cos`."""

def cosh(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.cosh`."""

def divide(x: Operand, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.div.Tensor`."""

e: float

def equal(x: Operand, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.eq.Tensor`."""

def erf(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.erf`."""

def erfc(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.erfc`."""

def exp(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.exp`."""

def expm1(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.expm1`."""

float16: DType
float32: DType
float64: DType

def floor(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.floor`."""

def floor_divide(x: Operand, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.floor_divide`."""

def fmod(x: Operand, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.fmod.Tensor`."""

def greater(x: Operand, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.gt.Tensor`."""

def greater_equal(x: Operand, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.ge.Tensor`."""

def hypot(x: Operand, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.hypot`."""

inf: float
int16: DType
int32: DType
int64: DType
int8: DType

def isfinite(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.isfinite`."""

def isinf(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.isinf`."""

def isnan(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.isnan`."""

def less(x: Operand, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.lt.Tensor`."""

def less_equal(x: Operand, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.le.Tensor`."""

def log(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.log`."""

def log10(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.log10`."""

def log1p(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.log1p`."""

def log2(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.log2`."""

def logaddexp(x: Operand, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.logaddexp`."""

def logical_and(x: Operand, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.logical_and`."""

def logical_not(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.logical_not`."""

def logical_or(x: Operand, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.logical_or`."""

def logical_xor(x: Operand, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.logical_xor`."""

def logsumexp(
    x: Operand,
    /,
    axis: int | collections.abc.Sequence[int] | None = None,
    keepdims: builtins.bool = False,
    *,
    dim: int | collections.abc.Sequence[int] | None = None,
    keepdim: builtins.bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """Calls `aten.logsumexp`."""

def matmul(x: Operand, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.matmul`."""

def max(
    x: Operand,
    /,
    axis: int | collections.abc.Sequence[int] | None = None,
    keepdims: builtins.bool = False,
    *,
    dim: int | collections.abc.Sequence[int] | None = None,
    keepdim: builtins.bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """Calls `aten.amax`."""

def maximum(x: Operand, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.maximum`."""

def mean(
    x: Operand,
    /,
    axis: int | collections.abc.Sequence[int] | None = None,
    keepdims: builtins.bool = False,
    *,
    dtype: Any = None,
    dim: int | collections.abc.Sequence[int] | None = None,
    keepdim: builtins.bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """Calls `aten.mean.dim`."""

def min(
    x: Operand,
    /,
    axis: int | collections.abc.Sequence[int] | None = None,
    keepdims: builtins.bool = False,
    *,
    dim: int | collections.abc.Sequence[int] | None = None,
    keepdim: builtins.bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """Calls `aten.amin`."""

def minimum(x: Operand, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.minimum`."""

def multiply(x: Operand, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.mul.Tensor`."""

nan: float

def negative(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.neg`."""

newaxis: None

def nextafter(x: Operand, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.nextafter`."""

def not_equal(x: Operand, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.ne.Tensor`."""

pi: float

def pow(x: Operand, exponent: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.pow.Tensor_Tensor`."""

def prod(
    x: Operand,
    /,
    axis: int | collections.abc.Sequence[int] | None = None,
    keepdims: builtins.bool = False,
    *,
    dtype: Any = None,
    dim: int | collections.abc.Sequence[int] | None = None,
    keepdim: builtins.bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """Calls `opweave.prod`."""

def reciprocal(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.reciprocal`."""

def remainder(x: Operand, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.remainder.Tensor`."""

def round(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.round`."""

def rsqrt(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.rsqrt`."""

def sign(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.sign`."""

def signbit(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.signbit`."""

def sin(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.sin`."""

def sinh(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.sinh`."""

def sqrt(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.sqrt`."""

def square(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.square`."""

def std(
    x: Operand,
    /,
    axis: int | collections.abc.Sequence[int] | None = None,
    *,
    keepdims: builtins.bool = False,
    correction: float = 0,
    ddof: float = 0,
    dim: int | collections.abc.Sequence[int] | None = None,
    keepdim: builtins.bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """Calls `aten.std.correction`."""

def subtract(x: Operand, other: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.sub.Tensor`."""

def sum(
    x: Operand,
    /,
    axis: int | collections.abc.Sequence[int] | None = None,
    keepdims: builtins.bool = False,
    *,
    dtype: Any = None,
    dim: int | collections.abc.Sequence[int] | None = None,
    keepdim: builtins.bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """Calls `aten.sum.dim_IntList`."""

def tan(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.tan`."""

def tanh(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.tanh`."""

def trunc(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Calls `aten.trunc`."""

uint16: DType
uint32: DType
uint64: DType
uint8: DType

def var(
    x: Operand,
    /,
    axis: int | collections.abc.Sequence[int] | None = None,
    *,
    keepdims: builtins.bool = False,
    correction: float = 0,
    ddof: float = 0,
    dim: int | collections.abc.Sequence[int] | None = None,
    keepdim: builtins.bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """Calls `aten.var.correction`."""

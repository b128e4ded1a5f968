# Overloads that take a number

- schema: aten::add.Scalar(Tensor self, Scalar other, Scalar alpha=1) -> Tensor
  composite: scalars.add
  dissolves: true
  in_place: Scalar
  samples:
    - {self: [3, 4], other: 2}
    - {self: {shape: [3, 4], dtype: int32, low: -9, high: 9}, other: 1.5, alpha: 3}

- schema: aten::sub.Scalar(Tensor self, Scalar other, Scalar alpha=1) -> Tensor
  composite: scalars.sub
  dissolves: true
  in_place: Scalar
  samples:
    - {self: [3, 4], other: 2}
    - {self: {shape: [3, 4], dtype: int32, low: -9, high: 9}, other: 1.5, alpha: 3}

- schema: aten::rsub.Scalar(Tensor self, Scalar other, Scalar alpha=1) -> Tensor
  composite: scalars.rsub
  dissolves: true
  samples:
    - {self: [3, 4], other: 2}
    - {self: {shape: [3, 4], dtype: int32, low: -9, high: 9}, other: 1.5, alpha: 3}

- schema: aten::rsub.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor
  composite: scalars.rsub
  dissolves: true
  samples:
    - {self: [3, 4], other: [4]}
    - {self: [3, 4], other: [3, 1], alpha: 2}

- schema: aten::mul.Scalar(Tensor self, Scalar other) -> Tensor
  composite: scalars.mul
  dissolves: true
  in_place: Scalar
  samples:
    - {self: [3, 4], other: 0.5}
    - {self: {shape: [3, 4], dtype: int32, low: -9, high: 9}, other: -2}

- schema: aten::div.Scalar(Tensor self, Scalar other) -> Tensor
  composite: scalars.div
  dissolves: true
  in_place: Scalar
  samples:
    - {self: [3, 4], other: 0.5}
    - {self: {shape: [3, 4], dtype: int32, low: -9, high: 9}, other: -2}

- schema: aten::fmod.Scalar(Tensor self, Scalar other) -> Tensor
  composite: scalars.fmod
  dissolves: true
  in_place: Scalar
  samples:
    - {self: [3, 4], other: 0.5}
    - {self: {shape: [3, 4], dtype: int32, low: -9, high: 9}, other: -2}

- schema: aten::remainder.Scalar(Tensor self, Scalar other) -> Tensor
  composite: scalars.remainder
  dissolves: true
  in_place: Scalar
  samples:
    - {self: [3, 4], other: 0.5}
    - {self: {shape: [3, 4], dtype: int32, low: -9, high: 9}, other: -2}

- schema: aten::eq.Scalar(Tensor self, Scalar other) -> Tensor
  composite: scalars.eq
  dissolves: true
  in_place: Scalar
  samples:
    - {self: [3, 4], other: 0.5}
    - {self: {shape: [3, 4], dtype: int32, low: -9, high: 9}, other: -2}

- schema: aten::ne.Scalar(Tensor self, Scalar other) -> Tensor
  composite: scalars.ne
  dissolves: true
  in_place: Scalar
  samples:
    - {self: [3, 4], other: 0.5}
    - {self: {shape: [3, 4], dtype: int32, low: -9, high: 9}, other: -2}

- schema: aten::lt.Scalar(Tensor self, Scalar other) -> Tensor
  composite: scalars.lt
  dissolves: true
  in_place: Scalar
  samples:
    - {self: [3, 4], other: 0.5}
    - {self: {shape: [3, 4], dtype: int32, low: -9, high: 9}, other: -2}

- schema: aten::le.Scalar(Tensor self, Scalar other) -> Tensor
  composite: scalars.le
  dissolves: true
  in_place: Scalar
  samples:
    - {self: [3, 4], other: 0.5}
    - {self: {shape: [3, 4], dtype: int32, low: -9, high: 9}, other: -2}

- schema: aten::gt.Scalar(Tensor self, Scalar other) -> Tensor
  composite: scalars.gt
  dissolves: true
  in_place: Scalar
  samples:
    - {self: [3, 4], other: 0.5}
    - {self: {shape: [3, 4], dtype: int32, low: -9, high: 9}, other: -2}

- schema: aten::ge.Scalar(Tensor self, Scalar other) -> Tensor
  composite: scalars.ge
  dissolves: true
  in_place: Scalar
  samples:
    - {self: [3, 4], other: 0.5}
    - {self: {shape: [3, 4], dtype: int32, low: -9, high: 9}, other: -2}

- schema: aten::true_divide.Tensor(Tensor self, Tensor other) -> Tensor
  composite: scalars.div
  dissolves: true
  out: out
  in_place: Tensor
  samples:
    - {self: [3, 4], other: {shape: [4], low: 1, high: 4}}
    - {self: {shape: [3, 4], dtype: int32, low: -9, high: 9}, other: {values: [2], dtype: int64}}

- schema: aten::div.Scalar_mode(Tensor self, Scalar other, *, str? rounding_mode) -> Tensor
  composite: scalars.div_rounding
  dissolves: true
  in_place: Scalar_mode
  samples:
    - {self: [3, 4], other: 2, rounding_mode: floor}
    - {self: {shape: [3, 4], dtype: int32, low: -9, high: 9}, other: -2, rounding_mode: trunc}
    - {self: {shape: [3, 4], dtype: int32, low: -9, high: 9}, other: 2, rounding_mode: null}
  errors:
    - {self: [3, 4], other: 2, rounding_mode: up, raises: ValueError}

- schema: aten::bitwise_and.Scalar(Tensor self, Scalar other) -> Tensor
  accepts: bits
  composite: scalars.bitwise_and
  dissolves: true
  in_place: Scalar
  samples:
    - {self: {shape: [3, 4], dtype: int32, low: -9, high: 9}, other: 5}
    - {self: {shape: [5], dtype: bool}, other: true}
  errors:
    - {self: {shape: [3], dtype: float32}, other: 1, raises: TypeError}

- schema: aten::bitwise_or.Scalar(Tensor self, Scalar other) -> Tensor
  accepts: bits
  composite: scalars.bitwise_or
  dissolves: true
  in_place: Scalar
  samples:
    - {self: {shape: [3, 4], dtype: int32, low: -9, high: 9}, other: 5}
    - {self: {shape: [5], dtype: bool}, other: true}
  errors:
    - {self: {shape: [3], dtype: float32}, other: 1, raises: TypeError}

- schema: aten::bitwise_xor.Scalar(Tensor self, Scalar other) -> Tensor
  accepts: bits
  composite: scalars.bitwise_xor
  dissolves: true
  in_place: Scalar
  samples:
    - {self: {shape: [3, 4], dtype: int32, low: -9, high: 9}, other: 5}
    - {self: {shape: [5], dtype: bool}, other: true}
  errors:
    - {self: {shape: [3], dtype: float32}, other: 1, raises: TypeError}

- schema: aten::pow.Tensor_Scalar(Tensor self, Scalar exponent) -> Tensor
  composite: scalars.power
  dissolves: true
  in_place: Scalar
  samples:
    - {self: [3, 4], exponent: 2}
    - {self: {shape: [5], low: 1, high: 4}, exponent: -1.5}
  errors:
    - {self: {shape: [3, 4], dtype: int32, low: -9, high: 9}, exponent: -1, raises: ValueError}

- schema: aten::pow.Scalar(Scalar self, Tensor exponent) -> Tensor
  composite: scalars.number_to_power
  dissolves: true
  samples:
    - {self: 2.5, exponent: [3, 4]}
    - {self: 2, exponent: {shape: [5], below: 9}}

- schema: aten::clamp(Tensor self, Scalar? min=None, Scalar? max=None) -> Tensor
  composite: scalars.clamp
  dissolves: true
  in_place: default
  samples:
    - {self: [3, 4], min: 0, max: 1}
    - {self: {shape: [3, 4], dtype: int32, low: -9, high: 9}, max: 0.5}
    - {self: [3, 4], min: 2, max: 1}
  errors:
    - {self: [3, 4], raises: ValueError}

- schema: aten::clamp_min(Tensor self, Scalar min) -> Tensor
  composite: scalars.clamp
  dissolves: true
  in_place: default
  samples:
    - {self: [3, 4], min: 1}
    - {self: {shape: [3, 4], dtype: int32, low: -9, high: 9}, min: 0.5}

- schema: aten::clamp_min.Tensor(Tensor self, Tensor min) -> Tensor
  composite: scalars.clamp
  dissolves: true
  in_place: Tensor
  samples:
    - {self: [3, 4], min: [4]}
    - {self: {shape: [3, 4], dtype: int32, low: -9, high: 9}, min: [3, 1]}

- schema: aten::clamp_max(Tensor self, Scalar max) -> Tensor
  composite: scalars.clamp_max
  dissolves: true
  in_place: default
  samples:
    - {self: [3, 4], max: 1}
    - {self: {shape: [3, 4], dtype: int32, low: -9, high: 9}, max: 0.5}

- schema: aten::clamp_max.Tensor(Tensor self, Tensor max) -> Tensor
  composite: scalars.clamp_max
  dissolves: true
  in_place: Tensor
  samples:
    - {self: [3, 4], max: [4]}
    - {self: {shape: [3, 4], dtype: int32, low: -9, high: 9}, max: [3, 1]}

# Pointwise formulas

- schema: aten::erfc(Tensor self) -> Tensor
  tags: [pointwise]
  primitive: erfc
  promotion: float
  function: erfc
  method: erfc
  in_place: default

# `self * other + addend`, rounded once.
- schema: opweave::fma(Tensor self, Tensor other, Tensor addend) -> Tensor
  tags: [pointwise]
  decomposition: pointwise.multiply_add
  accepts: numbers

- schema: prims::fma(Tensor a, Tensor b, Tensor c) -> Tensor
  accepts: numbers
  composite: arithmetic.fma
  dissolves: true
  samples:
    - {a: [3, 4], b: [4], c: [3, 1]}

- schema: aten::exp2(Tensor self) -> Tensor
  composite: arithmetic.exp2
  dissolves: true
  in_place: default
  samples:
    - {self: [3, 4]}
    - {self: {shape: [3, 4], dtype: int32, low: -9, high: 9}}

- schema: aten::addcmul(Tensor self, Tensor tensor1, Tensor tensor2, *, Scalar value=1) -> Tensor
  accepts: numbers
  composite: arithmetic.addcmul
  in_place: default
  samples:
    - {self: [3, 4], tensor1: [4], tensor2: [3, 1]}
    - {self: [3, 4], tensor1: [3, 4], tensor2: [], value: 3}

- schema: aten::addcdiv(Tensor self, Tensor tensor1, Tensor tensor2, *, Scalar value=1) -> Tensor
  accepts: inexact
  composite: arithmetic.addcdiv
  in_place: default
  samples:
    - {self: [3, 4], tensor1: [4], tensor2: {shape: [3, 1], low: 1, high: 4}}
    - {self: [3, 4], tensor1: [3, 4], tensor2: {shape: [3, 1], low: 1, high: 4}, value: -0.5}
  errors:
    - {self: [3, 4], tensor1: {shape: [4], below: 3}, tensor2: {shape: [4], below: 3}, raises: TypeError}

- schema: aten::lerp.Scalar(Tensor self, Tensor end, Scalar weight) -> Tensor
  accepts: inexact
  composite: arithmetic.lerp
  in_place: Scalar
  samples:
    - {self: [3, 4], end: [4], weight: 0.25}
    - {self: [3, 4], end: [3, 4], weight: 1}

- schema: aten::lerp.Tensor(Tensor self, Tensor end, Tensor weight) -> Tensor
  accepts: inexact
  composite: arithmetic.lerp
  in_place: Tensor
  samples:
    - {self: [3, 4], end: [4], weight: [3, 4]}
  errors:
    - {self: [3, 4], end: {shape: [4], dtype: float64}, weight: [4], raises: TypeError}

- schema: aten::nan_to_num(Tensor self, float? nan=None, float? posinf=None, float? neginf=None) -> Tensor
  composite: arithmetic.nan_to_num
  in_place: default
  samples:
    - {self: [3, 4]}
    - {self: {values: [.nan, .inf, -.inf, 1.5], dtype: float32}}
    - {self: {values: [.nan, .inf, -.inf, 1.5], dtype: float32}, nan: .inf, posinf: 2.0, neginf: -3.0}

- schema: aten::masked_fill.Scalar(Tensor self, Tensor mask, Scalar value) -> Tensor
  composite: arithmetic.masked_fill
  dissolves: true
  in_place: Scalar
  samples:
    - {self: [3, 4], mask: {shape: [4], dtype: bool}, value: 2}
    - {self: {shape: [3, 4], dtype: int32, low: -9, high: 9}, mask: {shape: [4], dtype: bool}, value: 2.5}
  errors:
    - {self: [3, 4], mask: [4], value: 1, raises: TypeError}

- schema: aten::masked_fill.Tensor(Tensor self, Tensor mask, Tensor value) -> Tensor
  composite: arithmetic.masked_fill
  dissolves: true
  in_place: Tensor
  samples:
    - {self: [3, 4], mask: {shape: [4], dtype: bool}, value: []}
  errors:
    - {self: [3, 4], mask: {shape: [4], dtype: bool}, value: [4], raises: ValueError}

- schema: aten::baddbmm(Tensor self, Tensor batch1, Tensor batch2, *, Scalar beta=1, Scalar alpha=1) -> Tensor
  accepts: numbers
  composite: products.baddbmm
  in_place: default
  samples:
    - {self: [5], batch1: [2, 3, 4], batch2: [2, 4, 5]}
    - {self: [2, 3, 5], batch1: [2, 3, 4], batch2: [2, 4, 5], beta: 2, alpha: 3}
  errors:
    - {self: [5], batch1: [3, 4], batch2: [4, 5], raises: ValueError}

# Reductions under other signatures

- schema: aten::sum(Tensor self, *, ScalarType? dtype=None) -> Tensor
  composite: reductions.total
  dissolves: true
  samples:
    - {self: [3, 4]}
    - {self: [5], dtype: float64}

- schema: aten::prod(Tensor self, *, ScalarType? dtype=None) -> Tensor
  composite: reductions.prod
  dissolves: true
  samples:
    - {self: [3, 4]}
    - {self: [5], dtype: float64}

- schema: aten::mean(Tensor self, *, ScalarType? dtype=None) -> Tensor
  composite: reductions.mean
  dissolves: true
  out: dtype_out
  samples:
    - {self: [3, 4]}
    - {self: [5], dtype: float64}

- schema: aten::prod.dim_int(Tensor self, int dim, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor
  composite: reductions.prod_along
  dissolves: true
  out: int_out
  samples:
    - {self: [3, 4], dim: 0}
    - {self: [3, 4], dim: -1, keepdim: true}
    - {self: [], dim: 0}
  errors:
    - {self: [3, 4], dim: 2, raises: IndexError}

- schema: aten::any(Tensor self) -> Tensor
  composite: reductions.any_of
  dissolves: true
  out: all_out
  samples:
    - {self: [3, 4]}
    - {self: {shape: [0], dtype: bool}}

- schema: aten::any.dim(Tensor self, int dim, bool keepdim=False) -> Tensor
  composite: reductions.any_of
  dissolves: true
  out: out
  samples:
    - {self: [3, 4], dim: 0}
    - {self: [3, 4], dim: -1, keepdim: true}
    - {self: [], dim: 0}
    - {self: {shape: [6, 2], dtype: bool}, dim: 1}
  errors:
    - {self: [3, 4], dim: 2, raises: IndexError}

- schema: aten::all(Tensor self) -> Tensor
  composite: reductions.all_of
  dissolves: true
  out: all_out
  samples:
    - {self: [3, 4]}
    - {self: {shape: [0], dtype: bool}}

- schema: aten::all.dim(Tensor self, int dim, bool keepdim=False) -> Tensor
  composite: reductions.all_of
  dissolves: true
  out: out
  samples:
    - {self: [3, 4], dim: 0}
    - {self: [3, 4], dim: -1, keepdim: true}
    - {self: [], dim: 0}
    - {self: {shape: [6, 2], dtype: bool}, dim: 1}
  errors:
    - {self: [3, 4], dim: 2, raises: IndexError}

- schema: aten::max(Tensor self) -> Tensor
  composite: reductions.largest
  dissolves: true
  out: unary_out
  samples:
    - {self: [3, 4]}
    - {self: []}
  errors:
    - {self: [0], raises: ValueError}

- schema: aten::max.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)
  composite: reductions.largest_along
  samples:
    - {self: [3, 4], dim: 0}
    - {self: [3, 4], dim: -1, keepdim: true}
    - {self: [], dim: 0}
  errors:
    - {self: [3, 0], dim: 1, raises: ValueError}

- schema: aten::min(Tensor self) -> Tensor
  composite: reductions.smallest
  dissolves: true
  out: unary_out
  samples:
    - {self: [3, 4]}
    - {self: []}
  errors:
    - {self: [0], raises: ValueError}

- schema: aten::min.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)
  composite: reductions.smallest_along
  samples:
    - {self: [3, 4], dim: 0}
    - {self: [3, 4], dim: -1, keepdim: true}
    - {self: [], dim: 0}
  errors:
    - {self: [3, 0], dim: 1, raises: ValueError}

- schema: aten::var.dim(Tensor self, int[1]? dim, bool unbiased=True, bool keepdim=False) -> Tensor
  composite: reductions.var
  dissolves: true
  out: out
  samples:
    - {self: [3, 4], dim: [1]}
    - {self: [3, 4], dim: null, unbiased: false, keepdim: true}

- schema: aten::std.dim(Tensor self, int[1]? dim, bool unbiased=True, bool keepdim=False) -> Tensor
  composite: reductions.std
  dissolves: true
  out: out
  samples:
    - {self: [3, 4], dim: [1]}
    - {self: [3, 4], dim: null, unbiased: false, keepdim: true}

- schema: aten::var_mean.correction(Tensor self, int[1]? dim=None, *, Scalar? correction=None, bool keepdim=False) -> (Tensor, Tensor)
  composite: reductions.var_mean
  dissolves: true
  samples:
    - {self: [3, 4]}
    - {self: [3, 4], dim: [1], correction: 0, keepdim: true}

# New tensors and copies

- schema: aten::arange(Scalar end, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  composite: factories.arange_to
  dissolves: true
  out: none
  samples:
    - {end: 5}
    - {end: 2.5}

- schema: aten::arange.start(Scalar start, Scalar end, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  composite: factories.arange_from
  dissolves: true
  out: none
  samples:
    - {start: 2, end: 7}
    - {start: -1, end: 2, dtype: float64}

- schema: aten::arange.start_step(Scalar start, Scalar end, Scalar step=1, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  composite: factories.arange
  dissolves: true
  out: none
  samples:
    - {start: 9, end: 0, step: -2}
    - {start: 0, end: 1, step: 0.3}
    - {start: 3, end: 3, dtype: int32}
  errors:
    - {start: 0, end: 4, step: 0, raises: ValueError}
    - {start: 4, end: 0, raises: ValueError}

- schema: aten::zeros(SymInt[] size, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  composite: factories.zeros
  dissolves: true
  out: none
  samples:
    - {size: [2, 3]}
    - {size: [], dtype: int8}
  errors:
    - {size: [-1], raises: ValueError}

- schema: aten::zeros_like(Tensor self, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None, MemoryFormat? memory_format=None) -> Tensor
  composite: factories.zeros_like
  dissolves: true
  out: none
  samples:
    - {self: [3, 4]}
    - {self: [3, 4], dtype: bool}

- schema: aten::ones(SymInt[] size, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  composite: factories.ones
  dissolves: true
  out: none
  samples:
    - {size: [2, 3]}
    - {size: [], dtype: int8}
  errors:
    - {size: [-1], raises: ValueError}

- schema: aten::ones_like(Tensor self, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None, MemoryFormat? memory_format=None) -> Tensor
  composite: factories.ones_like
  dissolves: true
  out: none
  samples:
    - {self: [3, 4]}
    - {self: [3, 4], dtype: bool}

- schema: aten::empty.memory_format(SymInt[] size, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None, MemoryFormat? memory_format=None) -> Tensor
  tags: [uninitialized]
  composite: factories.empty
  dissolves: true
  out: none
  samples:
    - {size: [2, 3]}
    - {size: [2, 3, 4, 5], dtype: int8, memory_format: channels_last}
  errors:
    - {size: [2, 3], memory_format: channels_last, raises: ValueError}

- schema: aten::empty_like(Tensor self, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None, MemoryFormat? memory_format=None) -> Tensor
  tags: [uninitialized]
  composite: factories.zeros_like
  dissolves: true
  out: none
  samples:
    - {self: [3, 4]}
    - {self: [3, 4], dtype: int16}

- schema: aten::empty_strided(SymInt[] size, SymInt[] stride, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  tags: [uninitialized]
  composite: factories.empty_strided
  dissolves: true
  out: none
  samples:
    - {size: [2, 3], stride: [1, 4]}
    - {size: [2, 0], stride: [3, 1], dtype: int32}
  errors:
    - {size: [2, 3], stride: [1], raises: ValueError}

- schema: aten::full_like(Tensor self, Scalar fill_value, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None, MemoryFormat? memory_format=None) -> Tensor
  composite: factories.full_like
  dissolves: true
  out: none
  samples:
    - {self: [3, 4], fill_value: 2.5}
    - {self: [2, 3, 4, 5], fill_value: 1, dtype: int32, memory_format: channels_last}

- schema: aten::scalar_tensor(Scalar s, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor
  composite: factories.scalar_tensor
  dissolves: true
  out: none
  samples:
    - {s: 3}
    - {s: 2.5, dtype: int64}

- schema: aten::fill.Scalar(Tensor self, Scalar value) -> Tensor
  composite: factories.full_like
  dissolves: true
  in_place: Scalar
  samples:
    - {self: [3, 4], value: 2}
    - {self: [], value: 1.5}

- schema: aten::fill.Tensor(Tensor self, Tensor value) -> Tensor
  composite: factories.fill_with_tensor
  dissolves: true
  in_place: Tensor
  samples:
    - {self: [3, 4], value: []}
  errors:
    - {self: [3, 4], value: [4], raises: ValueError}

- schema: aten::copy(Tensor self, Tensor src, bool non_blocking=False) -> Tensor
  composite: factories.copy
  dissolves: true
  samples:
    - {self: [3, 4], src: [4]}
    - {self: [3, 4], src: {shape: [3, 4], below: 9}}
  errors:
    - {self: [3, 4], src: [3], raises: ValueError}

- schema: aten::lift_fresh_copy(Tensor self) -> Tensor
  composite: factories.fresh_copy
  dissolves: true
  samples:
    - {self: [3, 4]}
    - {self: []}

- schema: prims::convert_element_type(Tensor a, ScalarType dtype) -> Tensor
  composite: factories.converted
  dissolves: true
  samples:
    - {a: [3, 4], dtype: float64}
    - {a: [5], dtype: bool}

# More views

- schema: aten::diagonal(Tensor(a) self, int offset=0, int dim1=0, int dim2=1) -> Tensor(a)
  tags: [view]
  shape: views.diagonal_shape
  index: views.diagonal_index
  samples:
    - {self: [3, 4]}
    - {self: [3, 4, 5], offset: -1, dim1: 2, dim2: 0}
    - {self: [3, 4], offset: 2}
    - {self: [3, 4], offset: 9}
  errors:
    - {self: [3, 4], dim1: 1, raises: ValueError}

- schema: aten::as_strided(Tensor(a) self, SymInt[] size, SymInt[] stride, SymInt? storage_offset=None) -> Tensor(a)
  dispatch: {plain: strided.as_strided}
  tags: [reads_layout]
  samples:
    - {self: [12], size: [2, 3], stride: [1, 2]}
    - {self: [12], size: [3, 3], stride: [1, 1], storage_offset: 2}
  errors:
    - {self: [3, 4], size: [4, 4], stride: [4, 1], raises: ValueError}
    - {self: [3, 4], size: [2], stride: [-1], storage_offset: 3, raises: ValueError}

- schema: aten::resize_(Tensor(a!) self, SymInt[] size, *, MemoryFormat? memory_format=None) -> Tensor(a!)
  dispatch: {plain: strided.resize_}
  tags: [reads_layout, uninitialized]
  samples:
    - {self: [3, 4], size: [2, 5]}
    - {self: [3, 4], size: [3, 4]}
  errors:
    - {self: [3, 4], size: [-1], raises: ValueError}

- schema: aten::detach(Tensor(a) self) -> Tensor(a)
  composite: layouts.detach
  samples:
    - {self: [3, 4]}

- schema: aten::t(Tensor(a) self) -> Tensor(a)
  composite: layouts.t
  dissolves: true
  samples:
    - {self: [3, 4]}
    - {self: []}
  errors:
    - {self: [2, 2, 2], raises: ValueError}

- schema: aten::transpose.int(Tensor(a) self, int dim0, int dim1) -> Tensor(a)
  composite: layouts.transpose
  dissolves: true
  samples:
    - {self: [2, 3, 4], dim0: -1, dim1: 0}
    - {self: [], dim0: 0, dim1: -1}
  errors:
    - {self: [3, 4], dim0: 0, dim1: 2, raises: IndexError}

- schema: aten::reshape(Tensor(a) self, SymInt[] shape) -> Tensor(a)
  composite: layouts.reshape
  dissolves: true
  samples:
    - {self: [3, 4], shape: [2, -1, 3]}
    - {self: [], shape: [1]}
  errors:
    - {self: [3, 4], shape: [5], raises: ValueError}

- schema: aten::_unsafe_view(Tensor self, SymInt[] size) -> Tensor
  composite: layouts.unsafe_view
  dissolves: true
  samples:
    - {self: [3, 4], size: [2, -1]}
  errors:
    - {self: [3, 4], size: [5], raises: ValueError}

- schema: aten::squeeze(Tensor(a) self) -> Tensor(a)
  composite: layouts.squeeze
  dissolves: true
  samples:
    - {self: [1, 3, 1]}
    - {self: []}

- schema: aten::squeeze.dim(Tensor(a) self, int dim) -> Tensor(a)
  composite: layouts.squeeze_axis
  dissolves: true
  samples:
    - {self: [1, 3, 1], dim: -1}
    - {self: [3, 4], dim: 0}
  errors:
    - {self: [3, 4], dim: 2, raises: IndexError}

- schema: aten::split_with_sizes(Tensor(a -> *) self, SymInt[] split_sizes, int dim=0) -> Tensor(a)[]
  composite: layouts.split_with_sizes
  dissolves: true
  samples:
    - {self: [3, 4], split_sizes: [1, 2]}
    - {self: [3, 4], split_sizes: [3, 0, 1], dim: -1}
  errors:
    - {self: [3, 4], split_sizes: [1, 1], raises: ValueError}

- schema: aten::split.Tensor(Tensor(a -> *) self, SymInt split_size, int dim=0) -> Tensor(a)[]
  composite: layouts.split
  dissolves: true
  samples:
    - {self: [3, 4], split_size: 2}
    - {self: [3, 4], split_size: 9, dim: 1}
    - {self: [0, 2], split_size: 0}
  errors:
    - {self: [3, 4], split_size: 0, raises: ValueError}

- schema: aten::unbind.int(Tensor(a -> *) self, int dim=0) -> Tensor(a)[]
  composite: layouts.unbind
  dissolves: true
  samples:
    - {self: [3, 4]}
    - {self: [3, 4], dim: -1}
  errors:
    - {self: [3, 4], dim: 2, raises: IndexError}

# Copies with elements moved or replaced

- schema: aten::flip(Tensor self, int[] dims) -> Tensor
  composite: rearranging.flip
  dissolves: true
  samples:
    - {self: [3, 4], dims: [0, -1]}
    - {self: [3, 4], dims: []}
    - {self: [], dims: [0]}
  errors:
    - {self: [3, 4], dims: [0, 0], raises: ValueError}

- schema: aten::stack(Tensor[] tensors, int dim=0) -> Tensor
  composite: rearranging.stack
  dissolves: true
  samples:
    - {tensors: [[3, 4], [3, 4]], dim: -1}
    - {tensors: [[], []]}
  errors:
    - {tensors: [[3], [4]], raises: ValueError}

- schema: aten::roll(Tensor self, SymInt[1] shifts, int[1] dims=[]) -> Tensor
  composite: rearranging.roll
  dissolves: true
  samples:
    - {self: [3, 4], shifts: [5]}
    - {self: [3, 4], shifts: [1, -2], dims: [0, 1]}
  errors:
    - {self: [3, 4], shifts: [1], dims: [0, 1], raises: ValueError}

- schema: aten::tril(Tensor self, SymInt diagonal=0) -> Tensor
  composite: rearranging.tril
  dissolves: true
  in_place: default
  samples:
    - {self: [3, 4]}
    - {self: [2, 4, 3], diagonal: -1}
  errors:
    - {self: [3], raises: ValueError}

- schema: aten::triu(Tensor self, SymInt diagonal=0) -> Tensor
  composite: rearranging.triu
  dissolves: true
  in_place: default
  samples:
    - {self: [3, 4]}
    - {self: [2, 4, 3], diagonal: -1}
  errors:
    - {self: [3], raises: ValueError}

- schema: aten::select_scatter(Tensor self, Tensor src, int dim, SymInt index) -> Tensor
  composite: rearranging.select_scatter
  samples:
    - {self: [3, 4], src: [4], dim: 0, index: 1}
    - {self: [3, 4], src: [3], dim: -1, index: -1}
  errors:
    - {self: [3, 4], src: [1], dim: 0, index: 1, raises: ValueError}
    - {self: [3, 4], src: [4], dim: 0, index: 3, raises: IndexError}

- schema: aten::slice_scatter(Tensor self, Tensor src, int dim=0, SymInt? start=None, SymInt? end=None, SymInt step=1) -> Tensor
  composite: rearranging.slice_scatter
  samples:
    - {self: [3, 4], src: [3, 4]}
    - {self: [3, 4], src: [3, 2], dim: 1, start: 1, step: 2}
  errors:
    - {self: [3, 4], src: [3, 4], start: 1, raises: ValueError}

- schema: aten::diagonal_scatter(Tensor self, Tensor src, int offset=0, int dim1=0, int dim2=1) -> Tensor
  composite: rearranging.diagonal_scatter
  samples:
    - {self: [3, 4], src: [3]}
    - {self: [3, 4], src: [2], offset: -1}
  errors:
    - {self: [3, 4], src: [4], raises: ValueError}

# Gathers and scatters along an axis

- schema: aten::gather(Tensor self, int dim, Tensor index, *, bool sparse_grad=False) -> Tensor
  composite: gathers.gather
  samples:
    - {self: [3, 4], dim: 1, index: {shape: [2, 6], below: 4}}
    - {self: [3, 4], dim: -2, index: {shape: [5, 4], below: 3}}
    - {self: [], dim: 0, index: {shape: [], below: 1}}
  errors:
    - {self: [3, 4], dim: 1, index: {values: [[4]], dtype: int64}, raises: IndexError}
    - {self: [3, 4], dim: 1, index: {values: [[-1]], dtype: int64}, raises: IndexError}
    - {self: [3, 4], dim: 1, index: {shape: [4, 1], below: 4}, raises: ValueError}
    - {self: [3, 4], dim: 1, index: [3, 1], raises: TypeError}

- schema: aten::index_select(Tensor self, int dim, Tensor index) -> Tensor
  composite: gathers.index_select
  samples:
    - {self: [3, 4], dim: 0, index: {shape: [5], below: 3}}
    - {self: [3, 4], dim: -1, index: {shape: [], below: 4}}
    - {self: [], dim: 0, index: {shape: [], below: 1}}
  errors:
    - {self: [3, 4], dim: 0, index: {values: [3], dtype: int64}, raises: IndexError}

- schema: aten::scatter.src(Tensor self, int dim, Tensor index, Tensor src) -> Tensor
  composite: gathers.scatter
  in_place: src
  samples:
    - {self: [3, 4], dim: 1, index: {values: [[3, 0], [1, 2]], dtype: int64}, src: [3, 3]}
    - {self: [], dim: 0, index: {shape: [], below: 1}, src: []}
  errors:
    - {self: [3, 4], dim: 1, index: {values: [[4]], dtype: int64}, src: [1, 1], raises: IndexError}
    - {self: [3, 4], dim: 1, index: {values: [[3, 0], [1, 2]], dtype: int64}, src: [1, 2], raises: ValueError}

- schema: aten::scatter.value(Tensor self, int dim, Tensor index, Scalar value) -> Tensor
  composite: gathers.scatter
  in_place: value
  samples:
    - {self: [3, 4], dim: 1, index: {shape: [2, 6], below: 4}, value: 2}
    - {self: [3, 4], dim: -2, index: {shape: [5, 4], below: 3}, value: 1.5}
  errors:
    - {self: [3, 4], dim: 1, index: {values: [[-1]], dtype: int64}, value: 1, raises: IndexError}

- schema: aten::scatter_add(Tensor self, int dim, Tensor index, Tensor src) -> Tensor
  composite: gathers.scatter_add
  in_place: default
  samples:
    - {self: [3, 4], dim: 1, index: {shape: [2, 6], below: 4}, src: [2, 7]}
    - {self: [3, 4], dim: -2, index: {shape: [5, 4], below: 3}, src: [5, 4]}
  errors:
    - {self: [3, 4], dim: 1, index: {values: [[4]], dtype: int64}, src: [1, 1], raises: IndexError}

- schema: aten::scatter_reduce.two(Tensor self, int dim, Tensor index, Tensor src, str reduce, *, bool include_self=True) -> Tensor
  composite: gathers.scatter_reduce
  in_place: two
  samples:
    - {self: [3, 4], dim: 1, index: {shape: [2, 6], below: 4}, src: [2, 6], reduce: prod}
    - {self: [3, 4], dim: -2, index: {shape: [5, 4], below: 3}, src: [5, 4], reduce: amax, include_self: false}
    - {self: [3, 4], dim: 1, index: {shape: [2, 6], below: 4}, src: [2, 6], reduce: amin}
    - {self: [3, 4], dim: -2, index: {shape: [5, 4], below: 3}, src: [5, 4], reduce: mean, include_self: false}
  errors:
    - {self: [3, 4], dim: 1, index: {shape: [2, 6], below: 4}, src: [2, 6], reduce: median, raises: ValueError}

- schema: aten::index_add(Tensor self, int dim, Tensor index, Tensor source, *, Scalar alpha=1) -> Tensor
  composite: gathers.index_add
  in_place: default
  samples:
    - {self: [3, 4], dim: 0, index: {shape: [3], below: 2}, source: [3, 4]}
    - {self: [3, 4], dim: 1, index: {shape: [4], below: 3}, source: [3, 4], alpha: 2}
  errors:
    - {self: [3, 4], dim: 0, index: {shape: [5], below: 3}, source: [4, 4], raises: ValueError}

- schema: aten::index_copy(Tensor self, int dim, Tensor index, Tensor source) -> Tensor
  composite: gathers.index_copy
  in_place: default
  samples:
    - {self: [3, 4], dim: 1, index: {values: [3, 1], dtype: int64}, source: [3, 2]}
  errors:
    - {self: [3, 4], dim: 0, index: {values: [3], dtype: int64}, source: [1, 4], raises: IndexError}

- schema: aten::index_put(Tensor self, Tensor?[] indices, Tensor values, bool accumulate=False) -> Tensor
  composite: gathers.index_put
  dissolves: true
  in_place: default
  samples:
    - {self: [4, 5], indices: [{values: [2, -1], dtype: int64}], values: [5]}
    - {self: [4, 5], indices: [null, {shape: [7], below: 5}], values: [4, 7], accumulate: true}
  errors:
    - {self: [3, 4], indices: [{values: [3], dtype: int64}], values: [4], raises: IndexError}

- schema: aten::masked_scatter(Tensor self, Tensor mask, Tensor source) -> Tensor
  composite: gathers.masked_scatter
  in_place: default
  samples:
    - {self: [3, 4], mask: {shape: [4], dtype: bool}, source: [2, 6]}
    - {self: [4], mask: {shape: [2, 1], dtype: bool}, source: [8]}
  errors:
    - {self: [2], mask: {values: [true, true], dtype: bool}, source: [1], raises: IndexError}

- schema: aten::nonzero(Tensor self) -> Tensor
  tags: [data_dependent]
  composite: gathers.nonzero
  samples:
    - {self: {shape: [3, 4], below: 2}}
    - {self: []}
    - {self: [2, 0]}

# Python values

- schema: aten::_local_scalar_dense(Tensor self) -> Scalar
  tags: [data_dependent]
  composite: metadata.item
  samples:
    - {self: []}
    - {self: [1, 1]}
  errors:
    - {self: [0], raises: TypeError}

- schema: aten::sym_size.int(Tensor self, int dim) -> SymInt
  composite: metadata.size
  dissolves: true
  samples:
    - {self: [3, 4], dim: 0}
    - {self: [3, 4], dim: -1}
  errors:
    - {self: [3, 4], dim: 2, raises: IndexError}

- schema: aten::sym_stride.int(Tensor self, int dim) -> SymInt
  tags: [reads_layout]
  composite: metadata.stride
  dissolves: true
  samples:
    - {self: [3, 4], dim: 0}
    - {self: [3, 4], dim: -1}
  errors:
    - {self: [3, 4], dim: 2, raises: IndexError}

- schema: aten::sym_numel(Tensor self) -> SymInt
  composite: metadata.numel
  dissolves: true
  samples:
    - {self: [3, 4]}
    - {self: []}

- schema: aten::sym_storage_offset(Tensor self) -> SymInt
  dispatch: {plain: strided.storage_offset}
  tags: [reads_layout]
  samples:
    - {self: [3, 4]}

- schema: aten::sym_is_contiguous(Tensor self, MemoryFormat memory_format=0) -> SymBool
  tags: [reads_layout]
  composite: metadata.is_contiguous
  dissolves: true
  samples:
    - {self: [3, 4]}
    - {self: [2, 3, 1, 1], memory_format: channels_last}
    - {self: [3, 4], memory_format: channels_last}

# Errors of the first operators

- extends: aten.permute
  errors:
    - {self: [3, 4], dims: [0, 0], raises: ValueError}
    - {self: [3, 4], dims: [0], raises: ValueError}

- extends: aten.expand
  errors:
    - {self: [3, 4], size: [2, 4], raises: ValueError}

- extends: aten.view
  errors:
    - {self: [3, 4], size: [5, -1], raises: ValueError}

- extends: aten.unsqueeze
  errors:
    - {self: [3, 4], dim: 3, raises: IndexError}

- extends: aten.squeeze.dims
  errors:
    - {self: [3, 4], dim: [2], raises: IndexError}

- extends: aten.slice.Tensor
  errors:
    - {self: [3, 4], step: 0, raises: ValueError}

- extends: aten.full
  errors:
    - {size: [-1], fill_value: 1, raises: ValueError}
    - {size: [2], fill_value: 300, dtype: uint8, raises: OverflowError}

- extends: aten.clone
  errors:
    - {self: [3, 4], memory_format: channels_last, raises: ValueError}

- extends: aten.cumsum
  errors:
    - {self: [3, 4], dim: 2, raises: IndexError}

- extends: aten.cumprod
  errors:
    - {self: [3, 4], dim: 2, raises: IndexError}

- extends: aten.copy_
  errors:
    - {self: [3, 4], src: [3], raises: ValueError}

- extends: aten.index.Tensor
  errors:
    - {self: [3, 4], indices: [{values: [3], dtype: int64}], raises: IndexError}

- extends: aten.index_put_
  errors:
    - {self: [3, 4], indices: [{values: [-4], dtype: int64}], values: [4], raises: IndexError}

- extends: opweave.strided
  errors:
    - {self: [6], size: [3], stride: [3], offset: 0, raises: ValueError}
